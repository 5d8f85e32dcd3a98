import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, expect, test } from 'vitest';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { copyCheckout, manifest } from '../package/checkout.ts';

const sandbox = new Sandbox();
afterAll(() => sandbox.dispose());

const install = ['install', '--prefer-offline', '--no-audit', '--no-fund'];

const SAMPLE_CALLS = {
  'crossplane-opentofu-provider': { arg: '--help', prints: 'crossplane-opentofu-provider' },
  'kubectl-tofu': { arg: '--help', prints: 'kubectl tofu' },
  'kubectl_complete-tofu': { arg: 'appr', prints: 'approve' },
};

async function expectWorkingExecutables(directory: string): Promise<void> {
  expect(Object.keys(manifest.bin)).toEqual(Object.keys(SAMPLE_CALLS));
  for (const [name, { arg, prints }] of Object.entries(SAMPLE_CALLS)) {
    const { stdout } = await execa(join(directory, name), [arg], { cwd: sandbox.directory });
    expect(stdout).toContain(prints);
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
