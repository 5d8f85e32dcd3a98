import { createHash } from 'node:crypto';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { extract } from 'tar';
import { afterAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import manifest from '../../package.json' with { type: 'json' };
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';

const sandbox = new Sandbox();
afterAll(() => sandbox.dispose());

test('the krew manifest leads to an archive whose program runs through a link, as krew installs it', async () => {
  const [output, store] = [sandbox.makeDirectory('krew'), sandbox.makeDirectory('store')];
  await execa('npm', ['run', 'krew', '--', '--repository', 'https://git.example.com/a/b', '--output', output]);
  const { spec } = parse(readFileSync(join(output, 'tofu.yaml'), 'utf8'));
  const [{ uri, sha256, bin }] = spec.platforms;
  expect(uri).toBe(`https://git.example.com/a/b/releases/download/v${manifest.version}/kubectl-tofu.tar.gz`);

  const file = join(output, 'kubectl-tofu.tar.gz');
  expect(createHash('sha256').update(readFileSync(file)).digest('hex')).toBe(sha256);
  await extract({ file, cwd: store });
  symlinkSync(join(store, bin), join(output, 'kubectl-tofu'));
  expect(`v${(await execa(join(output, 'kubectl-tofu'), ['--version'])).stdout}`).toBe(spec.version);
});
