import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import {
  clusterScope,
  ensureTools,
  eventually,
  isAlive,
  isInPods,
  namespacedScope,
  useCluster,
} from '../support/index.ts';
import { midApply } from '../support/mid-apply.ts';
import { Ledger } from '../support/modules.ts';
import { requestIn, stored } from '../support/records.ts';
import { faultyApiAccess } from '../support/relay.ts';

const cluster = useCluster({ provider: false, ownApiServer: true });

test('after a hard kill, what may exist is reported, the dead lock is released, and work goes on or holds', async () => {
  const provider = await cluster.startProvider();
  const [resuming, holding] = await Promise.all([
    midApply(cluster, namespacedScope, 'kubernetes'),
    midApply(cluster, clusterScope, 'own', { onInterruptedApply: 'Hold' }),
  ]);
  await provider.stop('SIGKILL');
  for (const { tofu } of [resuming, holding]) process.kill(tofu, 'SIGKILL');
  await cluster.startProvider();

  for (const { workspace, quickId, ledger } of [resuming, holding]) {
    expect((await workspace.untilEvent('UnrecordedResources')).message).toContain(
      'terraform_data.quick, terraform_data.slow',
    );
    const { status } = await workspace.until((object) => object.status?.atProvider?.unrecorded);
    expect(status?.atProvider?.unrecorded).toEqual([
      { address: 'terraform_data.quick' },
      { address: 'terraform_data.slow' },
    ]);
    expect((await stored(cluster, workspace)).record.unrecorded).toContainEqual({
      address: 'terraform_data.quick',
      id: quickId,
    });
    expect(JSON.stringify([status, await workspace.events()])).not.toContain(quickId);
    ledger.release('slow');
  }
  await resuming.workspace.ready();
  await resuming.workspace.untilEvent('StateUnlocked');
  await holding.workspace.untilCondition('UpToDate', 'Interrupted');
  expect(holding.workspace.calls('apply')).toHaveLength(1);

  for (const { workspace } of [resuming, holding]) {
    await workspace.annotate(requestIn((await workspace.condition('UpToDate'))?.message));
    await workspace.until(({ status }) => !status?.atProvider?.unrecorded);
    await workspace.ready();
  }
});

// An apply in a runner Pod outlasts its controller, which runner-faults.test.ts covers.
test.skipIf(isInPods)('a tofu that outlives its controller is left to finish', async () => {
  const provider = await cluster.startProvider();
  const made = await Promise.all([
    midApply(cluster, namespacedScope, 'kubernetes'),
    midApply(cluster, clusterScope, 'own'),
  ]);
  await provider.stop('SIGKILL');
  await provider.start(['--debug']);
  for (const { workspace, ledger, tofu } of made) {
    await workspace.untilEvent('WaitingForRun');
    expect([isAlive(tofu), workspace.calls().at(-1)?.pid]).toEqual([true, tofu]);
    ledger.release('slow');
  }
  for (const { workspace, ledger } of made) {
    expect((await workspace.ready()).status?.atProvider?.unrecorded).toBeUndefined();
    expect(ledger.entries).toEqual(['+quick', '+slow']);
    expect(workspace.calls('force-unlock')).toEqual([]);
  }
});

test("a person's lock from the same host yields only to the annotation, also during deletion", async ({
  onTestFinished,
}) => {
  const provider = await cluster.startProvider();
  const { tenant, ledger, workspace, module, tofu: killed } = await midApply(cluster, namespacedScope, 'kubernetes');
  process.kill(killed, 'SIGKILL');
  ledger.release('slow');
  await workspace.untilEvent('StateUnlocked');
  await workspace.ready();

  const { tofu, cliConfig } = await ensureTools();
  const cwd = cluster.tempDirectory();
  writeFileSync(join(cwd, 'main.tf'), module + ledger.slowResource('by_hand') + tenant.kubernetesBackend());
  const options = {
    cwd,
    env: { TF_CLI_CONFIG_FILE: cliConfig, TF_WORKSPACE: workspace.name },
    reject: false,
    detached: true,
  };
  await execa(tofu, ['init'], options);
  const person = execa(tofu, ['apply', '-auto-approve'], options);
  onTestFinished(() => void (isAlive(person.pid) && process.kill(-person.pid, 'SIGKILL')));
  await ledger.untilStarted('by_hand');

  await workspace.annotate({
    'opentofu.upbound.io/unlock': 'another-lock',
    'opentofu.upbound.io/forget': '1:terraform_data.slow',
  });
  await workspace.delete();
  const { message } = await workspace.untilCondition('UpToDate', 'StateLocked');
  expect(message).toMatch(
    /lock [\w-]{36} is held by \S*@\S+ for OperationTypeApply since \S+Z, less than a minute ago/,
  );
  expect(provider.calls(workspace.uid).filter(({ command }) => command === 'force-unlock')).toHaveLength(1);
  process.kill(-person.pid, 'SIGKILL');
  await workspace.annotate(requestIn(message));
  await workspace.gone();
  expect(ledger.entries.filter((entry) => entry.startsWith('-'))).toEqual(['-quick']);
  const { secrets, record } = await stored(cluster, workspace);
  expect([secrets.length, record.unrecorded[0]]).toEqual([
    1,
    { address: 'terraform_data.quick', id: expect.any(String) },
  ]);
});

// An apply in a runner Pod outlasts its controller, which runner-faults.test.ts covers.
test.skipIf(isInPods)('in a rolling update the old pod finishes its apply, and the new one waits for it', async () => {
  const old = await cluster.startProvider({ args: ['--shutdown-grace=2m'] });
  const { workspace, ledger } = await midApply(cluster, namespacedScope, 'own');
  const planning = await (await cluster.tenant(clusterScope)).workspace({ module: ledger.slowPlan('plan') });
  await ledger.untilStarted('plan');
  const stopped = old.stop();
  await eventually(() => expect(isAlive(planning.calls('plan')[0].pid)).toBe(false));
  ledger.release('plan');
  const next = await cluster.startProvider({ args: ['--debug'] });
  await workspace.untilEvent('WaitingForRun');
  expect(next.calls(workspace.uid)).toEqual([]);
  ledger.release('slow');
  expect(await stopped).toMatchObject({ code: 0 });
  await eventually(() => expect(next.lines(workspace.uid).join()).toContain('NoChanges'));
  expect(ledger.entries).toEqual(['+quick', '+slow']);
});

test("a Workspace's own timeout interrupts and saves", async () => {
  await cluster.startProvider();
  const { workspace, ledger } = await midApply(cluster, clusterScope, 'own', {
    timeout: '6s',
    onInterruptedApply: 'Hold',
  });
  const { message } = await workspace.untilCondition('UpToDate', 'Interrupted');
  expect(workspace.logLines().join()).toContain('timed out after 6s (forProvider.timeout)');
  expect((await stored(cluster, workspace)).state()).toContain('"quick"');
  await expect(workspace.update({ timeout: '0s' })).rejects.toThrow('should match');
  ledger.release('slow');
  await workspace.patch({ metadata: { annotations: requestIn(message) }, spec: { forProvider: { timeout: '1h30m' } } });
  await workspace.ready();
  expect(ledger.entries).toEqual(['+quick', '+slow']);
});

test('applies go on through a restart of the API server, and their state is saved afterwards', async () => {
  await cluster.startProvider();
  const made = await Promise.all([
    midApply(cluster, namespacedScope, 'own'),
    midApply(cluster, clusterScope, 'kubernetes'),
  ]);
  await cluster.stopApiServer();
  for (const { ledger } of made) ledger.release('slow');
  for (const { tofu } of made) await eventually(() => expect(isAlive(tofu)).toBe(false));
  await cluster.startApiServer();
  for (const { workspace, ledger } of made) {
    await eventually(() => workspace.ready());
    expect(ledger.entries).toEqual(['+quick', '+slow']);
    expect((await workspace.get()).status?.atProvider?.unrecorded).toBeUndefined();
  }
  expect((await stored(cluster, made[0].workspace)).state()).toContain('"slow"');
});

test('a tofu that could neither write its state nor unlock, after its controller died, needs no person', async () => {
  const provider = await cluster.startProvider();
  const { workspace, ledger, tofu } = await midApply(cluster, namespacedScope, 'kubernetes');
  await provider.stop('SIGKILL');
  await cluster.stopApiServer();
  ledger.release('slow');
  await eventually(() => expect(isAlive(tofu)).toBe(false));
  await cluster.startApiServer();
  await provider.start();
  await workspace.ready();
  expect([ledger.entries, workspace.calls('force-unlock').length]).toEqual([['+quick', '+slow'], 1]);
});

// An apply in a runner Pod outlasts its controller, which runner-faults.test.ts covers.
test.skipIf(isInPods)(
  'a pod that is cut off interrupts its apply, and what it saves late is kept as a side version',
  async ({ onTestFinished }) => {
    const { relay, KUBECONFIG } = await faultyApiAccess(cluster, onTestFinished);
    const cutOff = await cluster.startProvider({ args: ['--claim-ttl=3s'], env: { KUBECONFIG } });
    const { workspace, ledger, tofu } = await midApply(cluster, namespacedScope, 'own');
    relay.cut();
    await eventually(() => expect(isAlive(tofu)).toBe(false));
    ledger.release('slow');
    const successor = await cluster.startProvider();
    await workspace.ready();
    await successor.stop();
    const current = (await stored(cluster, workspace)).state();

    relay.mend();
    await workspace.annotate({ nudge: '1' });
    await workspace.untilEvent('StateSavedLate');
    const { state } = await stored(cluster, workspace);
    expect([state(), state('side')]).toEqual([current, expect.stringContaining('"quick"')]);
    expect(cutOff.calls(workspace.uid).filter(({ command }) => command === 'apply')).toHaveLength(1);
  },
);

test('a destroy that is killed goes on, and the Workspace goes once nothing is left', async () => {
  const provider = await cluster.startProvider();
  const [tenant, ledger] = [await cluster.tenant(clusterScope), new Ledger(cluster.tempDirectory())];
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  const workspace = await tenant.workspace({ module: ledger.slowToDestroy('a') }, { config });
  await workspace.ready();
  await workspace.delete();
  await ledger.untilStarted('a');
  await eventually(async () => expect((await stored(cluster, workspace)).record.run.firstEventAt).toBeDefined());
  await provider.stop('SIGKILL');
  process.kill(-workspace.calls('apply')[1].pid, 'SIGKILL');
  ledger.release('a');
  await cluster.startProvider();
  await workspace.gone();
  expect(ledger.entries).toEqual(['+a', '-a']);
  await eventually(async () => expect((await stored(cluster, workspace)).secrets).toEqual([]));
});

test('a plan whose state someone changes before it is applied is made again, and is no failure', async () => {
  await cluster.startProvider();
  const [tenant, ledger] = [await cluster.tenant(namespacedScope), new Ledger(cluster.tempDirectory())];
  const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
  const workspace = await tenant.workspace({ module: ledger.resource('a') }, { config });
  await workspace.ready();
  await workspace.update({ module: ledger.resource('a') + ledger.resource('b') + ledger.slowPlan('plan') });
  await ledger.untilStarted('plan');
  const { tofu, cliConfig } = await ensureTools();
  const env = { TF_CLI_CONFIG_FILE: cliConfig, TF_WORKSPACE: workspace.name };
  await execa(tofu, ['state', 'rm', 'terraform_data.a'], { cwd: workspace.directory, env });
  ledger.release('plan');
  await workspace.ready();
  expect([ledger.entries.sort(), workspace.calls('apply').length]).toEqual([['+a', '+a', '+b'], 3]);
  expect(workspace.logLines().join()).not.toContain('reconcile failed');
});
