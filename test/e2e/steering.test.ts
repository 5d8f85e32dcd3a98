import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { clusterScope, eventually, isAlive, namespacedScope, scopes, useCluster } from '../support/index.ts';
import { ENCRYPTION, echo, vars } from '../support/modules.ts';
import { requestIn } from '../support/records.ts';
import { A, held, history, recheck, setUp } from '../support/steps.ts';

const cluster = useCluster({ provider: { args: ['--poll=1h'] } });
const scope = clusterScope;

describe.each(scopes)('$name scope', (scope) => {
  test.concurrent('Workspaces apply in order with typed variables, follow changes, and are destroyed in reverse', async () => {
    const { tenant, ledger } = await setUp(cluster, scope);
    const upstreamName = tenant.uniqueName('network');
    const map = await tenant.configMap({ sizes: '[1, 2]', weak: 'from map', undeclared: '' });
    const downstream = await tenant.workspace({
      module: `${ledger.resource('app')}${echo('ids', 'weak')}variable "sizes" { type = list(number) }\nvariable "token" {}
        output "seen" { value = [var.sizes, length(var.token.value)] }`,
      vars: vars({ weak: 'from vars' }),
      varsFrom: [
        { configMapRef: tenant.ref(map) },
        { workspaceRef: { name: upstreamName }, keys: [{ key: 'subnets', as: 'ids' }, { key: 'token' }] },
      ],
    });
    expect((await held(downstream, 'WaitingForDependency')).message).toContain(`${upstreamName}, which does not exist`);
    expect(downstream.calls()).toEqual([]);
    const module = (token: string) => `${ledger.resource('network')}output "subnets" { value = [1, { a = "$\${b}" }] }
      output "token" {\n value = { value = "${token}" }\n sensitive = true\n}`;
    const upstream = await tenant.workspace(
      { module: module('canary') },
      { name: upstreamName, connectionSecret: false },
    );
    await downstream.ready();
    expect(await downstream.outputs()).toEqual({ ids: [1, { a: '${b}' }], weak: 'from vars', seen: [[1, 2], 6] });
    await upstream.update({ module: module('canary-2') });
    await downstream.until(({ status }) => status?.atProvider?.outputs?.seen[1] === 8);
    expect(JSON.stringify(downstream.calls())).not.toContain('canary');

    await map.patch({ data: { sizes: null } });
    await upstream.delete();
    expect((await held(upstream, 'WaitingForDependency')).message).toContain(downstream.name);
    await downstream.delete();
    await upstream.gone();
    expect(ledger.entries).toEqual(['+network', '+app', '-app', '-network']);
  });
});

test.concurrent('a plan waits for its approval, which fits no other plan and works once', async () => {
  const { tenant, ledger } = await setUp(cluster, scope);
  const secret = await tenant.secret({ password: 'canary-one' });
  const module = `variable "password" { sensitive = true }\n${ledger.resource('db', 'triggers_replace = var.password')}`;
  const workspace = await tenant.workspace({
    module,
    requireApproval: 'Destructive',
    varsFrom: [{ secretRef: tenant.ref(secret) }],
  });
  await workspace.ready();
  await secret.patch({ stringData: { password: 'canary-two' } });
  const first = await held(workspace, 'AwaitingApproval');
  expect(first.plan).toMatchObject({
    add: 1,
    change: 0,
    destroy: 1,
    resources: [{ address: 'terraform_data.db', action: 'replace' }],
  });
  expect((await workspace.condition('Ready'))?.status).toBe('True');
  const { stdout } = await cluster.kubectl([
    'get',
    `workspaces.${scope.group}`,
    workspace.name,
    '-n',
    tenant.namespace,
  ]);
  expect(stdout).toMatch(/UP-TO-DATE +PLAN.*\n.*AwaitingApproval +\+1 ~0 -1/);
  expect((await history(cluster, workspace))[0]).toMatchObject({
    planId: first.plan.id,
    plan: expect.stringContaining('terraform_data.db must be replaced'),
  });

  await workspace.update({ module: `# only a comment\n${module}` });
  rmSync(workspace.directory, { recursive: true, force: true, maxRetries: 5 });
  await eventually(async () => expect((await recheck(workspace)).plan?.id).toBe(first.plan.id));
  await secret.patch({ stringData: { password: 'canary-three' } });
  await workspace.annotate(requestIn(first.message));
  await recheck(workspace);
  const second = await held(workspace, 'AwaitingApproval');
  expect(second.message).toContain(`The approval ${first.plan.id} is for another plan`);
  expect(ledger.entries).toEqual(['+db']);

  await workspace.annotate(requestIn(second.message));
  await workspace.untilCondition('UpToDate', 'NoChanges');
  const { plan, lastApply } = await recheck(workspace);
  expect([plan, lastApply]).toEqual([
    undefined,
    expect.objectContaining({ planId: second.plan.id, result: 'Succeeded', generation: 2, destroy: 1 }),
  ]);
  const runs = await history(cluster, workspace);
  expect(runs.at(-1)).toMatchObject({
    result: 'Succeeded',
    log: expect.stringContaining('Apply complete'),
    plan: expect.stringContaining('must be replaced'),
  });
  expect(runs[0].sequence).toBe(1);
  const published = [
    (await workspace.get()).status,
    await workspace.events(),
    workspace.logLines(),
    workspace.calls(),
    runs,
  ];
  expect(JSON.stringify(published)).not.toContain('canary');

  await workspace.delete();
  const destroy = await held(workspace, 'AwaitingApproval');
  expect(destroy.message).toContain(`The approval ${second.plan.id} has been used`);
  await workspace.annotate(requestIn(destroy.message));
  await workspace.gone();
  expect(ledger.entries).toEqual(['+db', '-db', '+db', '-db']);
  expect(await history(cluster, workspace)).toEqual([]);
});

test.concurrent('driftPolicy Report keeps an outside change until someone approves reverting it', async () => {
  const { tenant, ledger } = await setUp(cluster, scope);
  const file = join(ledger.directory, 'file');
  const module = `${echo('v')}resource "local_file" "f" {\n filename = "${file}"\n content = "declared"\n}`;
  const workspace = await tenant.workspace({ module, vars: vars({ v: '1' }), driftPolicy: 'Report' });
  await workspace.ready();
  await workspace.update({ vars: vars({ v: '2' }) });
  await workspace.untilCondition('UpToDate', 'NoChanges');
  await recheck(workspace);
  writeFileSync(file, 'emergency fix');
  await recheck(workspace);
  await held(workspace, 'Drifted');
  expect((await workspace.untilEvent('DriftDetected')).message).toContain('local_file.f');
  await workspace.update({ vars: vars({ v: '3' }) });
  const { message } = await held(workspace, 'AwaitingApproval');
  expect(message).toContain('would also revert outside changes to local_file.f');
  expect(readFileSync(file, 'utf8')).toBe('emergency fix');
  await workspace.annotate(requestIn(message));
  await workspace.untilCondition('UpToDate', 'NoChanges');
  expect([readFileSync(file, 'utf8'), await workspace.outputs()]).toEqual(['declared', { v: '3' }]);
});

test.concurrent('replace and forget act once, and not if they were there from the start', async () => {
  const { tenant, ledger } = await setUp(cluster, scope);
  const module = ledger.resource('a') + ledger.resource('b', 'for_each = toset(["x,y"])');
  const workspace = await tenant.workspace({ module }, { annotations: { [`${A}replace`]: 'old:terraform_data.a' } });
  await workspace.ready();
  await recheck(workspace);
  await workspace.annotate({ [`${A}replace`]: '2026-01-01T10:00:00Z:terraform_data.b["x,y"]' });
  await workspace.untilEvent('UpdatedExternalResource');
  await workspace.annotate({ [`${A}replace`]: 'typo:terraform_data.a,terraform_data.c' });
  await recheck(workspace);
  expect((await workspace.condition('UpToDate'))?.message).toContain(
    'replace was ignored: the state has no terraform_data.c',
  );
  expect(ledger.entries.slice(2)).toEqual(['-b', '+b']);

  await workspace.annotate({ [`${A}forget`]: 'one:terraform_data.a' });
  await eventually(() => expect(ledger.entries.slice(4)).toEqual(['+a']));
  await recheck(workspace);
  await workspace.patch({
    metadata: { annotations: { [`${A}forget`]: 'two:terraform_data.b' } },
    spec: { forProvider: { applyWindows: [{ schedule: '0 0 29 2 *', duration: '1s' }] } },
  });
  await held(workspace, 'OutsideWindow');
  await workspace.delete();
  expect((await held(workspace, 'OutsideWindow')).plan.resources).toEqual([
    { address: 'terraform_data.a', action: 'delete' },
  ]);
  await workspace.annotate({ [`${A}forget`]: 'three:terraform_data.a' });
  await workspace.gone();
  expect(ledger.entries).toHaveLength(5);
});

test.concurrent('a long apply shows its progress and log, and can be cancelled', async () => {
  const { tenant, ledger } = await setUp(cluster, scope);
  const workspace = await tenant.workspace({
    module: ledger.resource('quick') + ledger.slowResource('slow', 'depends_on = [terraform_data.quick]'),
  });
  const { status } = await workspace.until((object) => object.status?.atProvider?.progress?.done === 1);
  expect(status?.atProvider).toMatchObject({
    progress: { phase: 'Applying', total: 2, current: 'terraform_data.slow' },
    plan: { summary: '+2 ~0 -0' },
  });
  expect((await workspace.untilEvent('ApplyStarted')).message).toContain(
    '+2 ~0 -0: terraform_data.quick, terraform_data.slow',
  );
  await eventually(async () =>
    expect(await history(cluster, workspace)).toMatchObject([
      { result: 'Running', log: expect.stringContaining('waiting for slow') },
    ]),
  );
  await workspace.annotate({ [`${A}cancel`]: 'stop' });
  const { message } = await workspace.untilCondition('UpToDate', 'Interrupted');
  expect(isAlive(workspace.calls('apply')[0].pid)).toBe(false);
  const { progress, lastApply } = (await workspace.get()).status?.atProvider ?? {};
  expect([progress, lastApply.result]).toEqual([undefined, 'Interrupted']);
  ledger.release('slow');
  await workspace.annotate(requestIn(message));
  await workspace.ready();
  expect(ledger.entries).toEqual(['+quick', '+slow']);
});

test.concurrent('a cycle is named, and does not block deletion', async () => {
  const { tenant, ledger } = await setUp(cluster, clusterScope);
  const one = await tenant.workspace({ module: ledger.resource('one') });
  const two = await tenant.workspace({ module: ledger.resource('two'), dependsOn: [{ name: one.name }] });
  await two.ready();
  await one.update({ dependsOn: [{ name: two.name }] });
  expect(await one.failure()).toContain(`form a cycle: ${one.name} -> ${two.name} -> ${one.name}`);
  await one.delete();
  await one.gone();
});

test.concurrent('an apply waits for its window and starts at the opening; a bad schedule is named', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const workspace = await tenant.workspace({
    module: ledger.resource('a'),
    applyWindows: [{ schedule: '0 25 * * *', duration: '1h' }],
  });
  expect(await workspace.failure()).toContain('applyWindows[0] ("0 25 * * *" in UTC)');
  const opening = new Date(Math.ceil(Date.now() / 1000) * 1000 + 8000);
  const schedule = `${opening.getUTCSeconds()} ${opening.getUTCMinutes()} ${opening.getUTCHours()} * * *`;
  await workspace.update({ applyWindows: [{ schedule, duration: '1h' }] });
  const { status } = await workspace.until((object) => object.status?.atProvider?.lastApply);
  expect(Date.parse(status?.atProvider?.lastApply.startedAt)).toBeGreaterThanOrEqual(opening.getTime());
});

test.concurrent('the history keeps five runs', async () => {
  const { tenant } = await setUp(cluster, namespacedScope);
  const module =
    'output "o" {\n value = terraform_data.a.id\n precondition {\n condition = terraform_data.a.id == ""\n error_message = "no"\n }\n}\nresource "terraform_data" "a" {}';
  const workspace = await tenant.workspace({ module, requireApproval: 'Always' });
  const first = await held(workspace, 'AwaitingApproval');
  await workspace.annotate(requestIn(first.message));
  await workspace.until(({ status }) => status?.atProvider?.lastApply?.result === 'Failed');
  for (const n of [1, 2, 3, 4, 5]) {
    await workspace.update({ module: `locals { a = var.missing${n} }` });
    await workspace.failure();
  }
  await recheck(workspace);
  expect(workspace.calls('apply')).toHaveLength(1);
  const errors = (await history(cluster, workspace)).map(
    ({ operation, error }) => `${operation} ${error.match(/missing\d/)}`,
  );
  expect(errors).toEqual([1, 2, 3, 4, 5].map((n) => `plan missing${n}`));
});

test.concurrent('an approval does not cover another value for something that is known only after apply', async () => {
  const { tenant } = await setUp(cluster, namespacedScope);
  const module =
    'variable "v" {}\nresource "terraform_data" "a" {}\noutput "o" { value = "${terraform_data.a.id}-${var.v}" }';
  const workspace = await tenant.workspace({ module, vars: vars({ v: 'reviewed' }), requireApproval: 'Always' });
  const { plan } = await held(workspace, 'AwaitingApproval');
  await workspace.update({ vars: vars({ v: 'swapped' }) });
  expect((await held(workspace, 'AwaitingApproval')).plan.id).not.toBe(plan.id);
});

test.concurrent('a mistyped forget does not let the resource be deleted', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const workspace = await tenant.workspace({ module: ledger.resource('db') });
  await workspace.ready();
  await workspace.patch({
    metadata: { annotations: { [`${A}forget`]: '1:terraform_data.bd' } },
    spec: { forProvider: { module: '' } },
  });
  expect((await held(workspace, 'AwaitingApproval')).message).toContain('the state has no terraform_data.bd');
  await workspace.annotate({ [`${A}forget`]: '2:terraform_data.db' });
  await workspace.untilCondition('UpToDate', 'NoChanges');
  expect(workspace.calls('apply')).toHaveLength(1);
});

test.concurrent('reported drift that no refresh shows still holds new inputs', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const file = join(ledger.directory, 'outside');
  writeFileSync(file, 'one');
  const module = `${echo('v')}resource "terraform_data" "a" { input = file("${file}") }`;
  const workspace = await tenant.workspace({ module, vars: vars({ v: '1' }), driftPolicy: 'Report' });
  await workspace.ready();
  await recheck(workspace);
  writeFileSync(file, 'two');
  await recheck(workspace);
  await held(workspace, 'Drifted');
  await workspace.update({ vars: vars({ v: '2' }) });
  expect((await held(workspace, 'AwaitingApproval')).message).toContain('revert outside changes to terraform_data.a');
});

test.concurrent('an encrypted plan has a stable ID too', async () => {
  const { tenant } = await setUp(cluster, namespacedScope);
  const module = `${ENCRYPTION}variable "v" { sensitive = true }\nresource "terraform_data" "a" { input = var.v }`;
  const workspace = await tenant.workspace({
    module,
    varmap: { passphrase: 'correct horse battery', v: 1 },
    requireApproval: 'Always',
  });
  const { plan } = await held(workspace, 'AwaitingApproval');
  expect((await recheck(workspace)).plan.id).toBe(plan.id);
  await workspace.update({ varmap: { v: 2 } });
  expect((await held(workspace, 'AwaitingApproval')).plan.id).not.toBe(plan.id);
});

test.concurrent('an observer shows its plan, imports included', async () => {
  const { tenant } = await setUp(cluster, clusterScope);
  const module = 'import {\n to = terraform_data.a\n id = "canary-id"\n}\nresource "terraform_data" "a" {}';
  const workspace = await tenant.workspace({ module }, { spec: { managementPolicies: ['Observe'] } });
  await workspace.failure();
  const { status } = await workspace.get();
  expect(status?.atProvider?.plan).toMatchObject({
    import: 1,
    resources: [{ address: 'terraform_data.a', action: 'import' }],
  });
  expect(JSON.stringify(status)).not.toContain('canary');
  expect((await history(cluster, workspace))[0].plan).toContain('will be imported');
  expect(workspace.calls('apply')).toEqual([]);
});

test.concurrent('the example policy lets only approvers approve', async () => {
  const { tenant } = await setUp(cluster, namespacedScope);
  await cluster.kubectl(['apply', '-f', 'examples/approval-policy.yaml']);
  await cluster.kubectl([
    'create',
    'role',
    'editor',
    '-n',
    tenant.namespace,
    '--verb=get,patch',
    '--resource=workspaces.opentofu.m.upbound.io',
  ]);
  await cluster.kubectl([
    'create',
    'rolebinding',
    'editor',
    '-n',
    tenant.namespace,
    '--role=editor',
    '--user=dev',
    '--user=lead',
  ]);
  await cluster.kubectl([
    'create',
    'rolebinding',
    'approver',
    '-n',
    tenant.namespace,
    '--clusterrole=tofu-approver',
    '--user=lead',
  ]);
  const workspace = await tenant.workspace({ module: 'output "o" { value = 1 }', requireApproval: 'Always' });
  const { plan } = await held(workspace, 'AwaitingApproval');
  const as = (user: string, verb: string, ...args: string[]) =>
    cluster.kubectl(
      [verb, 'workspaces.opentofu.m.upbound.io', workspace.name, '-n', tenant.namespace, `--as=${user}`, ...args],
      { reject: false },
    );
  await eventually(async () =>
    expect((await as('dev', 'annotate', `${A}approve=x`, '--dry-run=server')).stderr).toContain('may approve'),
  );
  expect(
    (await as('dev', 'patch', '--type=merge', '-p', '{"spec":{"forProvider":{"requireApproval":"Never"}}}')).stderr,
  ).toContain('may approve');
  expect((await as('dev', 'annotate', 'note=fine')).exitCode).toBe(0);
  expect((await as('lead', 'annotate', `${A}approve=${plan.id}`)).exitCode).toBe(0);
  await workspace.ready();

  const versions = [
    {
      name: 'v1',
      served: true,
      storage: true,
      schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
    },
  ];
  const spec = {
    group: 'platform.example.org',
    scope: 'Namespaced',
    names: { kind: 'TofuWorkspace', plural: 'tofuworkspaces' },
    versions,
  };
  await cluster.api.create({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'tofuworkspaces.platform.example.org' },
    spec,
  });
  const composite = {
    apiVersion: 'platform.example.org/v1',
    kind: 'TofuWorkspace',
    metadata: { name: 'db', namespace: tenant.namespace },
    spec: { requireApproval: 'Always' },
  };
  await eventually(() => cluster.api.create(composite));
  const rules = [{ apiGroups: [spec.group], resources: ['tofuworkspaces'], verbs: ['get', 'patch'] }];
  await cluster.api.patch(`/apis/rbac.authorization.k8s.io/v1/namespaces/${tenant.namespace}/roles/editor`, { rules });
  const turnOff = [
    'patch',
    'tofuworkspace',
    'db',
    '-n',
    tenant.namespace,
    '--type=merge',
    '-p',
    '{"spec":{"requireApproval":"Never"}}',
    '--dry-run=server',
  ];
  await eventually(async () =>
    expect((await cluster.kubectl([...turnOff, '--as=dev'], { reject: false })).stderr).toContain('may approve'),
  );
  await cluster.kubectl([...turnOff, '--as=lead']);
  await cluster.kubectl(['delete', '-f', 'examples/approval-policy.yaml']);
});
