import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { projectRoot } from '../../src/dev/tools/index.ts';
import { packagingPins } from '../../src/dev/tools/pins.ts';
import { ensurePackagingTool } from './tools.ts';

const cwd = join(projectRoot, '.github/workflows');

test.each([...readdirSync(cwd), '../../examples/previews/github-workflow.yml'])(
  'actionlint accepts %s',
  async (name) => {
    // Otherwise the result would depend on which other linters happen to be on PATH.
    const args = ['-shellcheck=', '-pyflakes=', name];
    const { all, exitCode } = await execa(await ensurePackagingTool('actionlint'), args, {
      cwd,
      all: true,
      reject: false,
    });
    expect({ all, exitCode }).toEqual({ all: '', exitCode: 0 });
  },
);

test("the workflow tests each tofu that the image ships, and the tests run the image's Node", () => {
  const dockerfile = readFileSync(join(projectRoot, 'Dockerfile'), 'utf8');
  const shipped = [...dockerfile.matchAll(/^ARG \w*TOFU_VERSIONS?="?([\d. ]+)/gm)].flatMap(([, list]) =>
    list.split(' '),
  );
  expect(parse(readFileSync(join(cwd, 'ci.yaml'), 'utf8')).jobs.test.strategy.matrix.tofu).toEqual(shipped);
  expect(dockerfile).toContain(`/node:${packagingPins.node.version}-`);
});
