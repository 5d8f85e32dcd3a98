import { expect, test } from 'vitest';
import {
  clusterScope,
  eventually,
  isInPods,
  namespacedScope,
  type Provider,
  providerNamespace,
  useCluster,
} from '../support/index.ts';
import { midApply } from '../support/mid-apply.ts';
import { echo, Ledger, vars } from '../support/modules.ts';
import { requestIn } from '../support/records.ts';
import { faultyApiAccess } from '../support/relay.ts';

const cluster = useCluster({ provider: false });
const SHARDED = ['--sharding', '--claim-ttl=6s', '--metrics-bind-address=127.0.0.1:0'];

const leases = async () =>
  (await cluster.api.list(`/apis/coordination.k8s.io/v1/namespaces/${providerNamespace}/leases`)).map(
    ({ metadata }) => metadata.name,
  );
const seesReplicas = (providers: Provider[], replicas: number) =>
  eventually(() =>
    expect(providers.map((provider) => provider.logs('replicas have changed').at(-1)?.replicas)).toEqual(
      providers.map(() => replicas),
    ),
  );

async function served(provider: Provider): Promise<number> {
  const response = await fetch(`http://127.0.0.1:${provider.logs('serving metrics')[0].port}/metrics`);
  return [...(await response.text()).matchAll(/^crossplane_managed_resource_exists\{.*\} (\d+)$/gm)].reduce(
    (sum, [, count]) => sum + Number(count),
    0,
  );
}

// It tells the replicas apart by their tofu processes. The fault campaign shards with runners.
test.skipIf(isInPods)(
  'replicas share the Workspaces, and those of a lost one go on elsewhere with state and approval intact',
  async () => {
    const replicas = [await cluster.startProvider({ args: SHARDED }), await cluster.startProvider({ args: SHARDED })];
    await seesReplicas(replicas, 2);
    const tenants = [await cluster.tenant(clusterScope), await cluster.tenant(namespacedScope)];
    const ledger = new Ledger(cluster.tempDirectory());
    const config = await tenants[0].config();
    const workspaces = [];
    // Until each replica has two, however the names happen to hash.
    const shareOf = (provider: Provider) => workspaces.filter(({ uid }) => provider.calls(uid).length > 0);
    while (replicas.some((replica) => shareOf(replica).length < 2)) {
      const module = ledger.resource(`r${workspaces.length}`) + echo('v');
      workspaces.push(await tenants[workspaces.length % 2].workspace({ module, vars: vars({ v: '1' }) }));
      await workspaces.at(-1).ready();
    }
    expect(replicas.flatMap(shareOf)).toHaveLength(workspaces.length);
    await eventually(async () =>
      expect(await Promise.all(replicas.map(served))).toEqual(replicas.map((replica) => shareOf(replica).length)),
    );
    expect(replicas.flatMap((replica) => replica.lines('elected leader'))).toHaveLength(1);

    const [survivor, doomed] = replicas;
    const [pending, changed] = shareOf(doomed);
    await pending.update({ requireApproval: 'Always', vars: vars({ v: '2' }) });
    const { message } = await pending.untilCondition('UpToDate', 'AwaitingApproval');
    await doomed.stop('SIGKILL');
    await pending.annotate(requestIn(message));
    await changed.update({ vars: vars({ v: '2' }) });
    for (const workspace of [pending, changed])
      await workspace.until(({ status }) => status?.atProvider?.outputs?.v === '2');
    expect(await served(survivor)).toBe(workspaces.length);
    expect(ledger.entries).toEqual(workspaces.map((_, n) => `+r${n}`));
    const newcomer = await cluster.startProvider({ args: SHARDED });
    await seesReplicas([survivor, newcomer], 2);
    await eventually(async () => expect((await served(survivor)) + (await served(newcomer))).toBe(workspaces.length));
    await survivor.stop();
    await eventually(() => expect(shareOf(newcomer)).toHaveLength(workspaces.length));
    await tenants[0].workspace({ module: '' }, { config });
    await config.until(({ status }) => status?.users === 1);
    expect(ledger.entries).toHaveLength(workspaces.length);
    await newcomer.stop();
    expect((await leases()).filter((name) => name.includes('replica'))).toEqual([]);
  },
);

test('the apply of a lost replica is taken over with its journal', async () => {
  const replicas = [await cluster.startProvider({ args: SHARDED }), await cluster.startProvider({ args: SHARDED })];
  await seesReplicas(replicas, 2);
  const { workspace, ledger, tofu } = await midApply(cluster, namespacedScope, 'kubernetes');
  await replicas.find((replica) => replica.calls(workspace.uid).length > 0).stop('SIGKILL');
  process.kill(-tofu, 'SIGKILL');
  ledger.release('slow');
  expect((await workspace.ready()).status?.atProvider?.unrecorded).toEqual([
    { address: 'terraform_data.quick' },
    { address: 'terraform_data.slow' },
  ]);
  await replicas.find(({ running }) => running).stop();
});

test('a frozen replica is evicted and gets its share back, but an absent API server evicts nobody', async ({
  onTestFinished,
}) => {
  const { relay, KUBECONFIG } = await faultyApiAccess(cluster, onTestFinished);
  const options = { args: [...SHARDED, '--poll=1s'], env: { KUBECONFIG } };
  const replicas = [await cluster.startProvider(options), await cluster.startProvider(options)];
  await seesReplicas(replicas, 2);
  const workspace = await (await cluster.tenant(clusterScope)).workspace({ module: echo('v'), vars: vars({ v: '0' }) });
  const change = async (v: string) => {
    await workspace.update({ vars: vars({ v }) });
    await workspace.until(({ status }) => status?.atProvider?.outputs?.v === v);
  };
  const applies = (replica: Provider) => replica.logs(workspace.uid).filter(({ msg }) => msg === 'applying').length;
  await workspace.ready();
  const [sleeper, other] = replicas.toSorted((a, b) => applies(b) - applies(a));

  process.kill(sleeper.pid, 'SIGSTOP');
  await change('1');
  process.kill(sleeper.pid, 'SIGCONT');
  await eventually(() =>
    expect(sleeper.logs('replicas have changed').slice(-2)).toMatchObject([{ replicas: 1 }, { replicas: 2 }]),
  );
  await seesReplicas(replicas, 2);
  await change('2');
  expect([sleeper, other].map(applies)).toEqual([2, 1]);

  const changes = () => replicas.flatMap((replica) => replica.lines('replicas have changed')).length;
  const missedBeats = () => other.lines("cannot update this replica's Lease").length;
  const [changesBefore, missedBefore] = [changes(), missedBeats()];
  relay.cut();
  await eventually(() => expect(missedBeats()).toBeGreaterThan(missedBefore + 5));
  relay.mend();
  await change('3');
  await workspace.morePlans(2);
  const writes = cluster.providerWrites().length;
  await workspace.morePlans(2);
  const others = cluster
    .providerWrites()
    .slice(writes)
    .filter(({ resource }) => resource !== 'leases');
  expect([changes(), others]).toEqual([changesBefore, []]);
  await Promise.all(replicas.map((replica) => replica.stop()));
});

test('a replica that cannot make its Lease is not ready', async () => {
  const args = [...SHARDED, '--health-probe-bind-address=127.0.0.1:0'];
  const provider = await cluster.startProvider({ args, env: { POD_NAMESPACE: 'not-yet' } });
  const readiness = async () =>
    (await fetch(`http://127.0.0.1:${provider.logs('serving health')[0].port}/readyz`)).status;
  await eventually(() => expect(provider.lines("cannot update this replica's Lease")).not.toEqual([]));
  expect(await readiness()).toBe(503);
  await cluster.createNamespace('not-yet');
  await eventually(async () => expect(await readiness()).toBe(200));
});

// The second pod would attach to an apply in a runner Pod, which runner-faults.test.ts covers.
test.skipIf(isInPods)(
  'a selector gives a deployment its own Workspaces and Leases, and a relabelled one is not taken mid-apply',
  async () => {
    const [red, blue] = await Promise.all(
      ['red', 'blue'].map((team) =>
        cluster.startProvider({ args: [...SHARDED, '--debug', `--watch-label-selector=team=${team}`] }),
      ),
    );
    const [tenant, ledger] = [await cluster.tenant(namespacedScope), new Ledger(cluster.tempDirectory())];
    const config = await tenant.config();
    const workspace = await tenant.workspace({ module: ledger.slowResource('a') }, { labels: { team: 'red' }, config });
    await ledger.untilStarted('a');
    await seesReplicas([red, blue], 1);
    await eventually(() => expect([red, blue].flatMap((provider) => provider.lines('elected leader'))).toHaveLength(2));
    await config.until(({ status }) => status?.users === 1);

    await workspace.patch({ metadata: { labels: { team: 'blue' } } });
    await workspace.untilEvent('WaitingForRun');
    expect(blue.calls(workspace.uid)).toEqual([]);
    ledger.release('a');
    await workspace.ready();
    await workspace.delete();
    await workspace.gone();
    expect(ledger.entries).toEqual(['+a', '-a']);
    expect(
      [red, blue].map((provider) => provider.calls(workspace.uid).filter(({ command }) => command === 'apply').length),
    ).toEqual([1, 1]);
    await expect(cluster.startProvider({ args: ['--watch-label-selector=a in b'] })).rejects.toThrow(
      '--watch-label-selector is invalid',
    );
  },
);
