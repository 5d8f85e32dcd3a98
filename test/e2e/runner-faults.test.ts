import { describe, expect, test } from 'vitest';
import { eventually, isAlive, namespacedScope, useCluster } from '../support/index.ts';
import { PODS_PATH, runnerFlags } from '../support/kubelet.ts';
import { midApply } from '../support/mid-apply.ts';
import { stored } from '../support/records.ts';
import { A, blocked, history, PAUSED, settled, setUp } from '../support/steps.ts';

// An apply in a runner Pod, when its controller or its runner goes.

const cluster = useCluster({ provider: false, kubelet: {} });
const flags = (...args: string[]) => [...runnerFlags, '--isolation=required', ...args];
const start = (...args: string[]) => cluster.startProvider({ args: flags(...args) });
const runnerOf = (tenant) => cluster.kubelet.runningFor(tenant.namespace)[0];
const HOLD = { onInterruptedApply: 'Hold' };

test.for([
  ['SIGKILL', 'own'],
  ['SIGKILL', 'kubernetes'],
  ['SIGTERM', 'own'],
])('after a %s the next controller attaches, with %s state, and nothing is made twice', async ([signal, backend]) => {
  const old = await start('--shutdown-grace=5m');
  const { workspace, ledger, tofu } = await midApply(cluster, namespacedScope, backend, HOLD);
  const { planId } = await eventually(async () => {
    const [entry] = await history(cluster, workspace);
    expect(entry.result).toBe('Running');
    return entry;
  });
  await old.stop(signal);
  expect([(await stored(cluster, workspace)).record.version, isAlive(tofu)]).toEqual([3, true]);

  await start('--runner-image=localhost/runner:2');
  await workspace.untilEvent('RunAttached');
  ledger.release('slow');
  await workspace.ready();
  expect([ledger.entries, workspace.calls('apply').length]).toEqual([['+quick', '+slow'], 1]);
  expect((await workspace.get()).status.atProvider.lastApply).toMatchObject({ result: 'Succeeded', add: 2, planId });
  await eventually(async () => expect((await history(cluster, workspace))[0].finishedAt).toBeDefined());
  expect(await history(cluster, workspace)).toMatchObject([
    {
      result: 'Succeeded',
      log: expect.stringMatching(/waiting for slow.*Apply complete/s),
      plan: expect.stringContaining('will be created'),
    },
  ]);
  const { record } = await stored(cluster, workspace);
  expect([record.version, record.run, record.unrecorded]).toEqual([1, undefined, []]);
});

test('a controller that attaches masks what the first would have, and passes on a cancel that came meanwhile', async () => {
  const old = await start();
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const env = [
    { name: 'TOKEN', secretKeyRef: tenant.keyRef(await tenant.secret({ token: 'hunter2-hunter2' }), 'token') },
  ];
  const module = ledger.slowResource('slow', 'provisioner "local-exec" { command = "echo token $TOKEN" }');
  const workspace = await tenant.workspace({ module, env });
  await ledger.untilStarted('slow');
  await old.stop('SIGKILL');
  await workspace.annotate({ [`${A}cancel`]: '1' });
  await start();
  expect(await blocked(workspace, 'Interrupted')).toContain('cancelled');
  await eventually(async () => expect((await history(cluster, workspace))[0].result).toBe('Interrupted'));
  const [{ log }] = await history(cluster, workspace);
  expect([log.includes('token ***'), log.includes('hunter2')]).toEqual([true, false]);
});

test('a pause is confirmed only when the apply that outlived its controller has ended', async () => {
  const old = await start();
  const { workspace, ledger } = await midApply(cluster, namespacedScope, 'own');
  await old.stop('SIGKILL');
  await workspace.annotate({ [PAUSED]: 'true' });
  await start();
  await workspace.untilEvent('RunAttached');
  expect((await workspace.condition('Synced'))?.reason).not.toBe('ReconcilePaused');
  ledger.release('slow');
  await workspace.untilCondition('Synced', 'ReconcilePaused');
  expect((await stored(cluster, workspace)).state()).toContain('"slow"');
});

test('an apply is attached to although its Workspace has since got policies that are not supported', async () => {
  const old = await start();
  const { workspace, ledger } = await midApply(cluster, namespacedScope, 'own');
  await old.stop('SIGKILL');
  await workspace.patch({ spec: { managementPolicies: ['Create'] } });
  await start();
  await workspace.untilEvent('RunAttached');
  ledger.release('slow');
  expect(await workspace.failure()).toContain('managementPolicies');
  expect((await stored(cluster, workspace)).state()).toContain('"slow"');
});

test('a runner that no provider calls any more ends by itself', async () => {
  const provider = await start('--claim-ttl=3s');
  const tenant = await cluster.tenant(namespacedScope);
  await (await tenant.workspace({ module: '' })).ready();
  const { daemon } = runnerOf(tenant);
  await provider.stop();
  expect(await daemon.exited).toMatchObject({ code: 0 });
});

describe('after the claim has run out', () => {
  test('the runner has stopped tofu, and still hands over its state', async () => {
    const old = await start('--claim-ttl=3s');
    const { workspace, ledger, tofu } = await midApply(cluster, namespacedScope, 'own');
    await old.stop('SIGKILL');
    await eventually(() => expect(isAlive(tofu)).toBe(false));
    ledger.release('slow');
    await start('--claim-ttl=3s');
    await workspace.untilEvent('ApplyInterrupted');
    await settled(workspace);
    expect([ledger.entries, (await stored(cluster, workspace)).record.unrecorded]).toEqual([['+quick', '+slow'], []]);
  });

  test('an apply that ended in time counts as a success', async () => {
    const old = await start('--claim-ttl=4s');
    const { workspace, ledger } = await midApply(cluster, namespacedScope, 'own', HOLD);
    ledger.release('slow');
    await old.stop('SIGKILL');
    const { run } = (await stored(cluster, workspace)).record;
    await eventually(() => expect(Date.now()).toBeGreaterThan(Date.parse(run.expiresAt) + run.graceMs));
    await start('--claim-ttl=4s');
    await workspace.ready();
    expect([ledger.entries, workspace.calls('apply').length]).toEqual([['+quick', '+slow'], 1]);
  });

  test('the state of a Workspace that is gone is saved before its Pod retires', async () => {
    const old = await start('--claim-ttl=3s');
    const { workspace } = await midApply(cluster, namespacedScope, 'own');
    await old.stop('SIGKILL');
    await workspace.patch({ metadata: { finalizers: null } });
    await workspace.delete();
    await start('--claim-ttl=3s');
    await eventually(async () => expect((await stored(cluster, workspace)).state()).toContain('"tainted"'));
  });
});

test.for(['own', 'kubernetes'])(
  'a runner that is killed is noticed long before the claim ends, with %s state',
  async (backend) => {
    await start('--claim-ttl=1h');
    const { tenant, workspace, ledger } = await midApply(cluster, namespacedScope, backend, HOLD);
    await runnerOf(tenant).kill('OOMKilled');
    expect((await workspace.untilEvent('RunnerLost')).message).toContain('has ended: OOMKilled, exit code 137');
    expect(await blocked(workspace, 'Interrupted')).toMatch(/on runner Pod opentofu-runners\/\S+ was interrupted/);
    const { unrecorded, hold } = (await workspace.get()).status.atProvider;
    expect(unrecorded).toContainEqual({ address: 'terraform_data.slow' });

    ledger.release('slow');
    await workspace.annotate({ [`${A}acknowledge`]: hold.token });
    await settled(workspace);
    // The init in the next Pod is no run of its own.
    if (backend === 'own')
      expect((await history(cluster, workspace)).map(({ operation }) => operation)).toEqual(['apply', 'apply']);
    if (backend === 'kubernetes') await workspace.untilEvent('StateUnlocked');
  },
);

test('a runner that is deleted interrupts tofu, and stays until its state is saved', async () => {
  await start('--shutdown-grace=0s');
  const { tenant, workspace, ledger } = await midApply(cluster, namespacedScope, 'own');
  const runner = runnerOf(tenant);
  await cluster.api.delete(`${PODS_PATH}/${runner.name}`);
  expect(await runner.daemon.exited).toMatchObject({ code: 0 });
  ledger.release('slow');
  await settled(workspace);
  expect([ledger.entries, (await stored(cluster, workspace)).record.unrecorded]).toEqual([['+quick', '+slow'], []]);
});

test('a Pod that is merely missing is waited out', async ({ onTestFinished }) => {
  await start('--claim-ttl=4s');
  const { tenant, workspace, tofu } = await midApply(cluster, namespacedScope, 'own', HOLD);
  const runner = runnerOf(tenant);
  onTestFinished(() => runner.kill());
  await cluster.api.text('DELETE', `${PODS_PATH}/${runner.name}`, { gracePeriodSeconds: 0 });
  await workspace.untilEvent('WaitingForRun');
  await blocked(workspace, 'Interrupted');
  expect(isAlive(tofu)).toBe(false);
});

test('a Pod that is missing shows in the status long before its claim is overdue', async ({ onTestFinished }) => {
  await start('--claim-ttl=1h');
  const { tenant, workspace } = await midApply(cluster, namespacedScope, 'own');
  const runner = runnerOf(tenant);
  onTestFinished(() => runner.kill());
  await cluster.api.text('DELETE', `${PODS_PATH}/${runner.name}`, { gracePeriodSeconds: 0 });
  await workspace.until(({ status }) => status.atProvider.hold?.until);
  expect((await workspace.condition('UpToDate')).message).toContain('has lost that Pod');
});

test('a runner that was frozen past its claim hands over its journal and state when it wakes', async () => {
  await start('--claim-ttl=3s');
  const { tenant, workspace } = await midApply(cluster, namespacedScope, 'own', HOLD);
  const runner = runnerOf(tenant);
  runner.signal('SIGSTOP');
  await blocked(workspace, 'Interrupted');
  runner.signal('SIGCONT');
  await eventually(async () => expect((await stored(cluster, workspace)).state()).toContain('"tainted"'));
});

test('a replica that takes a Workspace over attaches to its apply', async () => {
  const old = await start('--sharding');
  const { workspace, ledger } = await midApply(cluster, namespacedScope, 'own', HOLD);
  await start('--sharding');
  await old.stop();
  await workspace.untilEvent('RunAttached');
  ledger.release('slow');
  await workspace.ready();
  expect([ledger.entries, workspace.calls('apply').length]).toEqual([['+quick', '+slow'], 1]);
});

test('a controller that was frozen leaves the run to the one that has attached', async () => {
  const frozen = await start('--claim-ttl=12s', '--debug');
  const { workspace, ledger } = await midApply(cluster, namespacedScope, 'own', HOLD);
  process.kill(frozen.pid, 'SIGSTOP');
  await start('--claim-ttl=12s');
  await workspace.untilEvent('RunAttached');
  process.kill(frozen.pid, 'SIGCONT');
  await workspace.untilEvent('RunnerLost');
  ledger.release('slow');
  await workspace.ready();
  expect([ledger.entries, workspace.calls('apply').length]).toEqual([['+quick', '+slow'], 1]);
  await eventually(async () => expect(await history(cluster, workspace)).toMatchObject([{ result: 'Succeeded' }]));
});
