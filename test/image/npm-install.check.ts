import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, expect, test } from 'vitest';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { copyCheckout, manifest } from '../package/checkout.ts';

const sandbox = new Sandbox();
afterAll(() => sandbox.dispose());

const install = ['install', '--prefer-offline', '--no-audit', '--no-fund'];

async function expectWorkingExecutables(directory: string): Promise<void> {
  for (const name of Object.keys(manifest.bin)) {
    const { stdout } = await execa(join(directory, name), ['--help'], { cwd: sandbox.directory });
    expect(stdout.replaceAll('-', ' ')).toContain(name.replaceAll('-', ' '));
  }
}

test('npm pack in a fresh clone gives a tarball that installs working executables', async () => {
  const cwd = await copyCheckout(sandbox.makeDirectory('checkout'));
  await execa('npm', ['pack'], { cwd });
  const prefix = sandbox.makeDirectory('prefix');
  const tarball = join(cwd, `${manifest.name}-${manifest.version}.tgz`);
  await execa('npm', [...install, '--global', `--prefix=${prefix}`, tarball], { cwd: prefix });
  await expectWorkingExecutables(join(prefix, 'bin'));
});

test('a git URL installs working executables', async () => {
  const cwd = await copyCheckout(sandbox.makeDirectory('repository'));
  const git = execa({ cwd, env: { GIT_CONFIG_GLOBAL: '/dev/null' } });
  await git`git init`;
  await git`git add --all`;
  await git`git -c user.name=Test -c user.email=test@example.com commit --message=Snapshot`;
  const project = sandbox.makeDirectory('project');
  writeFileSync(join(project, 'package.json'), '{}');
  await execa('npm', [...install, `git+file://${cwd}`], { cwd: project });
  await expectWorkingExecutables(join(project, 'node_modules/.bin'));
});
