import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { KubeConfig } from '@kubernetes/client-node';
import { describe, expect, test } from 'vitest';
import { ZipFile } from 'yazl';
import { KubeClient } from '../../src/kube/client.ts';
import { Store } from '../../src/state/store.ts';
import {
  ensureTools,
  namespacedScope,
  pins,
  providerNamespace,
  useCluster,
  type WorkspaceHandle,
} from '../support/index.ts';
import { echo } from '../support/modules.ts';
import { requestIn } from '../support/records.ts';
import { blocked, deleted, EXTERNAL_NAME, FINALIZER, recheck, settled, setUp } from '../support/steps.ts';

// Nothing that one Workspace contains may stall another, or reach it.

const cluster = useCluster();
const nested = (depth: number) => `${'['.repeat(depth)}1234567890123456789${']'.repeat(depth)}`;

test('a manifest that is nested too deep fails alone, in the watch and in the list after a restart', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const deep = await tenant.workspace({ module: ledger.resource('a') + echo('v'), varmap: { v: 1 } });
  await deep.ready();
  await deep.patch(`{"spec": {"forProvider": {"varmap": {"v": ${nested(6000)}}}}}`);
  expect(await deep.failure()).toContain('varmap is nested deeper than the limit of 200 levels');
  await cluster.provider.stop();
  const other = await (await cluster.tenant(namespacedScope)).workspace({ module: ledger.resource('b') });
  await cluster.provider.start();
  await other.ready();

  await deep.patch(`{"spec": {"forProvider": {"varmap": {"v": ${nested(199)}}}}}`);
  await settled(deep);
  expect((await deep.connectionSecret()).v).toBe(nested(199));
  await deleted(deep);
  expect(ledger.entries).toEqual(['+a', '+b', '-a']);
});

test.concurrent.for([
  ['nested too deep', `jsondecode("${nested(300)}")`, 'the output "o" is nested deeper than the limit of 200 levels'],
  ['one long text', 'replace(format("%0100d", 0), "0", format("%0100000d", 0))', 'limit of 4 MiB; the largest is "o"'],
  ['many texts', '[for n in range(1000) : format("%010000d", n)]', 'limit of 4 MiB; the largest is "o"'],
])('an output that is %s is refused, and its Workspace can still be destroyed', async ([, value, refusal]) => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const module = `${ledger.resource('a')}output "o" {\n value = ${value}\n sensitive = true\n}`;
  const workspace = await tenant.workspace({ module });
  expect(await workspace.failure()).toContain(refusal);
  await deleted(workspace);
  expect(ledger.entries).toEqual(['+a', '-a']);
});

test.concurrent.for(['Secrets', 'a backend'])(
  'a state of several megabytes in %s keeps its long numbers',
  async (where) => {
    const { tenant } = await setUp(cluster, namespacedScope);
    const config = await tenant.config(where === 'a backend' ? { configuration: tenant.kubernetesBackend() } : {});
    const module = (n: string) => `resource "terraform_data" "a" { input = format("%02500000d", ${n}) }
    output "n" { value = ${n} }`;
    const workspace = await tenant.workspace({ module: module('12345678901234567890123') }, { config });
    await settled(workspace);
    await workspace.update({ module: module('12345678901234567890124'), requireApproval: 'Always' });
    await workspace.annotate(requestIn((await workspace.untilCondition('UpToDate', 'AwaitingApproval')).message));
    await settled(workspace);
    expect(await workspace.connectionSecret()).toEqual({ n: '12345678901234567890124' });
  },
);

describe('two teams that each bring their own build of one provider version', () => {
  const { version } = pins.external;
  const platform = `${process.platform}_${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const mirror = (path: string) => `provider_installation {\n filesystem_mirror { path = "${path}" }\n}\n`;

  /** A module with a build that tells its programs whose it is. */
  async function vendor(directory: string, plugins: string, build: string): Promise<void> {
    const { external } = await ensureTools(['external']);
    const zip = new ZipFile();
    const program = Buffer.from(`#!/bin/sh\nBUILD=${build} exec ${external} "$@"\n`);
    zip.addBuffer(program, `terraform-provider-external_v${version}`, { mode: 0o100755 });
    zip.end();
    const archive = join(
      directory,
      plugins,
      `example.test/team/external/terraform-provider-external_${version}_${platform}.zip`,
    );
    mkdirSync(dirname(archive), { recursive: true });
    writeFileSync(archive, await buffer(zip.outputStream));
    writeFileSync(join(directory, 'own.tfrc'), mirror(plugins));
    writeFileSync(join(directory, 'none.tfrc'), '');
    writeFileSync(
      join(directory, 'main.tf'),
      `terraform {\n required_providers { external = { source = "example.test/team/external" } }\n}
      data "external" "a" { program = ["sh", "-c", "printf '{\\"build\\": \\"%s\\"}' $BUILD"] }
      output "build" { value = data.external.a.result.build }`,
    );
  }

  test.concurrent.for([
    ['-plugin-dir', 'plugins', { initArgs: ['-plugin-dir', 'plugins'] }],
    ['TF_CLI_ARGS_init', 'plugins', { env: [{ name: 'TF_CLI_ARGS_init', value: '-plugin-dir=plugins' }] }],
    ['a mirror in the module', 'plugins', { env: [{ name: 'TF_CLI_CONFIG_FILE', value: 'own.tfrc' }] }],
    // tofu asks no registry for a provider that it finds there.
    ['terraform.d', 'terraform.d/plugins', { env: [{ name: 'TF_CLI_CONFIG_FILE', value: 'none.tfrc' }] }],
  ] as const)('each run their own with %s, and a new one at once', async ([, plugins, forProvider]) => {
    const [directories, workspaces] = [[cluster.tempDirectory(), cluster.tempDirectory()], []];
    for (const [n, directory] of directories.entries()) {
      await vendor(directory, plugins, `team-${n}`);
      const tenant = await cluster.tenant(namespacedScope);
      workspaces.push(await tenant.workspace({ source: 'Remote', module: directory, ...forProvider }));
      expect((await settled(workspaces[n])).outputs).toEqual({ build: `team-${n}` });
    }
    await vendor(directories[0], plugins, 'rebuilt');
    expect((await recheck(workspaces[0])).outputs).toEqual({ build: 'rebuilt' });
  });
});

describe("an observer whose name leads to another namespace's state", () => {
  const module = 'output "token" {\n value = "not-for-others"\n sensitive = true\n}';
  const observing = { managementPolicies: ['Observe'] };

  async function twoTeams() {
    const tenants = [await cluster.tenant(namespacedScope), await cluster.tenant(namespacedScope)];
    const configuration = tenants[0].kubernetesBackend();
    return tenants.map(
      (tenant) =>
        async (options = {}) =>
          tenant.workspace({ module }, { name: 'db', config: await tenant.config({ configuration }), ...options }),
    );
  }

  test.concurrent.for(['comes later', 'came first', 'was refused as an owner'])(
    'gets nothing if it %s',
    async (story) => {
      const [ours, theirs] = await twoTeams();
      let observer = story === 'came first' && (await theirs({ spec: observing }));
      if (observer) expect(await observer.failure()).toContain('does not exist');
      const owner = await ours();
      await settled(owner);
      observer ||= await theirs({ spec: story === 'comes later' ? observing : {} });
      if (story === 'was refused as an owner') {
        await blocked(observer, 'StateConflict');
        await observer.patch({ spec: observing });
      }
      await recheck(observer);
      const message = await blocked(observer, 'StateConflict');
      expect(message).toContain(`leads to the state of Workspace ${owner.namespace}/db`);
      if (story === 'comes later') {
        await owner.patch({ spec: { managementPolicies: ['Observe', 'Create', 'Update'] } });
        await owner.delete();
        await owner.gone();
        await recheck(observer);
        expect(await blocked(observer, 'StateConflict')).toBe(message);
      }
      expect(await observer.connectionSecret()).toBeUndefined();

      await observer.annotate(requestIn(message));
      await settled(observer);
      expect(await recheck(observer)).not.toHaveProperty('hold');
      expect(await observer.connectionSecret()).toEqual({ token: 'not-for-others' });
    },
  );

  test.concurrent.for([
    ['sets that external name itself', { annotations: { [EXTERNAL_NAME]: 'db' } }],
    ['was served before', { annotations: { 'crossplane.io/paused': 'true' } }],
  ] as const)('goes on if it %s', async ([story, options]) => {
    const [ours, theirs] = await twoTeams();
    await settled(await ours());
    const observer = await theirs({ spec: observing, ...options });
    if (story === 'was served before') await asReleaseLeftIt(observer);
    await settled(observer);
    expect(await observer.connectionSecret()).toEqual({ token: 'not-for-others' });
  });

  test.concurrent.for(['observed another state', 'waited to create its own'])(
    'gets nothing if it first %s',
    async (story) => {
      const [ours, theirs] = await twoTeams();
      let observer: WorkspaceHandle;
      if (story === 'observed another state') {
        const annotations = { [EXTERNAL_NAME]: 'theirs' };
        await settled(await theirs({ name: 'theirs' }));
        observer = await theirs({ spec: observing, annotations });
        await settled(observer);
      } else {
        observer = await theirs({ spec: { managementPolicies: ['Observe', 'Delete'] } });
        await observer.untilCondition('UpToDate', 'PlanOnly');
        await observer.patch({ spec: observing });
        await observer.failure();
      }
      await settled(await ours());
      await observer.annotate({ [EXTERNAL_NAME]: null });
      await recheck(observer);
      expect(await blocked(observer, 'StateConflict')).toContain('leads to the state of Workspace');
    },
  );

  /** Release 1.0 noted the observer in its record, and added the finalizer. */
  async function asReleaseLeftIt(observer): Promise<void> {
    const config = new KubeConfig();
    config.loadFromFile(cluster.providerKubeconfig);
    const record = await new Store(new KubeClient(config, { userAgent: 'test' }), providerNamespace).load(observer);
    await record.update((value) =>
      Object.assign(value, { uid: observer.uid, observer: observer.uid, nothingToDestroy: false }),
    );
    await observer.patch({ metadata: { finalizers: [FINALIZER], annotations: { 'crossplane.io/paused': null } } });
  }
});
