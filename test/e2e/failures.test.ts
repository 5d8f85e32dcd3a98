import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { reservePorts } from '../../src/dev/cluster/ports.ts';
import { Operator } from '../cli/operator.ts';
import { type PostgresServer, startPostgres } from '../servers/postgres.ts';
import { eventually, namespacedScope, useCluster } from '../support/index.ts';
import { echo, vars } from '../support/modules.ts';
import { A, blocked, failing, held, history, recheck, settled, setUp } from '../support/steps.ts';

// A failure stays visible until it is over, and the status says what really happens.

const { first: port, release } = await reservePorts();
release();
const cluster = useCluster({
  controllerManager: true,
  provider: { args: ['--poll=1h', `--metrics-bind-address=127.0.0.1:${port}`] },
});
const start = () => setUp(cluster, namespacedScope);
const plugin = (workspace, verb: string, ...args: string[]) =>
  new Operator(cluster, namespacedScope, '').run([verb, workspace.name, ...args, '-n', workspace.namespace]);
const reasons = async (workspace) => (await workspace.events()).map(({ reason }) => reason);

async function gauge(name: string): Promise<number> {
  const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  return Number(text.match(new RegExp(`^${name}\\{gvk="opentofu\\.m\\.[^}]*\\} (\\d+)`, 'm'))?.[1]);
}

/** A provisioner that fails for as long as the file `broken` exists. */
function breakable(ledger, when = 'create') {
  const file = join(ledger.directory, 'broken');
  const hcl = `provisioner "local-exec" {\n when = ${when}\n command = "test ! -e ${file} || { echo out of stock; exit 1; }"\n}`;
  return { hcl, break: () => writeFileSync(file, ''), mend: () => rmSync(file) };
}

test.concurrent('a half-applied change stays an error under the next approval, and under another error', async () => {
  const { tenant, ledger } = await start();
  const creation = breakable(ledger);
  const module = echo('v') + ledger.resource('db', `triggers_replace = var.v\n${creation.hcl}`);
  const workspace = await tenant.workspace({ module, vars: vars({ v: '1' }), requireApproval: 'Destructive' });
  await workspace.ready();
  creation.break();
  await workspace.update({ vars: vars({ v: '2' }) });
  const { plan } = await held(workspace, 'AwaitingApproval');
  await workspace.annotate({ [`${A}approve`]: plan.id });
  await workspace.until(({ status }) => ![undefined, plan.id].includes(status.atProvider.hold?.planId));
  await recheck(workspace);
  const after = await failing(workspace, 'AwaitingApproval');
  expect(after).toMatchObject({
    error: expect.stringMatching(/^update failed: cannot apply tofu configuration: .*out of stock/),
    message: expect.stringContaining(`The approval ${plan.id} has been used`),
    lastApply: { result: 'Failed', message: expect.stringContaining('out of stock') },
    failedAttempts: 1,
  });
  expect(await gauge('opentofu_workspaces_apply_failed')).toBeGreaterThan(0);
  expect((await plugin(workspace, 'status')).stdout).toMatch(
    /The last apply failed.*out of stock.*kubectl tofu approve/s,
  );

  await workspace.update({ module: 'typo {' });
  expect((await failing(workspace, 'ReconcileError')).error).toMatch(
    /Unclosed.*Before that, update failed: .*out of stock/,
  );
  creation.mend();
  await workspace.update({ module });
  await workspace.annotate({ [`${A}approve`]: (await failing(workspace, 'AwaitingApproval')).plan.id });
  expect((await settled(workspace)).failedAttempts).toBeUndefined();
});

test.concurrent('an approval whose apply fails without changing the state does not fit the same plan again', async () => {
  const { tenant, ledger } = await start();
  const destruction = breakable(ledger, 'destroy');
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  const workspace = await tenant.workspace(
    { module: ledger.resource('a', destruction.hcl), requireApproval: 'Destructive' },
    { config },
  );
  await workspace.ready();
  destruction.break();
  await workspace.delete();
  // The first failure may write the state, as tofu tidies it. The second does not.
  let { plan } = await held(workspace, 'AwaitingApproval');
  for (const applies of [2, 3]) {
    const { id } = plan;
    await workspace.annotate({ [`${A}approve`]: id });
    ({ plan } = (
      await workspace.until(({ status }) => ![undefined, id].includes(status.atProvider.hold?.planId))
    ).status.atProvider);
    await recheck(workspace);
    expect(workspace.calls('apply')).toHaveLength(applies);
  }
});

test.concurrent('failed applies back off whatever wakes the Workspace, are capped, and keep the first failure', async () => {
  const { tenant, ledger } = await start();
  const creation = breakable(ledger);
  creation.break();
  const workspace = await tenant.workspace({ module: ledger.resource('a', creation.hcl), maxApplyAttempts: 7 });
  const { status } = await workspace.until(
    (object) => object.status?.atProvider?.hold?.until && object.status.atProvider.failedAttempts,
  );
  const { hold, lastApply, failedAttempts } = status.atProvider;
  expect(Date.parse(hold.until) - Date.parse(lastApply.finishedAt)).toBeGreaterThanOrEqual(
    5000 * 2 ** (failedAttempts - 1) - 2000,
  );
  await workspace.patch({ metadata: { labels: { nudge: '1' } } });
  const next = await workspace.until((object) => object.status.atProvider.failedAttempts > failedAttempts);
  expect(next.status.atProvider.lastApply.startedAt >= hold.until).toBe(true);

  await workspace.annotate({ 'crossplane.io/poll-interval': '1s' });
  expect((await failing(workspace, 'RetriesExhausted')).error).toContain('out of stock');
  await workspace.morePlans(2);
  expect(workspace.calls('apply')).toHaveLength(7);
  expect((await history(cluster, workspace)).map(({ sequence, result }) => `${sequence} ${result}`)).toEqual([
    '0 Pending',
    '1 Failed',
    '2 Failed',
  ]);
  creation.mend();
  await recheck(workspace);
  await settled(workspace);
});

test.concurrent('a failed destroy in a namespace that is being deleted can still be read', async () => {
  const { tenant, ledger } = await start();
  const destruction = breakable(ledger, 'destroy');
  const config = await tenant.config({}, { kind: 'ClusterProviderConfig' });
  const workspace = await tenant.workspace(
    { module: ledger.resource('a', destruction.hcl), requireApproval: 'Destructive' },
    { config },
  );
  await workspace.ready();
  destruction.break();
  await cluster.api.delete(`/api/v1/namespaces/${tenant.namespace}`);
  await held(workspace, 'AwaitingApproval');
  await eventually(async () => expect(await history(cluster, workspace)).toEqual([]));
  const { plan } = await recheck(workspace);
  await workspace.annotate({ [`${A}approve`]: plan.id });
  await workspace.until(({ status }) => ![undefined, plan.id].includes(status.atProvider.hold?.planId));
  expect((await failing(workspace, 'AwaitingApproval')).error).toMatch(/^delete failed: .*out of stock/);
  expect((await plugin(workspace, 'plan')).stdout).toContain('terraform_data.a will be destroyed');
  expect((await plugin(workspace, 'logs')).stdout).toContain('out of stock');
  expect((await workspace.untilEvent('CannotDeleteExternalResource')).message).toContain('out of stock');

  destruction.mend();
  expect((await plugin(workspace, 'approve', '--yes')).exitCode).toBe(0);
  const secrets = await cluster.api.list(`/api/v1/secrets?labelSelector=${A}history`);
  expect(secrets.filter(({ metadata }) => metadata.annotations[`${A}workspace`].endsWith(workspace.name))).toEqual([]);
});

test.concurrent('a failing check is shown before an approval and long after the apply, and stops nothing', async () => {
  const { tenant, ledger } = await start();
  const file = join(ledger.directory, 'health');
  const check = `check "health" {\n assert {\n condition = local.health == "up"\n error_message = "it is \${local.health}"\n }\n}\nlocals { health = file("${file}") }`;
  writeFileSync(file, 'starting');
  const workspace = await tenant.workspace({
    module: ledger.resource('a') + check,
    requireApproval: 'Always',
    varmap: { spare: 1 },
  });
  const { plan, failedChecks } = await held(workspace, 'AwaitingApproval');
  expect(failedChecks).toEqual([{ address: 'check.health', message: 'it is starting' }]);
  expect((await workspace.untilEvent('CheckFailed')).message).toBe('check.health: it is starting');
  expect((await plugin(workspace, 'plan')).stdout).toMatch(
    /Warning: Value for undeclared variable.*check.health fails:\s+it is starting/s,
  );
  writeFileSync(file, 'up');
  await workspace.annotate({ [`${A}approve`]: plan.id });
  expect((await settled(workspace)).failedChecks).toBeUndefined();

  writeFileSync(file, 'down');
  expect((await recheck(workspace)).failedChecks).toEqual([{ address: 'check.health', message: 'it is down' }]);
  await settled(workspace);
  expect((await plugin(workspace, 'plan')).stdout).toMatch(/No changes.*it is down/s);
  expect(await gauge('opentofu_workspaces_failed_checks')).toBe(1);
});

test.concurrent('under driftPolicy Report, going back after a change that failed halfway is applied', async () => {
  const { tenant, ledger } = await start();
  const failure =
    'resource "terraform_data" "z" {\n depends_on = [terraform_data.b]\n provisioner "local-exec" { command = "exit 1" }\n}';
  const workspace = await tenant.workspace({ module: ledger.resource('a'), driftPolicy: 'Report' });
  await workspace.ready();
  await recheck(workspace);
  await workspace.update({ module: ledger.resource('a') + ledger.resource('b') + failure });
  await workspace.failure();
  await workspace.update({ module: ledger.resource('a') });
  await settled(workspace);
  expect(await reasons(workspace)).not.toContain('DriftDetected');
});

test.concurrent.for(['Report', 'Correct'])(
  'a provider that turns null into empty is no drift under %s',
  async (driftPolicy) => {
    const { tenant } = await start();
    const module = (
      labels: string,
    ) => `provider "kubernetes" { config_path = ${JSON.stringify(cluster.providerKubeconfig)} }
    resource "kubernetes_config_map_v1" "m" {\n metadata {\n name = "m"\n namespace = "${tenant.namespace}"\n ${labels}\n }\n data = { a = "b" }\n}`;
    const workspace = await tenant.workspace({ module: module(''), driftPolicy });
    await workspace.ready();
    await recheck(workspace);
    await workspace.update({ module: module('labels = { first = "label" }') });
    await settled(workspace);
    expect(await reasons(workspace)).not.toContain('DriftDetected');
  },
);

describe('with PostgreSQL', () => {
  let postgres: PostgresServer;
  beforeAll(async () => {
    postgres = await startPostgres(cluster.sandbox);
  });

  test.concurrent('a lock whose holder the backend does not name is reported once', async () => {
    const { tenant, ledger } = await start();
    const config = await tenant.config({
      configuration: `terraform {\n backend "pg" { conn_str = "${postgres.connectionString}" }\n}`,
    });
    const workspace = await tenant.workspace({ module: ledger.resource('a') }, { config });
    await workspace.ready();
    const session = await postgres.hold(
      `select pg_advisory_lock(id) from terraform_remote_state.states where name = '${workspace.name}'`,
    );
    await workspace.update({ module: ledger.resource('a') + ledger.resource('b') });
    expect(await blocked(workspace, 'StateLocked')).toContain('the holder is unknown');
    const { metadata } = await workspace.get();
    const applies = workspace.calls('apply').length;
    await eventually(() => expect(workspace.calls('apply').length).toBeGreaterThan(applies + 1));
    expect((await workspace.get()).metadata.resourceVersion).toBe(metadata.resourceVersion);
    expect((await history(cluster, workspace)).map(({ result }) => result)).toEqual(['Succeeded', 'Failed']);
    await session.release();
    await recheck(workspace);
    await settled(workspace);
  });

  test.concurrent('the error of a deletion has the address of its resource', async () => {
    const { tenant } = await start();
    const { host, port, user, password } = postgres;
    const provider = `provider "postgresql" {\n host = "${host}"\n port = ${port}\n username = "${user}"\n password = "${password}"\n sslmode = "disable"\n}\n`;
    const workspace = await tenant.workspace({
      module: `${provider}resource "postgresql_role" "reporting" {\n name = "reporting"\n skip_reassign_owned = true\n}`,
    });
    await workspace.ready();
    await postgres.sql('create table report (); alter table report owner to reporting');
    await workspace.update({ module: provider });
    expect(await workspace.failure()).toMatch(/could not delete role .* \(postgresql_role\.reporting\)/);
  });
});

test.concurrent('a first plan that takes long says what it is doing, and until when', async () => {
  const { tenant, ledger } = await start();
  const workspace = await tenant.workspace({ module: ledger.slowPlan('plan') + ledger.resource('a') });
  const { status } = await workspace.until((object) => /^planning/.test(object.status?.conditions?.[0].message));
  expect(status.conditions).toMatchObject([{ type: 'UpToDate', status: 'Unknown', reason: 'Planning' }]);
  expect(status.conditions[0].message).toContain(`times out at ${status.atProvider.hold.until}`);
  await workspace.untilEvent('Planning');
  ledger.release('plan');
  expect((await settled(workspace)).hold).toBeUndefined();
});

test.concurrent('a run that only imports, moves and forgets is counted', async () => {
  const { tenant } = await start();
  const resources = (...names: string[]) => names.map((name) => `resource "terraform_data" "${name}" {}\n`).join('');
  const workspace = await tenant.workspace({ module: resources('old', 'spared') });
  await workspace.ready();
  const blocks = `moved {\n from = terraform_data.old\n to = terraform_data.new\n}
    removed {\n from = terraform_data.spared\n lifecycle { destroy = false }\n}
    import {\n to = terraform_data.found\n id = "found"\n}`;
  await workspace.update({ module: resources('new', 'found') + blocks });
  expect((await settled(workspace)).lastApply).toMatchObject({ add: 0, destroy: 0, import: 1, move: 1, forget: 1 });
  expect((await plugin(workspace, 'history')).stdout).toContain('+0 ~0 -0 import 1 move 1 forget 1');
});

test.concurrent('unrecorded resources are counted in a metric, and the killed run keeps its plan', async () => {
  const { tenant, ledger } = await start();
  const workspace = await tenant.workspace({ module: ledger.slowResource('slow'), onInterruptedApply: 'Hold' });
  await workspace.until(({ status }) => status?.atProvider?.progress?.current);
  process.kill(workspace.calls('apply')[0].pid, 'SIGKILL');
  await failing(workspace, 'Interrupted');
  await eventually(async () => expect(await gauge('opentofu_workspaces_unrecorded')).toBe(1));
  expect((await history(cluster, workspace))[0].plan).toContain('terraform_data.slow');
});
