import { readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { extract } from 'tar';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { projectRoot } from '../../src/dev/tools/index.ts';
import { copyCheckout, manifest } from './checkout.ts';

// Whole installs, from this tarball and from git, need the registry and are in test/image/npm-install.check.ts.
const sandbox = new Sandbox();
const unpacked = sandbox.makeDirectory('unpacked');
afterAll(() => sandbox.dispose());

beforeAll(async () => {
  const checkout = await copyCheckout(sandbox.makeDirectory('checkout'));
  symlinkSync(join(projectRoot, 'node_modules'), join(checkout, 'node_modules'));
  await execa('npm', ['pack'], { cwd: checkout });
  await extract({ file: join(checkout, `${manifest.name}-${manifest.version}.tgz`), cwd: unpacked, strip: 1 });
});

// The completer is the plugin under another name.
test.each(Object.entries(manifest.bin).filter(([name]) => !name.includes('_complete')))(
  '%s runs from the tarball, with no node_modules',
  async (name, path) => {
    const { stdout } = await execa(join(unpacked, path), ['--help'], { cwd: sandbox.directory });
    expect(stdout.replaceAll('-', ' ')).toContain(name.replaceAll('-', ' '));
  },
);

test('the tarball has the CRDs and no sources', () => {
  expect(readdirSync(unpacked).sort()).toEqual(['LICENSE', 'README.md', 'crds', 'dist', 'package.json']);
  expect(readdirSync(join(unpacked, 'crds'))).toEqual(readdirSync(join(projectRoot, 'crds')));
});
