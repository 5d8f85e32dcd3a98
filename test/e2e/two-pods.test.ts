import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { proxiedApiAccess } from '../support/api-proxy.ts';
import { eventually, isAlive, isInPods, namespacedScope, useCluster } from '../support/index.ts';
import { midApply } from '../support/mid-apply.ts';
import { stored } from '../support/records.ts';
import { A, blocked, deleted, failing, history, PAUSED, settled, setUp } from '../support/steps.ts';

// What a pod says and does while a run is not in its own hands, or its time is short.

const cluster = useCluster({ provider: false });
const serving = (team: string, ...args: string[]) => [`--watch-label-selector=team=${team}`, ...args];

// The second pod would attach to an apply in a runner Pod, which runner-faults.test.ts covers.
test.skipIf(isInPods)(
  'a pause is confirmed only once the apply of another pod has ended, and stays confirmed',
  async () => {
    const [red] = [
      await cluster.startProvider({ args: serving('red') }),
      await cluster.startProvider({ args: serving('blue') }),
    ];
    const { workspace, ledger } = await midApply(cluster, namespacedScope, 'own', {}, { labels: { team: 'red' } });
    await workspace.patch({ metadata: { labels: { team: 'blue' }, annotations: { [PAUSED]: 'true' } } });
    expect((await workspace.untilEvent('WaitingForRun')).message).toMatch(/the apply that began at .* until \d{4}-/);
    expect(await workspace.condition('Synced')).toBeUndefined();
    ledger.release('slow');
    await workspace.untilCondition('Synced', 'ReconcilePaused');
    expect(ledger.entries).toEqual(['+quick', '+slow']);
    await red.stop();
    expect((await workspace.condition('Synced')).reason).toBe('ReconcilePaused');
  },
);

test("a cancel of a paused Workspace reaches another pod's apply", async () => {
  for (const team of ['green', 'white']) await cluster.startProvider({ args: serving(team, '--claim-ttl=20s') });
  const { workspace, tofu } = await midApply(cluster, namespacedScope, 'own', {}, { labels: { team: 'green' } });
  await workspace.patch({ metadata: { labels: { team: 'white' }, annotations: { [PAUSED]: 'true' } } });
  await workspace.untilEvent(isInPods ? 'RunAttached' : 'WaitingForRun');
  await workspace.annotate({ [`${A}cancel`]: '1' });
  await workspace.untilCondition('Synced', 'ReconcilePaused');
  expect(isAlive(tofu)).toBe(false);
});

test('a cancel whose write fails is tried again', async ({ onTestFinished }) => {
  let refusals = 0;
  const KUBECONFIG = await proxiedApiAccess(cluster, onTestFinished, ({ method, url }) =>
    method === 'PUT' && url.includes('/secrets/') && refusals-- > 0 ? 'refuse' : undefined,
  );
  await cluster.startProvider({ env: { KUBECONFIG } });
  const { workspace } = await midApply(cluster, namespacedScope, 'own');
  refusals = 2;
  await workspace.annotate({ [`${A}cancel`]: '1' });
  expect((await failing(workspace, 'Interrupted')).message).toContain('cancelled');
});

// Runner Pods share no volume.
test.skipIf(isInPods)("two pods on one volume never work in a Workspace's directory at once", async () => {
  const first = await cluster.startProvider();
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const workspace = await tenant.workspace({ module: ledger.slowPlan('plan') + ledger.resource('a') });
  await ledger.untilStarted('plan');
  const second = await cluster.startProvider({ args: ['--debug'], workRoot: first.workRoot });
  await eventually(() => expect(second.logs(workspace.uid).map(({ msg }) => msg)).toContain('reconciled'));
  expect(second.calls(workspace.uid)).toEqual([]);
  expect(existsSync(join(first.workRoot, 'private', workspace.uid, 'scratch'))).toBe(true);
  ledger.release('plan');
  await settled(workspace);
  expect(ledger.entries).toEqual(['+a']);
});

// An apply in a runner Pod outlasts its controller, which runner-faults.test.ts covers.
test.skipIf(isInPods)('an apply that ends during shutdown keeps its plan', async () => {
  const provider = await cluster.startProvider({ args: ['--shutdown-grace=2m'] });
  const { workspace, ledger } = await midApply(cluster, namespacedScope, 'own');
  const stopped = provider.stop();
  await eventually(() => expect(provider.lines('shutting down')).toHaveLength(1));
  ledger.release('slow');
  await stopped;
  expect(await history(cluster, workspace)).toMatchObject([
    { result: 'Succeeded', plan: expect.stringContaining('terraform_data.slow') },
  ]);
});

test.for(['first', 'second'])('the %s state is waited for while only another pod has it', async (which, context) => {
  let isRefusing = false;
  const KUBECONFIG = await proxiedApiAccess(cluster, context.onTestFinished, ({ method, url }) =>
    isRefusing && method !== 'GET' && /\/secrets(\/tofu-\w+-\w+-\d+)?(\?|$)/.test(url) ? 'refuse' : undefined,
  );
  await cluster.startProvider({ args: serving('red', '--claim-ttl=6s'), env: { KUBECONFIG } });
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const earlier = 'resource "terraform_data" "earlier" {}\n';
  const module = earlier + ledger.slowResource('a');
  const workspace = await tenant.workspace(
    { module: which === 'first' ? ledger.slowResource('a') : earlier },
    { labels: { team: 'red' } },
  );
  if (which === 'second') await workspace.ready().then(() => workspace.update({ module }));
  await ledger.untilStarted('a');
  isRefusing = true;
  ledger.release('a');
  expect(await workspace.failure()).toContain('cannot save the state');

  await cluster.startProvider({ args: serving('blue') });
  await workspace.patch({ metadata: { labels: { team: 'blue' } } });
  expect(await blocked(workspace, 'StateMissing')).toMatch(/The run on .+ could not save its state/);
  isRefusing = false;
  await workspace.ready();
  expect(ledger.entries).toEqual(['+a']);
});

test('a pod that reads the record only after another has destroyed the Workspace does not store its old state', async ({
  onTestFinished,
}) => {
  let [isHolding, resume] = [false, undefined];
  const KUBECONFIG = await proxiedApiAccess(cluster, onTestFinished, ({ url }) =>
    isHolding && !resume && /\/secrets\/tofu-\w+$/.test(url) ? new Promise((resolve) => (resume = resolve)) : undefined,
  );
  const late = await cluster.startProvider({ args: serving('late', '--poll=1s'), env: { KUBECONFIG } });
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const workspace = await tenant.workspace({ module: ledger.resource('a') }, { labels: { team: 'late' } });
  await workspace.ready();
  await workspace.morePlans(2);
  isHolding = true;
  await eventually(() => expect(resume).toBeDefined());

  await cluster.startProvider({ args: serving('late') });
  await deleted(workspace);
  resume();
  await eventually(() => expect(existsSync(join(late.workRoot, workspace.uid))).toBe(false));
  expect([(await stored(cluster, workspace)).secrets, ledger.entries]).toEqual([[], ['+a', '-a']]);
});
