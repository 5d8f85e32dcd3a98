import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { execa } from 'execa';
import { describe, expect, test } from 'vitest';
import { clusterScope, eventually, isInPods, namespacedScope, scopes, useCluster } from '../support/index.ts';
import { ENCRYPTION, echo, vars } from '../support/modules.ts';
import { requestIn, STORE_PATH, stored } from '../support/records.ts';
import { blocked, deleted, FINALIZER, loseDisk, setUp, whilePaused } from '../support/steps.ts';

const cluster = useCluster({ controllerManager: true });
const scope = clusterScope;
const FINALIZERS = [FINALIZER];

describe.each(scopes)('$name scope', (scope) => {
  test.concurrent('a re-created Workspace inherits the state, and waits if it would begin by deleting', async () => {
    const { tenant, ledger } = await setUp(cluster, scope);
    const first = await tenant.workspace(
      { module: ledger.resource('a') },
      { spec: tenant.orphanSpec, connectionSecret: false },
    );
    await first.ready();
    await deleted(first);
    expect((await stored(cluster, first)).record.inputs).toBeUndefined();
    const options = { name: first.name, connectionSecret: false };
    const mistaken = await tenant.workspace({ module: ledger.resource('b') }, options);
    expect(await blocked(mistaken, 'StateConflict')).toContain('would delete or replace terraform_data.a');
    await mistaken.patch({ metadata: { finalizers: FINALIZERS } });
    await deleted(mistaken);
    expect(ledger.entries).toEqual(['+a']);

    const meant = await tenant.workspace({ module: ledger.resource('b') }, options);
    await meant.annotate(requestIn(await blocked(meant, 'StateConflict')));
    await meant.ready();
    expect(JSON.parse((await stored(cluster, meant)).state()).resources).toMatchObject([{ name: 'b' }]);
  });

  test.concurrent('destroy works when all that it referred to is gone, and prefers what is still there', async () => {
    const { tenant, ledger } = await setUp(cluster, scope);
    const [map, secret] = [
      await tenant.configMap({ k: 'v = "1"' }),
      await tenant.secret({ gone: 'old', rotated: 'old' }),
    ];
    const file = join(ledger.directory, 'seen');
    const module = `${echo('v')}resource "terraform_data" "a" {
      provisioner "local-exec" {
        when    = destroy
        command = "echo $GONE $ROTATED > ${file}"
      }
    }`;
    const env = ['gone', 'rotated'].map((key) => ({
      name: key.toUpperCase(),
      secretKeyRef: tenant.keyRef(secret, key),
    }));
    const workspace = await tenant.workspace({
      module,
      env,
      varFiles: [{ source: 'ConfigMapKey', configMapKeyRef: tenant.keyRef(map, 'k') }],
    });
    await workspace.ready();
    await map.delete();
    await secret.patch({ data: { gone: null }, stringData: { rotated: 'new' } });
    expect(await workspace.failure()).toMatch(/not found|has no key/);
    await loseDisk(workspace);
    await deleted(workspace);
    expect(readFileSync(file, 'utf8')).toBe('old new\n');
  });
});

test.concurrent('state survives the disk and a new entrypoint, and all of it goes after the destroy', async () => {
  const { tenant, ledger } = await setUp(cluster, scope);
  const workspace = await tenant.workspace({ module: ledger.resource('a') + echo('v'), vars: vars({ v: '1' }) });
  await workspace.ready();
  expect(JSON.parse((await stored(cluster, workspace)).state()).outputs.v.value).toBe('1');
  await loseDisk(workspace);
  await workspace.update({ entrypoint: 'moved', vars: vars({ v: '2' }) });
  await workspace.ready();
  await workspace.update({ entrypoint: '' });
  await workspace.ready();
  expect(workspace.calls('apply')).toHaveLength(2);
  await loseDisk(workspace);
  await deleted(workspace);
  expect(ledger.entries).toEqual(['+a', '-a']);
  await eventually(async () => expect((await stored(cluster, workspace)).secrets).toEqual([]));
});

test.concurrent('a backend that is added takes the state once; losing that state stops the Workspace', async () => {
  const { tenant, ledger } = await setUp(cluster, scope);
  const config = await tenant.config();
  const workspace = await tenant.workspace({ module: ledger.resource('a'), initArgs: ['-force-copy'] }, { config });
  await workspace.ready();
  await config.patch({ spec: { configuration: tenant.kubernetesBackend() } });
  await workspace.untilEvent('StateMoved');
  expect((await stored(cluster, workspace)).record.states.map(({ kind }) => kind)).toEqual(['retired']);
  await workspace.update({ module: ledger.resource('a') + ledger.resource('b'), initArgs: null });
  await workspace.ready();
  expect(ledger.entries).toEqual(['+a', '+b']);

  await config.patch({ spec: { configuration: null } });
  expect(await blocked(workspace, 'StateMissing')).toContain('tofu now finds no state');
  await config.patch({ spec: { configuration: tenant.kubernetesBackend('other') } });
  await workspace.delete();
  expect(await workspace.failure()).toMatch(/finds no state.* To delete the Workspace and leave its resources, set/);
  await config.patch({ spec: { configuration: tenant.kubernetesBackend() } });
  await workspace.gone();
  expect(ledger.entries.toSorted()).toEqual(['+a', '+b', '-a', '-b']);
});

test.concurrent('another external name is StateMissing, and the old state is kept even if one goes on', async () => {
  const { tenant, ledger } = await setUp(cluster, scope);
  const workspace = await tenant.workspace({ module: `${ledger.resource('a')}output "o" { value = 1 }` });
  await workspace.ready();
  await workspace.annotate({ 'crossplane.io/external-name': 'renamed' });
  const request = requestIn(await blocked(workspace, 'StateMissing'));
  expect(await workspace.connectionSecret()).toEqual({ o: '1' });
  expect(ledger.entries).toEqual(['+a']);
  await workspace.annotate(request);
  await workspace.ready();
  await deleted(workspace);
  expect(ledger.entries).toEqual(['+a', '+a', '-a']);
  expect((await stored(cluster, workspace)).record.states).toMatchObject([
    { kind: 'current', tofuWorkspace: workspace.name },
  ]);
});

test.concurrent('an inherited Workspace without state waits, and one with state on the volume is adopted', async () => {
  const { tenant, ledger } = await setUp(cluster, scope);
  const donor = await tenant.workspace({ module: ledger.resource('a') });
  await donor.ready();
  const annotations = {
    'crossplane.io/external-create-succeeded': '2026-01-01T00:00:00Z',
    'crossplane.io/external-name': 'default',
  };
  const workspace = await tenant.workspace({ module: ledger.resource('a') }, { annotations });
  expect(await blocked(workspace, 'StateMissing')).toContain('has been applied before');
  expect((await stored(cluster, workspace)).secrets).toEqual([]);
  const state = (await stored(cluster, donor)).state();
  await whilePaused(workspace, () => writeFileSync(join(workspace.directory, 'terraform.tfstate'), state));
  await workspace.ready();
  expect((await stored(cluster, workspace)).state()).toBe(state);
  expect(ledger.entries).toEqual(['+a']);
});

test.concurrent('one that never made anything goes at once however broken; any other must show its state', async () => {
  const { tenant, ledger } = await setUp(cluster, scope);
  const spec = { managementPolicies: ['Observe', 'Delete'] };
  const untouched = await tenant.workspace({ module: ledger.resource('a') }, { spec });
  await untouched.untilCondition('UpToDate', 'PlanOnly');
  await untouched.update({ module: 'broken {' });
  await deleted(untouched);
  await eventually(async () => expect((await stored(cluster, untouched)).secrets).toEqual([]));
  await eventually(() => expect(existsSync(untouched.directory)).toBe(false));

  const unknown = await tenant.workspace({ module: 'broken {' });
  await unknown.patch({ metadata: { finalizers: FINALIZERS } });
  await unknown.delete();
  expect(await unknown.failure()).toMatch(/Unclosed configuration block.*set spec.managementPolicies to \[Observe\]/);
  await unknown.patch({ spec: { managementPolicies: ['Observe'] } });
  await unknown.gone();
});

test.concurrent('deleting a namespace destroys its Workspaces and ends', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const secret = await tenant.secret({ k: 'v = "1"' });
  const config = await tenant.config({ credentials: [tenant.credential('terraform.tfvars', secret, 'k')] });
  const module = await tenant.configMap({ 'main.tf': ledger.resource('a') + echo('v') });
  const workspace = await tenant.workspace({ source: 'ConfigMap', module: module.name }, { config });
  await workspace.ready();
  // The sweep's order is arbitrary; this makes the Workspace last.
  await whilePaused(workspace, async () => {
    await cluster.api.delete(`/api/v1/namespaces/${tenant.namespace}`);
    for (const object of [secret, module, config]) await object.gone();
  }).catch((error) => expect(error.status).toBe(404));
  await eventually(async () =>
    expect(await cluster.api.find(`/api/v1/namespaces/${tenant.namespace}`)).toBeUndefined(),
  );
  expect(ledger.entries).toEqual(['+a', '-a']);
});

test.concurrent('a newcomer to a state in use waits across scopes; observers and copies are allowed', async () => {
  const [{ tenant, ledger }, other] = [await setUp(cluster, namespacedScope), await cluster.tenant(clusterScope)];
  const annotations = { 'crossplane.io/external-name': 'shared' };
  const module = `${ledger.resource('a')}output "o" { value = 1 }\n`;
  const backend = { configuration: tenant.kubernetesBackend() };
  const owner = await tenant.workspace({ module }, { annotations, config: await tenant.config(backend) });
  await owner.ready();
  const config = await other.config(backend);
  const newcomer = await other.workspace({ module: module + ledger.resource('b') }, { annotations, config });
  expect(await blocked(newcomer, 'StateConflict')).toContain(
    `Workspace ${tenant.namespace}/${owner.name} uses the same state`,
  );
  const observer = await other.workspace(
    { module },
    { annotations, config, spec: { managementPolicies: ['Observe'] } },
  );
  expect((await observer.ready()).status?.atProvider?.outputs).toEqual({ o: 1 });
  await newcomer.patch({ metadata: { finalizers: FINALIZERS } });
  await deleted(newcomer);

  const { metadata, data } = (await tenant.stateSecrets()).find(
    (secret) => secret.metadata.name === 'tfstate-shared-state',
  );
  const copyMetadata = {
    name: 'tfstate-shared-copy',
    namespace: tenant.namespace,
    labels: { ...metadata.labels, tfstateSecretSuffix: 'copy' },
  };
  await cluster.api.create({ apiVersion: 'v1', kind: 'Secret', metadata: copyMetadata, data });
  const copy = await other.workspace(
    { module },
    { annotations, config: await other.config({ configuration: tenant.kubernetesBackend('copy') }) },
  );
  await copy.annotate(requestIn(await blocked(copy, 'StateConflict')));
  await copy.ready();
  await owner.update({ module: module + ledger.resource('c') });
  await owner.ready();
  expect(ledger.entries).toEqual(['+a', '+c']);
});

test.concurrent('a Workspace that was refused a state may not begin by deleting once its rival has stepped back', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  const owner = await tenant.workspace({ module: ledger.resource('a') }, { config });
  const other = await tenant.workspace({ module: ledger.resource('b'), requireApproval: 'Always' }, { config });
  await Promise.all([owner.ready(), other.untilCondition('UpToDate', 'AwaitingApproval')]);
  await other.annotate({ 'crossplane.io/external-name': owner.name });
  await other.update({ requireApproval: 'Never' });
  expect(await blocked(other, 'StateConflict')).toContain('uses the same state');
  await owner.patch({ spec: { managementPolicies: ['Observe'] } });
  await eventually(async () => expect(await blocked(other, 'StateConflict')).toContain('first plan would delete'));
  expect(ledger.entries).toEqual(['+a']);
  await other.annotate(requestIn(await blocked(other, 'StateConflict')));
  expect((await other.ready()).status.atProvider.lastApply).toMatchObject({ add: 1, destroy: 1 });
});

// A runner Pod refuses the local backend.
test.concurrent.skipIf(isInPods)(
  'two inherited Workspaces on one state both wait, until one is deleted, which destroys nothing',
  async () => {
    const [{ tenant, ledger }, other] = [await setUp(cluster, namespacedScope), await cluster.tenant(namespacedScope)];
    const [module, name, backend] = [ledger.resource('a'), 'twin', { configuration: tenant.kubernetesBackend() }];
    const maker = await tenant.workspace(
      { module },
      { name, config: await tenant.config(backend), spec: tenant.orphanSpec, connectionSecret: false },
    );
    await maker.ready();
    await deleted(maker);
    await eventually(async () => expect((await stored(cluster, maker)).secrets).toEqual([]));
    const annotations = { 'crossplane.io/external-create-succeeded': '2026-01-01T00:00:00Z' };
    const one = await tenant.workspace({ module }, { name, annotations, config: await tenant.config(backend) });
    await one.ready();
    const two = await other.workspace({ module }, { name, annotations, config: await other.config(backend) });
    for (const twin of [one, two]) await blocked(twin, 'StateConflict');
    await deleted(one);
    await two.annotate({ nudge: '1' });
    await two.ready();
    expect(ledger.entries).toEqual(['+a']);
  },
);

test.concurrent('a Workspace that is restored before its record waits for it, and goes on', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const lost = await tenant.workspace(
    { module: ledger.resource('a') },
    { spec: tenant.orphanSpec, connectionSecret: false },
  );
  const { annotations } = (await lost.ready()).metadata;
  const backup = (await stored(cluster, lost)).secrets;
  await deleted(lost);
  for (const { metadata } of backup) await cluster.api.delete(`${STORE_PATH}/${metadata.name}`);

  const restored = await tenant.workspace(
    { module: ledger.resource('a') },
    { name: lost.name, annotations, connectionSecret: false },
  );
  await blocked(restored, 'StateMissing');
  const items = backup.map((secret) => ({ apiVersion: 'v1', kind: 'Secret', ...secret }));
  await cluster.kubectl(['create', '-f', '-'], { input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) });
  await restored.ready();
  await deleted(restored);
  expect(ledger.entries).toEqual(['+a', '-a']);
});

test.concurrent('destroy works from the tree on disk when the repository is gone', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const cwd = cluster.tempDirectory();
  writeFileSync(join(cwd, 'main.tf'), ledger.resource('a'));
  await execa('sh', ['-c', 'git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm m'], {
    cwd,
  });
  const workspace = await tenant.workspace({ source: 'Remote', module: `git::file://${cwd}` });
  await workspace.ready();
  rmSync(cwd, { recursive: true });
  await workspace.update({ initArgs: [] });
  expect(await workspace.failure()).toContain('cannot get remote tofu module');
  await deleted(workspace);
  expect(ledger.entries).toEqual(['+a', '-a']);
});

test.concurrent('a backend whose state was set back stops the Workspace', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  const workspace = await tenant.workspace({ module: ledger.resource('a') }, { config });
  await workspace.ready();
  const { metadata, data } = (await tenant.stateSecrets()).find((secret) =>
    secret.metadata.name.includes(workspace.name),
  );
  await workspace.update({ module: ledger.resource('a') + ledger.resource('b') });
  await workspace.ready();
  await whilePaused(workspace, () =>
    cluster.api.patch(`/api/v1/namespaces/${tenant.namespace}/secrets/${metadata.name}`, { data }),
  );
  expect(await blocked(workspace, 'StateMissing')).toContain('an older version of it');
  expect(ledger.entries).toEqual(['+a', '+b']);
});

test.concurrent('a backend whose state was written over at the same serial stops the Workspace', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  const workspace = await tenant.workspace({ module: ledger.resource('a') }, { config });
  await workspace.ready();
  const { metadata, data } = (await tenant.stateSecrets()).find((secret) =>
    secret.metadata.name.includes(workspace.name),
  );
  const state = JSON.parse(gunzipSync(Buffer.from(data.tfstate, 'base64')).toString());
  state.resources[0].instances[0].attributes.id = 'made-by-a-tofu-that-woke-late';
  const tfstate = gzipSync(JSON.stringify(state)).toString('base64');
  await whilePaused(workspace, () =>
    cluster.api.patch(`/api/v1/namespaces/${tenant.namespace}/secrets/${metadata.name}`, { data: { tfstate } }),
  );
  const message = await blocked(workspace, 'StateMissing');
  expect(message).toContain(`another version of it (serial ${state.serial})`);
  await workspace.annotate(requestIn(message));
  await workspace.ready();
  expect(ledger.entries).toEqual(['+a']);
});

test.concurrent('a lock on a state that was never written says where to remove it', async () => {
  const { tenant } = await setUp(cluster, namespacedScope);
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  const info = JSON.stringify({ ID: 'dead', Operation: 'init', Who: 'gone@pod', Created: '2026-01-01T00:00:00Z' });
  const metadata = {
    name: 'lock-tfstate-fresh-state',
    namespace: tenant.namespace,
    annotations: { 'app.terraform.io/lock-info': info },
  };
  await cluster.api.create({
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata,
    spec: { holderIdentity: 'dead' },
  });
  const workspace = await tenant.workspace(
    { module: '' },
    { config, annotations: { 'crossplane.io/external-name': 'fresh' } },
  );
  expect(await blocked(workspace, 'StateLocked')).toMatch(/held by gone@pod for init .* remove it in the backend/);
  await cluster.api.delete(`/apis/coordination.k8s.io/v1/namespaces/${tenant.namespace}/leases/${metadata.name}`);
  await workspace.ready();
});

test.concurrent('a backend that has another state is never overwritten', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const annotations = { 'crossplane.io/external-name': 'taken' };
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  await (await tenant.workspace({ module: ledger.resource('theirs') }, { annotations, config })).ready();
  const workspace = await tenant.workspace(
    { module: ledger.resource('ours'), initArgs: ['-force-copy'] },
    { annotations },
  );
  await workspace.ready();
  const before = await tenant.stateSecrets();
  await workspace.patch({ spec: { providerConfigRef: tenant.configRef(config) } });
  expect(await blocked(workspace, 'StateMissing')).toContain('finds another state');
  expect(await tenant.stateSecrets()).toEqual(before);
  await workspace.annotate(requestIn((await workspace.condition('UpToDate'))?.message));
  await blocked(workspace, 'StateConflict');
  await deleted(workspace);
  expect((await stored(cluster, workspace)).state('abandoned')).toContain('"ours"');
});

test.concurrent('encrypted state is kept as it is, and can move into a backend along with a new external name', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const config = await tenant.config();
  const workspace = await tenant.workspace(
    { module: ledger.resource('a') + ENCRYPTION, varmap: { passphrase: 'correct horse battery' } },
    { config },
  );
  await workspace.ready();
  expect((await stored(cluster, workspace)).state()).toMatch(/^(?!.*terraform_data).*"encrypted_data"/s);
  await whilePaused(workspace, async () => {
    rmSync(workspace.directory, { recursive: true });
    await config.patch({ spec: { configuration: tenant.kubernetesBackend() } });
    await workspace.annotate({ 'crossplane.io/external-name': 'default' });
  });
  await workspace.untilEvent('StateMoved');
  await workspace.ready();
  expect(ledger.entries).toEqual(['+a']);
});

test.concurrent('a damaged or missing part is an error, never an empty state; a half-written file is replaced', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const workspace = await tenant.workspace({ module: ledger.resource('a') });
  await workspace.ready();
  const { record, secrets, state } = await stored(cluster, workspace);
  const { metadata, type, data } = secrets.find((secret) => secret.metadata.name.includes(record.states[0].blob.id));
  const putPart = async (part?: string) => {
    await cluster.api.delete(`${STORE_PATH}/${metadata.name}`);
    const { name, namespace, labels, annotations } = metadata;
    if (part)
      await cluster.api.create({
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name, namespace, labels, annotations },
        type,
        data: { part },
      });
  };
  const file = join(workspace.directory, 'terraform.tfstate.d', workspace.name, 'terraform.tfstate');
  await whilePaused(workspace, () => Promise.all([putPart(), writeFileSync(file, state().slice(0, 200))]));
  expect(await workspace.failure()).toContain(`${metadata.name} is missing`);
  await whilePaused(workspace, () => putPart('AAAA'));
  expect(await workspace.failure()).toContain('do not match their checksum');
  await whilePaused(workspace, () => putPart(data.part));
  await workspace.ready();
  expect(readFileSync(file, 'utf8')).toBe(state());
  expect(ledger.entries).toEqual(['+a']);
});

test.concurrent('the provider versions that tofu chose survive the disk', async () => {
  const { tenant } = await setUp(cluster, namespacedScope);
  const module = (version: string) =>
    `output "o" { value = 1 }\nterraform {\n required_providers { random = { version = "${version}" } }\n}`;
  const workspace = await tenant.workspace({ module: module('3.6.3') });
  await workspace.ready();
  await workspace.update({ module: module('>= 3') });
  await loseDisk(workspace);
  await workspace.ready();
  expect(readFileSync(join(workspace.directory, '.terraform.lock.hcl'), 'utf8')).toMatch(/version += "3.6.3"/);
});

// A runner Pod refuses the local backend.
test.concurrent.skipIf(isInPods)('a state that the backend refuses is kept, and nothing is made twice', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  const tooLarge =
    'input = join("", [for a in range(30) : join("", [for b in range(700) : base64sha256("${a} ${b}")])])';
  const workspace = await tenant.workspace({ module: ledger.resource('a', tooLarge) }, { config });
  await eventually(async () =>
    expect(await workspace.failure()).toContain('an earlier apply could not write its state'),
  );
  await loseDisk(workspace);
  await config.patch({
    spec: { configuration: `terraform {\n backend "local" { workspace_dir = "${ledger.directory}" }\n}` },
  });
  await workspace.ready();
  expect(ledger.entries).toEqual(['+a']);
});
