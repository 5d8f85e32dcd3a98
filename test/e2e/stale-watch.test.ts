import { expect, test } from 'vitest';
import { proxiedApiAccess } from '../support/api-proxy.ts';
import { clusterScope, eventually, namespacedScope, useCluster } from '../support/index.ts';
import { A, blocked, deleted, settled, setUp } from '../support/steps.ts';

// A reconcile reads its Workspace from the API server, and knows the others from watches, which may be far behind.

const cluster = useCluster({ provider: false });

/** Starts a provider that gets the first list of that scope's Workspaces, and no change until the result is called. */
async function startBehind(onTestFinished, scope, how: 'silent' | 'refused') {
  let release: () => void;
  let fault = how === 'refused' ? 'refuse' : new Promise<void>((resolve) => (release = resolve));
  const reads: string[] = [];
  const isWatch = (url: string) => url.startsWith(`/apis/${scope.apiVersion}/workspaces?`) && url.includes('watch=');
  const KUBECONFIG = await proxiedApiAccess(cluster, onTestFinished, ({ method, url }) => {
    if (method === 'GET') reads.push(url);
    return isWatch(url) ? fault : undefined;
  });
  await cluster.startProvider({ args: ['--poll=1s'], env: { KUBECONFIG } });
  await eventually(() => expect(reads.some(isWatch)).toBe(true));
  return () => {
    fault = undefined;
    release?.();
  };
}

const waitsWith = (workspace, message: RegExp) =>
  eventually(async () => {
    const { conditions } = (await workspace.get()).status;
    expect(conditions.find(({ type }) => type === 'UpToDate').message).toMatch(message);
  });

test('a rename that the watch has not reported yet destroys nothing', async ({ onTestFinished }) => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const [module, config] = [ledger.resource('a'), await tenant.config()];
  const old = await tenant.workspace({ module }, { config });
  const catchUp = await startBehind(onTestFinished, namespacedScope, 'silent');
  await settled(old);

  const renamed = await tenant.workspace({ module }, { config, annotations: { [`${A}moved-from`]: old.name } });
  await old.delete();
  await waitsWith(old, /catch up/);
  catchUp();
  await Promise.all([settled(renamed), old.gone()]);
  expect(ledger.entries).toEqual(['+a']);
  await deleted(renamed);
});

test('nor does it make the resources of an orphan a second time', async ({ onTestFinished }) => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const [module, config] = [ledger.resource('a'), await tenant.config({ configuration: tenant.kubernetesBackend() })];
  const old = await tenant.workspace({ module }, { config, spec: tenant.orphanSpec });
  const catchUp = await startBehind(onTestFinished, namespacedScope, 'silent');
  await settled(old);

  const renamed = await tenant.workspace({ module }, { config, spec: tenant.orphanSpec });
  await old.delete();
  await waitsWith(old, /catch up/);
  catchUp();
  await old.gone();
  expect(await blocked(renamed, 'StateConflict')).toContain(old.name);
  expect(ledger.entries).toEqual(['+a']);
});

test.for([
  ['its own scope, whose watch is silent', namespacedScope, 'silent'],
  ['the other scope, whose watch is refused', clusterScope, 'refused'],
] as const)('a destroy waits for a new dependent in %s', async ([, scope, how], { onTestFinished }) => {
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const upstream = await tenant.workspace({ module: ledger.resource('a') });
  const owner = scope.namespaced ? tenant : await cluster.tenant(scope);
  const dependent = await owner.workspace({ module: ledger.resource('b') });
  const first = await cluster.startProvider();
  await Promise.all([settled(upstream), settled(dependent)]);
  await first.stop();
  const catchUp = await startBehind(onTestFinished, scope, how);

  await dependent.update({ dependsOn: [{ name: upstream.name, namespace: upstream.namespace }] });
  await upstream.delete();
  await waitsWith(upstream, /catch up/);
  catchUp();
  await waitsWith(upstream, /which depend on it/);
  await Promise.all([deleted(dependent), upstream.gone()]);
  expect(ledger.entries.slice(2)).toEqual(['-b', '-a']);
});
