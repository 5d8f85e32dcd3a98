import { expect, test } from 'vitest';
import { proxiedApiAccess } from '../support/api-proxy.ts';
import { eventually, isInPods, namespacedScope, useCluster } from '../support/index.ts';
import { requestIn, stored } from '../support/records.ts';
import { A, blocked, deleted, settled, setUp } from '../support/steps.ts';

const cluster = useCluster({ provider: false });

test.for(['Secrets', 'a backend'])(
  'a move of a state in %s ends well after a kill at each of its writes, with the old object deleted meanwhile',
  { timeout: 600_000 },
  async (where, { onTestFinished }) => {
    let writesLeft = Number.POSITIVE_INFINITY;
    let killed: Promise<unknown> | undefined;
    const KUBECONFIG = await proxiedApiAccess(cluster, onTestFinished, ({ method, url }) => {
      const isStep = method !== 'GET' && /\/secrets|\/workspaces\/[^/]+$/.test(url);
      if (!isStep || --writesLeft !== 0) return undefined;
      return () => {
        killed = provider.stop('SIGKILL');
      };
    });
    const provider = await cluster.startProvider({ args: ['--poll=1h'], env: { KUBECONFIG } });
    const { tenant, ledger } = await setUp(cluster, namespacedScope);
    const config = await tenant.config(where === 'a backend' ? { configuration: tenant.kubernetesBackend() } : {});
    const module = `${ledger.resource('a')}output "id" { value = terraform_data.a.id }`;
    const options = { config, connectionSecret: false };
    let holder = await tenant.workspace({ module }, options);
    const { outputs } = await settled(holder);

    // Each round hands the one state on, and kills one write later, until the kill comes after the last.
    const stagesAtKill = new Set<string>();
    for (let step = 1; !stagesAtKill.has('done'); step++) {
      [writesLeft, killed] = [step, undefined];
      const next = await tenant.workspace({ module }, { ...options, annotations: { [`${A}moved-from`]: holder.name } });
      await eventually(() => expect(killed).toBeDefined());
      await killed;
      const [{ record: from }, { record: to }] = [await stored(cluster, holder), await stored(cluster, next)];
      const received =
        to?.movedFrom && (to.movedFrom.isPending ? (from.moved.isComplete ? 'emptied' : 'copied') : 'done');
      stagesAtKill.add(received ?? (from.moved ? 'marked' : 'not begun'));
      await holder.delete();
      await provider.start();
      await holder.gone();
      expect((await settled(next)).outputs).toEqual(outputs);
      await eventually(async () => expect((await stored(cluster, holder)).secrets).toEqual([]));
      holder = next;
    }
    expect([...stagesAtKill]).toEqual(['not begun', 'marked', 'copied', 'emptied', 'done']);
    await deleted(holder);
    expect(ledger.entries).toEqual(['+a', '-a']);
  },
);

test('a pod that comes to a move just after another has made it asks nobody for anything', async ({
  onTestFinished,
}) => {
  const first = await cluster.startProvider({ args: ['--poll=1h'] });
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const spec = { module: ledger.resource('a') };
  const old = await tenant.workspace(spec, { connectionSecret: false });
  await settled(old);
  await first.stop();
  const annotations = { [`${A}moved-from`]: old.name, 'crossplane.io/external-name': old.name };
  const next = await tenant.workspace(spec, { connectionSecret: false, annotations });

  // It has read the new Workspace's empty record by the time that it looks for the old one.
  let resume: () => void;
  const KUBECONFIG = await proxiedApiAccess(cluster, onTestFinished, ({ url }) =>
    !resume && url.includes('successor') ? new Promise((resolve) => (resume = resolve)) : undefined,
  );
  const late = await cluster.startProvider({ args: ['--poll=1h', '--debug'], env: { KUBECONFIG } });
  await eventually(() => expect(resume).toBeDefined());
  await first.start();
  await settled(next);
  await deleted(old);
  await first.stop();
  resume();
  await eventually(() => expect(late.logs(next.uid).map(({ upToDate }) => upToDate)).toContain('NoChanges'));
  expect(late.lines('acknowledge')).toEqual([]);
  expect(ledger.entries).toEqual(['+a']);
});

// An apply in a runner Pod outlasts its controller, which runner-faults.test.ts covers.
test.skipIf(isInPods)(
  'a rename takes what a first apply left in a backend, while the old object is held for the interruption',
  async () => {
    const provider = await cluster.startProvider({ args: ['--poll=1h'] });
    const { tenant, ledger } = await setUp(cluster, namespacedScope);
    const options = {
      config: await tenant.config({ configuration: tenant.kubernetesBackend() }),
      connectionSecret: false,
    };
    const spec = { module: ledger.slowResource('slow'), onInterruptedApply: 'Hold' };
    const old = await tenant.workspace(spec, options);
    await ledger.untilStarted('slow');
    await provider.stop('SIGKILL');
    ledger.release('slow');
    await provider.start();
    await blocked(old, 'Interrupted');

    const next = await tenant.workspace(spec, { ...options, annotations: { [`${A}moved-from`]: old.name } });
    expect(await blocked(next, 'StateConflict')).toContain(`${A}moved-to`);
    await old.annotate({ [`${A}moved-to`]: next.name });
    await next.annotate(requestIn(await blocked(next, 'Interrupted')));
    await settled(next);
    await deleted(old);
    expect(ledger.entries).toEqual(['+slow']);
  },
);
