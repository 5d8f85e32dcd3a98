import { expect, test } from 'vitest';
import { eventually, namespacedScope, providerNamespace, useCluster } from '../support/index.ts';
import { stored } from '../support/records.ts';
import { deleted, loseDisk, recheck, settled, setUp } from '../support/steps.ts';

// The state namespace takes no more Secrets.

const cluster = useCluster({ provider: { args: ['--poll=1h'] } });
const QUOTA = `/api/v1/namespaces/${providerNamespace}/resourcequotas/full`;
const probe = (name: string) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, namespace: providerNamespace },
});
const isRefused = () =>
  cluster.api.text('POST', `/api/v1/namespaces/${providerNamespace}/secrets?dryRun=All`, probe('probe')).then(
    () => false,
    (error) => error.status === 403,
  );

/** The quota's controller does not run here, so the test writes the usage that it would count. */
async function fillQuota() {
  const hard = { secrets: '1' };
  await cluster.api.create({
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'full', namespace: providerNamespace },
    spec: { hard },
  });
  await cluster.api.patch(`${QUOTA}/status`, { status: { hard, used: hard } });
  await eventually(async () => expect(await isRefused()).toBe(true));
  return async () => {
    await cluster.api.delete(QUOTA);
    await eventually(async () => expect(await isRefused()).toBe(false));
  };
}

test('no apply starts that could not be saved, one that has started is saved, and a deletion ends', async () => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const [updated, doomed] = await Promise.all(
    ['a', 'b'].map((name) => tenant.workspace({ module: ledger.resource(name) })),
  );
  for (const workspace of [updated, doomed]) await workspace.ready().then(() => recheck(workspace));
  const running = await tenant.workspace({ module: ledger.slowResource('slow') });
  await ledger.untilStarted('slow');
  const emptyQuota = await fillQuota();

  ledger.release('slow');
  await settled(running);
  expect((await stored(cluster, running)).state()).toContain('"slow"');
  await loseDisk(running);
  await settled(running);

  await updated.update({ module: ledger.resource('a') + ledger.resource('more') });
  expect(await updated.failure()).toMatch(/the state could not be saved afterwards: .*exceeded quota/);
  await deleted(doomed);
  await eventually(async () => expect((await stored(cluster, doomed)).secrets).toEqual([]));
  expect(ledger.entries.toSorted()).toEqual(['+a', '+b', '+slow', '-b']);

  await emptyQuota();
  await recheck(updated);
  await settled(updated);
  expect(ledger.entries.at(-1)).toBe('+more');
});
