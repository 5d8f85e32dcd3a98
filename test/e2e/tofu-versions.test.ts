import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { Repository } from '../servers/git.ts';
import { ensureTools, isInPods, isTofuBefore, namespacedScope, pins, useCluster } from '../support/index.ts';
import { requestIn } from '../support/records.ts';
import { deleted, held, recheck, settled, setUp } from '../support/steps.ts';

const cluster = useCluster({ provider: false });
const requiring = (constraint: string) => `terraform {\n required_version = "${constraint}"\n}\n`;

/** The real 1.11.5 under another number, since conda-forge has no later patch and nothing before 1.8. */
async function renumbered(version: string): Promise<string> {
  const program = readFileSync((await ensureTools(['formerTofu'])).formerTofu);
  for (let at = program.indexOf('1.11.5'); at >= 0; at = program.indexOf('1.11.5', at)) program.write(version, at);
  const path = join(cluster.tempDirectory(), 'tofu');
  writeFileSync(path, program, { mode: 0o755 });
  return path;
}

async function local(files: Record<string, string>, forProvider = {}) {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const directory = cluster.tempDirectory();
  for (const [name, text] of Object.entries({ 'resources.tf': ledger.resource('a'), ...files })) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
  return {
    directory,
    ledger,
    workspace: await tenant.workspace({ source: 'Remote', module: directory, ...forProvider }),
  };
}

const CHILD = { 'main.tf': 'module "child" { source = "./child" }' };

describe('with a later patch in place of the one that release 1.0 had', () => {
  beforeAll(async () => {
    const provider = await cluster.startProvider({
      tofu: isTofuBefore('1.12') ? 'oldTofu' : 'tofu',
      binaries: { 'tofu-1.11': await renumbered('1.11.9'), 'tofu-1.7': await renumbered('1.7.10') },
    });
    return () => provider.stop();
  });

  test.concurrent.for([
    ['tofuVersion', {}, { tofuVersion: '1.11.5' }],
    ['required_version', { 'versions.tf': requiring('= 1.11.5') }, {}],
    ['a child module too', { ...CHILD, 'versions.tf': requiring('1.11.5'), 'child/main.tf': requiring('1.11.5') }, {}],
  ] as const)('an exact pin in %s runs on it, with a warning', async ([, files, forProvider]) => {
    const { workspace } = await local(files, forProvider);
    expect(await settled(workspace)).toMatchObject({
      tofuVersion: '1.11.9',
      message: expect.stringContaining('pins a patch that is no longer installed, so tofu 1.11.9 runs instead'),
    });
    expect((await workspace.untilEvent('TofuVersionDiffers')).type).toBe('Warning');
    const inits = workspace.calls('init').length;
    await recheck(workspace);
    expect([(await settled(workspace)).message, workspace.calls('init').length]).toEqual([
      expect.stringContaining('pins'),
      inits,
    ]);
  });

  test.concurrent('so does one in a child module that init downloads', async () => {
    const repository = new Repository(cluster.tempDirectory());
    repository.push({ 'main.tf': requiring('1.11.5') });
    const { workspace } = await local({ 'main.tf': `module "child" { source = "git::file://${repository.path}" }` });
    expect(await settled(workspace)).toMatchObject({
      tofuVersion: '1.11.9',
      message: expect.stringContaining('child/main.tf pins a patch'),
    });
  });

  test.concurrent('a pin that changes is obeyed again', async () => {
    const { workspace, directory } = await local({ 'versions.tf': requiring('1.11.5') });
    await settled(workspace);
    writeFileSync(join(directory, 'versions.tf'), requiring('1.9.1'));
    expect((await recheck(workspace)).tofuVersion).toBe('1.9.1');
    expect((await settled(workspace)).message).toBe('');
    writeFileSync(join(directory, 'versions.tf'), requiring('1.11.4'));
    await recheck(workspace);
    expect(await workspace.failure()).toMatch(/version.* Installed are /);
  });

  // Under --isolation=required the provider looks for no tofu.
  test.concurrent.skipIf(isInPods)(
    'a binary before 1.8 is a warning at the start, and an error when chosen',
    async () => {
      expect(cluster.provider.logs('too old')).toMatchObject([
        { level: 'warn', msg: expect.stringContaining('tofu 1.7.10') },
      ]);
      const { workspace } = await local({}, { tofuVersion: '1.7' });
      expect(await workspace.failure()).toMatch(/tofu 1.7.10 .* is too old: the provider needs 1.8 or later/);
    },
  );
});

// conda-forge has no 1.12, so these need TOFU_BIN or TOFU_VERSION.
describe.skipIf(isTofuBefore('1.12'))('tofu 1.12', () => {
  test('runs a module with a language block when an older tofu is the default', async () => {
    await cluster.startProvider({ tofu: 'oldTofu', binaries: { 'tofu-1.12': (await ensureTools(['tofu'])).tofu } });
    const { workspace } = await local({ 'main.tf': 'language {\n compatible_with { opentofu = ">= 1.12" }\n}' });
    expect((await settled(workspace)).tofuVersion).toBe(pins.tofu.version);
  });

  describe('as the default', () => {
    beforeAll(async () => {
      const provider = await cluster.startProvider();
      return () => provider.stop();
    });

    test.concurrent.for([
      ['a .tf file', { 'main.tf': requiring('< 1.12') }, '1.9.1'],
      ['a .tofu file', { 'main.tofu': requiring('< 1.12') }, '1.9.1'],
      ['a JSON file', { 'main.tf.json': '{"terraform": {"required_version": "~> 1.9.0"}}' }, '1.9.1'],
      ['a child module', { ...CHILD, 'child/main.tf': requiring('< 1.12') }, '1.9.1'],
      [
        'a file that its .tofu twin replaces',
        { 'main.tf': requiring('< 1.12'), 'main.tofu': requiring('>= 1.9') },
        'default',
      ],
      [
        'a file that an override replaces',
        { 'main.tf': requiring('< 1.12'), 'override.tf': requiring('>= 1.9') },
        'default',
      ],
      [
        'a file whose override has only a comment',
        { 'main.tf': requiring('< 1.12'), 'override.tf': '# required_version = ">= 1.9"' },
        '1.9.1',
      ],
      [
        'a comment and a local',
        { 'main.tf': '# required_version = "< 1.12"\nlocals { required_version = "< 1.12" }' },
        'default',
      ],
    ] as const)('heeds required_version in %s as earlier versions did', async ([, files, version]) => {
      const { workspace } = await local(files);
      expect((await settled(workspace)).tofuVersion).toBe(version === 'default' ? pins.tofu.version : version);
    });

    test.concurrent('runs a module that no installed tofu fits only when told to', async () => {
      const { workspace, ledger } = await local({ 'main.tf': requiring('>= 1.14') });
      expect(await workspace.failure()).toMatch(
        /required_version ">= 1.14" in main.tf excludes tofu 1.12.* set tofuVersion to "1.12"/,
      );
      await recheck(workspace);
      expect(ledger.entries).toEqual([]);
      await workspace.update({ tofuVersion: '1.12' });
      expect((await settled(workspace)).message).toContain('which runs it because tofuVersion says so');
    });

    test.concurrent.for(['SavedPlan', 'Direct'])('names what a destroy leaves behind, under %s', async (applyMode) => {
      const { tenant } = await setUp(cluster, namespacedScope);
      const workspace = await tenant.workspace({ module: kept('a', 1), applyMode });
      await settled(workspace);
      await deleted(workspace);
      expect((await workspace.untilEvent('ResourcesLeftBehind')).message).toContain('terraform_data.a');
      expect(workspace.logLines().join()).not.toContain('reconcile failed');
    });

    test.concurrent.for([
      ['in place', kept('a', 2)],
      ['along with a move', `${kept('b', 2)}moved {\n from = terraform_data.a\n to = terraform_data.b\n}`],
    ])('asks for approval to replace a resource with destroy = false %s', async ([, module]) => {
      const { tenant } = await setUp(cluster, namespacedScope);
      const workspace = await tenant.workspace({ module: kept('a', 1), requireApproval: 'Destructive' });
      await settled(workspace);
      await workspace.update({ module });
      const { plan, message } = await held(workspace, 'AwaitingApproval');
      expect(plan).toMatchObject({ add: 1, destroy: 1, resources: [{ action: 'replace' }] });
      await workspace.annotate(requestIn(message));
      await settled(workspace);
    });
  });
});

function kept(name: string, version: number): string {
  return `resource "terraform_data" "${name}" {\n triggers_replace = ${version}\n lifecycle { destroy = false }\n}\n`;
}
