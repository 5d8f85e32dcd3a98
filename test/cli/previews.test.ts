import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { collectionPath, eventually, isInPods, namespacedScope, scopes, useCluster } from '../support/index.ts';
import { ENCRYPTION, Ledger } from '../support/modules.ts';
import { NOT_PUBLIC, policyFor } from '../support/plan-policies.ts';
import { Operator } from './operator.ts';

const cluster = useCluster({ provider: { args: ['--poll=1h'] }, controllerManager: true });
const CANARY = 'canary-5ecret';

async function start(scope = namespacedScope) {
  const tenant = await cluster.tenant(scope);
  const operator = new Operator(cluster, scope, tenant.namespace);
  const diff = (manifests, args = [], options = {}) =>
    operator.run(['diff', '-f', '-', ...args], {
      input: manifests.map((each) => stringify(each)).join('---\n'),
      ...options,
    });
  const previews = async () => {
    const all = await cluster.api.list(collectionPath(scope.apiVersion, 'Workspace'));
    return all.filter(({ spec }) => spec.forProvider.previewOf?.name.startsWith(tenant.namespace));
  };
  return { tenant, operator, diff, previews, ledger: new Ledger(cluster.tempDirectory()) };
}

/** The manifest of a Workspace, as a pull request would change it. */
async function edited(workspace, forProvider = {}, metadata = {}) {
  const { apiVersion, kind, spec } = await workspace.get();
  const { name, namespace } = workspace;
  return {
    apiVersion,
    kind,
    metadata: { name, namespace, ...metadata },
    spec: { ...spec, forProvider: { ...spec.forProvider, ...forProvider } },
  };
}

/** The version of the object, and of each Secret and Lease that has to do with it. */
async function versionsOf(workspace, tenant) {
  const lists = ['/api/v1/secrets', '/apis/coordination.k8s.io/v1/leases'].map((path) => cluster.api.list(path));
  const isIts = ({ metadata }) =>
    !JSON.stringify(metadata).includes('-preview-') &&
    (metadata.namespace === tenant.namespace ||
      metadata.annotations?.['opentofu.upbound.io/workspace']?.endsWith(workspace.name));
  const objects = [await workspace.get(), ...(await Promise.all(lists)).flat().filter(isIts)];
  return objects.map(({ metadata }) => `${metadata.name} ${metadata.resourceVersion}`);
}

async function settled(workspace) {
  await workspace.ready();
  await workspace.annotate({ 'crossplane.io/reconcile-requested-at': 'settle' });
  await workspace.until(({ status }) => status.lastHandledReconcileAt === 'settle');
}

describe.each([
  { scope: scopes[0], state: 'kept' },
  { scope: scopes[1], state: 'encrypted' },
  { scope: scopes[1], state: 'in a backend' },
])('a $scope.name Workspace whose state is $state', ({ scope, state }) => {
  test.concurrent('is planned as a pull request would change it, and stays as it is', async () => {
    const { tenant, diff, previews, ledger } = await start(scope);
    const configuration = { kept: '', encrypted: ENCRYPTION, 'in a backend': tenant.kubernetesBackend() }[state];
    const config = await tenant.config({
      configuration,
      env: [{ name: 'TF_VAR_passphrase', value: 'a passphrase that is long enough' }],
    });
    // The stand-in for the kubelet gives each Pod another work root, where real Pods all have the same.
    const where = ledger.resource('where', `triggers_replace = [${isInPods ? 0 : 'path.cwd'}, terraform.workspace]`);
    const workspace = await tenant.workspace(
      { module: `${where + ledger.resource('old')}output "a" { value = 1 }` },
      { config },
    );
    await settled(workspace);
    const before = await versionsOf(workspace, tenant);

    expect(await diff([await edited(workspace)])).toMatchObject({
      exitCode: 0,
      stdout: expect.stringMatching(/: no changes$/),
    });
    const changed = await diff([
      await edited(workspace, {
        module: `${where + ledger.resource('new', 'input = path.cwd')}output "a" { value = 2 }`,
      }),
    ]);
    expect(changed.exitCode, changed.all).toBe(1);
    expect(changed.stdout).toMatch(
      /Plan: \+1 ~0 -1\n +delete +terraform_data.old\n +create +terraform_data.new\n +output +output.a/,
    );
    expect(changed.stdout).toContain(`/${workspace.uid}"`);
    expect(changed.stdout).toContain('The module mentions cwd');

    expect(await versionsOf(workspace, tenant)).toEqual(before);
    expect([ledger.entries.length, await previews()]).toEqual([2, []]);
  });
});

test.concurrent("several manifests, one of them new, come with the policies' verdicts and without secrets", async () => {
  const { tenant, operator, diff, ledger } = await start();
  const secret = await tenant.secret({ password: CANARY });
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  const moduleWith = (input) => `variable "password" {}
    variable "token" {
      sensitive = true
      default = "constant-${CANARY.slice(0, 6)}"
    }
    resource "random_password" "a" { length = ${input.length + 20} }
    resource "terraform_data" "copy" { input = random_password.a.result }
    output "generated" {
      value = random_password.a.result
      sensitive = true
    }
    ${ledger.resource('login', `input = ["${input}", var.password, var.token]`)}`;
  const workspace = await tenant.workspace(
    { module: moduleWith('one'), requireApproval: 'Destructive', varsFrom: [{ secretRef: tenant.ref(secret) }] },
    { config },
  );
  await settled(workspace);
  const { generated } = await workspace.connectionSecret();
  await policyFor(cluster, tenant, { rules: [{ ...NOT_PUBLIC, onUnknown: 'Allow' }] });
  const manifests = [
    await edited(workspace, { module: moduleWith('three') }),
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' } },
    await edited(
      workspace,
      { module: 'resource "terraform_data" "b" { input = "public" }' },
      { name: tenant.uniqueName('new') },
    ),
  ];

  const json = await diff(manifests, ['-o', 'json']);
  const { workspaces, notes } = JSON.parse(json.stdout);
  expect([json.exitCode, notes]).toEqual([1, [expect.stringContaining('ConfigMap settings')]]);
  expect(workspaces).toMatchObject([
    { name: workspace.name, result: 'Changes', isNew: false, needsApproval: true, plan: { summary: '+1 ~2 -1' } },
    { result: 'Denied', isNew: true, violations: [{ rule: 'private', address: 'terraform_data.b' }] },
  ]);
  const login = workspaces[0].planJson.resource_changes.find(({ name }) => name === 'login');
  expect(login.change).toMatchObject({
    actions: ['update'],
    before: { input: ['one', '***', '***'] },
    after: { input: ['three', '***', '***'] },
  });

  const markdown = await diff(manifests, ['-o', 'markdown', '--fail-on-denial']);
  expect(markdown.exitCode).toBe(2);
  expect(markdown.stdout).toMatch(
    /-new-\d+` \| denied by a policy \| `\+1 ~0 -0` \|\n.*changes, and needs approval.*Deny: terraform_data.b: it must not be public.*````diff\n# create terraform_data.b/s,
  );
  expect(await tenant.stateSecrets()).toHaveLength(2);

  // The plan that then waits has the same JSON.
  await workspace.update({ module: moduleWith('three') });
  await workspace.untilCondition('UpToDate', 'AwaitingApproval');
  const { planJson } = JSON.parse(
    (await operator.run(['plan', workspace.name, '-n', tenant.namespace, '-o', 'json'])).stdout,
  );
  expect(planJson.resource_changes).toEqual(workspaces[0].planJson.resource_changes);
  for (const hidden of [CANARY.slice(0, 6), JSON.stringify(generated).slice(1, -1)])
    expect(operator.screen.join()).not.toContain(hidden);
});

test.concurrent('a directory is read whole, and a Workspace that reads a new one is no error', async () => {
  const { tenant, operator } = await start();
  const network = await tenant.workspace({ module: 'output "id" { value = 1 }' });
  await network.ready();
  const [directory, name] = [cluster.tempDirectory(), tenant.uniqueName('new')];
  const reading = (other) =>
    edited(network, { varsFrom: [{ workspaceRef: { name: other } }] }, { name: `${other}-app` });
  const manifests = [
    await edited(network, { module: 'output "id" { value = 2 }' }),
    await reading(network.name),
    await edited(network, {}, { name }),
    await reading(name),
  ];
  mkdirSync(join(directory, 'prod'));
  for (const [index, each] of manifests.entries())
    writeFileSync(join(directory, 'prod', `${index}.yaml`), `\ufeff${stringify(each).replaceAll('\n', '\r\n')}`);

  const { exitCode, stdout } = await operator.run(['diff', '-f', directory, '-o', 'json']);
  const notes = [expect.stringContaining('It reads the outputs of')];
  expect([exitCode, ...JSON.parse(stdout).workspaces]).toMatchObject([
    1,
    { notes: [] },
    { result: 'Changes', notes },
    { isNew: true },
    { result: 'Waiting', notes },
  ]);
});

test.concurrent('a rename is planned against the state that it would take over', async () => {
  const { tenant, diff, ledger } = await start();
  const workspace = await tenant.workspace({ module: ledger.resource('a') });
  await workspace.ready();
  const annotations = { 'opentofu.upbound.io/moved-from': workspace.name };
  const { exitCode, all } = await diff([
    await edited(workspace, {}, { name: tenant.uniqueName('renamed'), annotations }),
  ]);
  expect([exitCode, all]).toEqual([0, expect.stringContaining(`against the state of ${workspace.name}`)]);
});

test.concurrent('bad input is named, exits with 2, and makes nothing', async () => {
  const { tenant, operator, diff, previews } = await start();
  const workspace = await tenant.workspace({ module: 'resource "terraform_data" "a" {}' });
  await workspace.ready();
  const good = await edited(workspace);
  const file = join(cluster.tempDirectory(), 'broken.yaml');
  writeFileSync(file, 'a: [\n');
  const overriding = await tenant.configMap({
    'main.tf': '',
    'zzz_override.tf': 'terraform {\n backend "local" {}\n}',
  });
  const failures = [
    [() => operator.run(['diff', '-f', file]), 'broken.yaml is not valid YAML'],
    [() => operator.run(['diff']), "required option '-f"],
    [() => diff([good], ['-n']), 'argument missing'],
    [() => diff([{ ...good, apiVersion: 'opentofu.m.upbound.com/v1beta1' }]), 'there is no such kind'],
    [() => diff([]), 'standard input has no objects'],
    [() => diff([good, good]), 'is given twice'],
    [() => diff([good], ['-n', 'default']), `it is in the namespace ${tenant.namespace}`],
    [async () => diff([good, await edited(workspace, { modul: 'a' })]), 'unknown field "spec.forProvider.modul"'],
    [async () => diff([await edited(workspace, { source: 'Git' })]), 'spec.forProvider.source: Unsupported value'],
    [async () => diff([await edited(workspace, { module: 'resource {' })]), 'cannot be planned'],
    [
      async () => diff([await edited(workspace, {}, { annotations: { 'crossplane.io/external-name': 'other' } })]),
      'this spec finds no state',
    ],
    [
      async () => diff([await edited(workspace, { source: 'ConfigMap', module: overriding.name })]),
      'an override file with a backend',
    ],
    [() => diff([good], ['--config', 'absent']), `ProviderConfig ${tenant.namespace}/absent not found`],
  ];
  for (const [run, message] of failures)
    expect(await run()).toMatchObject({ exitCode: 2, all: expect.stringContaining(message) });
  expect(await previews()).toEqual([]);
});

test.concurrent('a preview goes when its command is stopped, and expires when that is killed', async () => {
  const { tenant, diff, previews, ledger } = await start();
  const workspace = await tenant.workspace({ module: ledger.resource('a') });
  await workspace.ready();
  const interrupt = async (signal, timeout) => {
    const children = [];
    const onStart = (child) => children.push(child);
    const running = diff([await edited(workspace, { module: ledger.slowPlan('never') })], ['--timeout', timeout], {
      onStart,
    });
    await eventually(async () => expect(await previews()).toHaveLength(1));
    children[0].kill(signal);
    await running;
  };
  await interrupt('SIGTERM', '1h');
  expect(await previews()).toEqual([]);

  // This API server lets only those who may delete an object change its owner.
  await interrupt('SIGKILL', '5s');
  await eventually(async () => expect(JSON.stringify(await previews())).toContain('this preview has expired'));
  const rbac = (...args) => cluster.kubectl(['create', ...args, '-n', tenant.namespace]);
  await rbac('role', 'delete', '--verb=delete', '--resource=workspaces.opentofu.m.upbound.io');
  await rbac('rolebinding', 'delete', '--role=delete', '--group=system:authenticated');
  await diff([await edited(workspace)]);
  expect(await previews()).toEqual([]);

  await interrupt('SIGKILL', '5s');
  await eventually(async () => expect(await previews()).toEqual([]));
  await eventually(async () =>
    expect(JSON.stringify(await cluster.api.list(`/api/v1/namespaces/${tenant.namespace}/secrets`))).not.toContain(
      '-preview-',
    ),
  );
});

// Alone, since it takes every slot that previews have.
test('previews that hang hold up no real run, and a preview can never become one', async () => {
  const { tenant, ledger } = await start();
  const workspace = await tenant.workspace({ module: ledger.resource('a') });
  await workspace.ready();
  const forProvider = { module: ledger.slowPlan('hang'), previewOf: { name: workspace.name } };
  await expect(tenant.workspace(forProvider)).rejects.toThrow('previewOf needs managementPolicies: [Observe]');
  const annotations = {
    'opentofu.upbound.io/moved-from': workspace.name,
    'opentofu.upbound.io/forget': '1:terraform_data.a',
  };
  const hanging = [];
  for (let count = 0; count < 5; count++)
    hanging.push(await tenant.workspace(forProvider, { spec: { managementPolicies: ['Observe'] }, annotations }));
  await ledger.untilStarted('hang');

  await workspace.update({ module: ledger.resource('a') + ledger.resource('b') });
  await workspace.ready();
  const [preview] = hanging;
  await expect(preview.update({ previewOf: null })).rejects.toThrow('previewOf cannot be added, changed or removed');
  await expect(workspace.patch({ spec: { managementPolicies: ['Observe'], forProvider } })).rejects.toThrow(
    'previewOf cannot',
  );

  ledger.release('hang');
  await preview.untilCondition('UpToDate', 'PlanOnly');
  const { metadata, status } = await preview.get();
  expect([
    metadata.finalizers,
    status.atProvider.outputs,
    await preview.connectionSecret(),
    await tenant.usages(),
  ]).toMatchObject([undefined, undefined, undefined, { length: 1 }]);
  if (isInPods)
    expect(
      [status.atProvider.runner, (await workspace.get()).status.atProvider.runner].map((name) =>
        name.startsWith('preview-'),
      ),
    ).toEqual([true, false]);
  expect(ledger.entries).toEqual(['+a', '+b']);
});
