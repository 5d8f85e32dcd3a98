import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { reservePorts } from '../../src/dev/cluster/ports.ts';
import { readExample } from '../examples/manifests.ts';
import { clusterScope, eventually, namespacedScope, objectPath, useCluster } from '../support/index.ts';
import { PODS_PATH, runnerFlags, runnerNamespace } from '../support/kubelet.ts';
import { ENCRYPTION, echo, Ledger, vars } from '../support/modules.ts';
import { stored } from '../support/records.ts';
import { blocked, deleted, failing, recheck, settled, setUp } from '../support/steps.ts';

// Who gets which Pod, and when Pods come and go. runner-faults.test.ts has what happens in mid-apply.

const cluster = useCluster({ provider: false, kubelet: {} });
const start = (...args: string[]) => cluster.startProvider({ args: [...runnerFlags, ...args] });
const shared = (tenant, spec) => tenant.config(spec, { kind: 'ClusterProviderConfig' });
const runnerOf = async (workspace) => (await workspace.get()).status.atProvider.runner;
const podsOf = (tenant) => cluster.kubelet.pods(tenant.namespace);
const ENVIRONMENT = `data "external" "env" { program = ["sh", "-c", "echo '{\\"ip\\": \\"'$POD_IP'\\", \\"secret\\": \\"'$CANARY'\\"}'"] }
output "env" { value = data.external.env.result }`;

test('each namespace gets its own Pod for a config with runner, and other configs run in the provider', async () => {
  await cluster.startProvider({ args: runnerFlags, env: { CANARY: 'of-the-provider' } });
  const [red, blue] = [await cluster.tenant(namespacedScope), await cluster.tenant(namespacedScope)];
  await cluster.kubelet.addAccount(red.namespace);
  const config = await shared(red, { runner: { labels: { cost: 'shared' } } });
  const withAccount = await shared(red, { runner: { serviceAccountName: red.namespace } });
  const workspaces = [
    await red.workspace({ module: ENVIRONMENT }, { config }),
    await red.workspace({ module: ENVIRONMENT }, { config }),
    await blue.workspace({ module: ENVIRONMENT }, { config }),
    await red.workspace({ module: ENVIRONMENT }, { config: withAccount }),
    await red.workspace({ module: ENVIRONMENT }),
  ];
  await Promise.all(workspaces.map((each) => each.ready()));

  const [first, second, other, identified, local] = await Promise.all(
    workspaces.map(async (each) => (await each.outputs()).env),
  );
  expect(second).toEqual(first);
  expect(new Set([first.ip, other.ip, identified.ip]).size).toBe(3);
  expect([first.secret, local]).toEqual(['', { ip: '', secret: 'of-the-provider' }]);
  expect(await runnerOf(workspaces[4])).toBeUndefined();
  const specOf = async (workspace) => cluster.api.get(`${PODS_PATH}/${await runnerOf(workspace)}`);
  const anonymous = await specOf(workspaces[0]);
  expect(anonymous).toMatchObject({
    metadata: { labels: { cost: 'shared' } },
    spec: { automountServiceAccountToken: false },
  });
  expect(JSON.stringify(anonymous.spec.volumes)).not.toContain('serviceAccountToken');
  expect((await specOf(workspaces[3])).spec.serviceAccountName).toBe(red.namespace);
});

test('turning runners on and off, or changing who may use the config, applies nothing', async () => {
  await start('--poll=1s');
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const config = await shared(tenant, {});
  const forProvider = {
    module: ENCRYPTION + ledger.resource('a'),
    vars: vars({ passphrase: 'correct horse battery' }),
  };
  const workspace = await tenant.workspace(forProvider, { config });
  await workspace.ready();

  await config.patch({ spec: { runner: {}, allowedNamespaces: ['t*'] } });
  await eventually(async () => expect(await runnerOf(workspace)).toBeDefined());
  await recheck(workspace);
  const writes = () => cluster.providerWrites().filter((each) => /pods|opentofu/.test(JSON.stringify(each))).length;
  await workspace.morePlans(1);
  const before = writes();
  await workspace.morePlans(2);
  expect(writes()).toBe(before);
  await config.patch({ spec: { runner: null } });
  await eventually(async () => expect(await runnerOf(workspace)).toBeUndefined());
  await recheck(workspace);
  expect([workspace.calls('apply').length, ledger.entries]).toEqual([1, ['+a']]);
});

test("a backend's state that is copied to the team's namespace is taken up there, and nothing is made again", async () => {
  await start();
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const states = await cluster.tenant(namespacedScope);
  const before = await shared(tenant, { configuration: tenant.kubernetesBackend() });
  const after = await shared(tenant, { configuration: states.kubernetesBackend(), runner: {} });
  const workspace = await tenant.workspace({ module: ledger.resource('a') }, { config: before });
  await workspace.ready();

  await workspace.patch({ spec: { providerConfigRef: tenant.configRef(after) } });
  await blocked(workspace, 'StateMissing');
  // As the manual does it, which also replaces the empty state that the early switch has made.
  const items = (await tenant.stateSecrets()).map(({ metadata: { name, labels, annotations }, ...secret }) => {
    return { ...secret, apiVersion: 'v1', kind: 'Secret', metadata: { name, labels, annotations } };
  });
  const copies = join(cluster.tempDirectory(), 'states.json');
  writeFileSync(copies, JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  await cluster.kubectl(['apply', '--server-side', '--force-conflicts', '-n', states.namespace, '-f', copies]);
  await recheck(workspace);
  await settled(workspace);
  expect([await runnerOf(workspace), ledger.entries]).toEqual([expect.any(String), ['+a']]);
});

test('a namespace that is taken off the list runs nothing, loses nothing, and may orphan', async () => {
  await cluster.startProvider();
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const config = await shared(tenant, { allowedNamespaces: ['other', `${tenant.namespace.slice(0, 3)}*`] });
  const [kept, destroyed, orphaned] = await Promise.all(
    ['a', 'b', 'c'].map((name) => tenant.workspace({ module: ledger.resource(name) }, { config })),
  );
  await Promise.all([kept, destroyed, orphaned].map((each) => each.ready()));

  await config.patch({ spec: { allowedNamespaces: [] } });
  expect(await kept.failure()).toContain(`does not allow the namespace ${tenant.namespace}, so nothing runs`);
  await Promise.all([destroyed.failure(), orphaned.failure()]);
  const calls = cluster.provider.calls().length;
  await kept.update({ module: ledger.resource('a') + ledger.resource('more') });
  await Promise.all([kept.failure(), destroyed.delete(), orphaned.delete()]);
  expect(await destroyed.failure()).toMatch(/spec\.allowedNamespaces.*managementPolicies to \[Observe\]/);
  await orphaned.patch({ spec: { managementPolicies: ['Observe'] } });
  await orphaned.gone();
  expect([cluster.provider.calls().length, (await stored(cluster, orphaned)).state()]).toEqual([
    calls,
    expect.stringContaining('"c"'),
  ]);

  await config.patch({ spec: { allowedNamespaces: null } });
  await Promise.all([kept.ready(), destroyed.gone()]);
  expect(ledger.entries.sort()).toEqual(['+a', '+b', '+c', '+more', '-b']);
});

test('only cluster-scoped configs have runner, and a pattern must look like a namespace', async () => {
  const tenant = await cluster.tenant(namespacedScope);
  await expect(tenant.config({ runner: {} })).rejects.toThrow('unknown field');
  await expect(shared(tenant, { allowedNamespaces: ['Team A'] })).rejects.toThrow('allowedNamespaces[0]');
  await expect(shared(tenant, { runner: { maxPods: 0 } })).rejects.toThrow('maxPods');
});

test('under --isolation=required a tenant reads nothing of the provider, which needs no tofu', async () => {
  const env = { CANARY: 'of-the-provider', PATH: cluster.tempDirectory() };
  await cluster.startProvider({ args: [...runnerFlags, '--isolation=required'], env });
  const tenant = await cluster.tenant(namespacedScope);
  const config = await tenant.config({
    credentials: [{ filename: 'stolen', source: 'Environment', env: { name: 'CANARY' } }],
  });
  const workspace = await tenant.workspace(
    { module: `${ENVIRONMENT}\noutput "stolen" { value = file("stolen") }` },
    { config },
  );
  await workspace.ready();
  expect(await workspace.outputs()).toMatchObject({ env: { secret: '' }, stolen: '' });

  const data = cluster.tempDirectory();
  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
  const withVolume = {
    config: await shared(tenant, { runner: { volumes, volumeMounts: [{ name: 'data', mountPath: data }] } }),
  };
  const backend = (setting) => ({
    module: `terraform {\n backend "local" { ${setting} }\n}\noutput "a" { value = 1 }`,
  });
  const local = await tenant.workspace(backend(`path = "${data}/state"`), withVolume);
  expect(await local.failure()).toContain('the state would go with the runner Pod');
  await local.update(backend(`workspace_dir = "${data}"`));
  await local.ready();
  expect(readFileSync(join(data, local.name, 'terraform.tfstate'), 'utf8')).toContain('"outputs"');
});

describe('a Pod that cannot start shows why, holds no slot, and is replaced when the config is mended', () => {
  test.for([
    ['image', { image: 'localhost/missing:1' }, 'ImagePullBackOff: Back-off pulling image "localhost/missing:1"'],
    ['scheduling', { nodeSelector: { pool: 'none' } }, 'Unschedulable: 0/1 nodes are available'],
    ['account', { serviceAccountName: 'nobody' }, 'serviceaccount "nobody" not found'],
    ['admission', { volumes: [{ name: 'host', hostPath: { path: '/' } }] }, 'violates PodSecurity "restricted'],
    ['a misspelt field', { tolerations: [{ kee: 'a' }] }, 'unknown field "spec.tolerations[0].kee"'],
  ])('%s', async ([, runner, reason]) => {
    await start('--max-reconcile-rate=1');
    const tenant = await cluster.tenant(clusterScope);
    const config = await tenant.config({ runner });
    const workspace = await tenant.workspace({ module: echo() }, { config });
    await eventually(async () =>
      expect(await workspace.condition('UpToDate')).toMatchObject({
        status: 'False',
        message: expect.stringContaining(reason),
      }),
    );
    expect(await blocked(workspace, 'WaitingForRunner')).toContain(reason);
    await (await tenant.workspace({ module: echo() })).ready();
    await config.patch({ spec: { runner: { [Object.keys(runner)[0]]: null } } });
    await workspace.ready();
  });
});

test('a missing flag, Role or image is named, and nothing falls back on the provider', async () => {
  const [role] = readExample('runners/rbac.yaml');
  const tenant = await cluster.tenant(namespacedScope);
  const workspace = await tenant.workspace({ module: echo() }, { config: await shared(tenant, { runner: {} }) });
  const says = (text) => eventually(async () => expect((await workspace.condition('Synced'))?.message).toContain(text));
  const provider = await cluster.startProvider({ env: { POD_NAME: 'provider' } });
  await says('the provider has no --runner-namespace');

  await provider.stop();
  await cluster.api.delete(objectPath(role));
  await provider.start(runnerFlags);
  await says('bind the Role provider-opentofu-runners');
  await provider.stop();
  await cluster.api.create(role);
  await provider.start([`--runner-namespace=${runnerNamespace}`]);
  await says('there is no such Pod. Or set --runner-image');
  expect([(await failing(workspace, 'WaitingForRunner')).runner, workspace.calls()]).toEqual([undefined, []]);

  const metadata = { name: 'provider', namespace: 'crossplane-system' };
  await cluster.api.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata });
  const containers = ['sidecar', 'package-runtime'].map((name) => ({ name, image: `localhost/runner:${name}` }));
  await cluster.api.create({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata,
    spec: { serviceAccountName: 'provider', containers },
  });
  await workspace.ready();
  expect((await podsOf(tenant))[0].spec.containers[0].image).toBe('localhost/runner:package-runtime');
});

test('a team gets no more than maxPods, its runs hold no slot, and its Pods go when they are idle', async () => {
  const { first: port, release } = await reservePorts();
  release();
  await start('--max-reconcile-rate=1', `--metrics-bind-address=127.0.0.1:${port}`, '--watch-label-selector=test=max');
  const metrics = async () => (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const options = {
    config: await shared(tenant, { runner: { maxPods: 2, idleTimeout: '1s' } }),
    labels: { test: 'max' },
  };
  const names = Array.from({ length: 9 }, (_, index) => `r${index}`);
  const workspaces = await Promise.all(
    names.map((name) => tenant.workspace({ module: ledger.slowResource(name) }, options)),
  );

  await eventually(async () => expect(await metrics()).toContain('opentofu_runners{state="busy"} 2'));
  const { capacity } = JSON.parse(cluster.kubelet.runningFor(tenant.namespace)[0].lines[0]);
  await eventually(() => expect(names.filter((name) => ledger.hasStarted(name))).toHaveLength(2 * capacity));
  expect(await metrics()).toContain(`opentofu_runs_waiting_for_runner ${9 - 2 * capacity}`);
  await workspaces[names.findIndex((name) => !ledger.hasStarted(name))].untilCondition('UpToDate', 'WaitingForRunner');
  expect((await podsOf(tenant)).map(({ metadata }) => metadata.labels['opentofu.upbound.io/applying'])).toEqual([
    'true',
    'true',
  ]);

  for (const name of names) ledger.release(name);
  await Promise.all(workspaces.map(settled));
  await eventually(async () => expect(await podsOf(tenant)).toEqual([]));
  // Some of these go while their first reconcile is about to ask for a Pod.
  for (let round = 0; round < 15; round++) {
    const brief = await tenant.workspace({ module: '' }, options);
    await brief.patch({ metadata: { labels: { test: 'elsewhere' } } });
  }
  await eventually(async () => expect(await metrics()).toContain('opentofu_runs_waiting_for_runner 0'));
  await deleted(workspaces[0]);
  expect(ledger.entries.sort()).toEqual([...names.map((name) => `+${name}`), '-r0']);
});

test('under --max-runners an idle Pod makes way, and a busy one does not', async () => {
  await start('--max-runners=1', '--isolation=required', '--watch-label-selector=test=yield');
  const [red, blue] = [await cluster.tenant(namespacedScope), await cluster.tenant(namespacedScope)];
  const [ledger, options] = [new Ledger(cluster.tempDirectory()), { labels: { test: 'yield' } }];
  const busy = await red.workspace({ module: ledger.slowResource('a') }, options);
  await ledger.untilStarted('a');
  const waiting = await blue.workspace({ module: echo() }, options);
  expect((await waiting.untilCondition('UpToDate', 'WaitingForRunner')).message).toContain('--max-runners');
  ledger.release('a');
  await Promise.all([busy.ready(), waiting.ready()]);
  expect(ledger.entries).toEqual(['+a']);
});

test("a deleted Workspace's directory leaves its Pod, and a new image replaces an idle Pod", async () => {
  const provider = await start('--isolation=required');
  const tenant = await cluster.tenant(namespacedScope);
  const [gone, kept] = [await tenant.workspace({ module: echo() }), await tenant.workspace({ module: echo() })];
  await Promise.all([gone.ready(), kept.ready()]);
  const file = `${gone.directory}/main.tf`;
  readFileSync(file);
  await deleted(gone);
  await eventually(() => expect(() => readFileSync(file)).toThrow('ENOENT'));

  await provider.stop();
  await provider.start([runnerFlags[0], '--isolation=required', '--runner-image=localhost/runner:2']);
  await recheck(kept);
  await eventually(async () =>
    expect((await podsOf(tenant)).map(({ spec }) => spec.containers[0].image)).toEqual(['localhost/runner:2']),
  );
});

test("replicas with different images, as in a rollout, use each other's new Pods", async () => {
  const sharded = ['--isolation=required', '--sharding', '--debug', '--watch-label-selector=test=rollout'];
  const replicas = [await start(...sharded), await start(...sharded, '--runner-image=localhost/runner:2')];
  for (const replica of replicas)
    await eventually(() => expect(replica.logs('replicas have changed').at(-1)?.replicas).toBe(2));
  const tenant = await cluster.tenant(namespacedScope);
  const options = { config: await shared(tenant, { runner: { maxPods: 1 } }), labels: { test: 'rollout' } };
  const hasServed = (replica) => replica.lines(`"workspace":"${tenant.namespace}/`).length > 0;
  while (!replicas.every(hasServed)) await (await tenant.workspace({ module: echo() }, options)).ready();
  const containers = cluster.kubelet.containers.filter(({ name }) => name.startsWith(tenant.namespace));
  expect(containers).toHaveLength(1);
});
