import { randomBytes, randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { RemoteRunner } from '../../src/runner/remote/remote-runner.ts';
import { eventually, namespacedScope, useCluster } from '../support/index.ts';
import { runnerFlags, runnerNamespace } from '../support/kubelet.ts';
import { echo } from '../support/modules.ts';
import { blocked, recheck } from '../support/steps.ts';
import { Tenant } from '../support/tenant.ts';

const cluster = useCluster({
  provider: { args: [...runnerFlags, '--isolation=required', '--max-reconcile-rate=1'] },
  kubelet: {
    node: [process.execPath, '--import', createRequire(import.meta.url).resolve('tsx')],
    images: { hostile: fileURLToPath(new URL('../support/hostile-runner.ts', import.meta.url)) },
  },
});

test('a runner that answers with nonsense, too much or nothing harms only its own Workspaces', async () => {
  const victims = Object.assign(new Tenant(cluster, namespacedScope), { namespace: 'victim' });
  await cluster.createNamespace('victim');
  const victim = await victims.workspace({ module: echo() }, { name: 'victim' });
  const tenant = await cluster.tenant(namespacedScope);
  const config = await tenant.config({ runner: { image: 'hostile' } }, { kind: 'ClusterProviderConfig' });
  await tenant.workspace({ module: echo() }, { config, name: 'silent' });
  const problems = {
    nonsense: 'its answer to localStateNote is not valid (tofuWorkspace)',
    garbage: 'a message is not JSON',
    huge: 'larger than the limit of 16 MiB',
    intricate: 'has over a million values',
    endless: 'would take more than 256 MiB to hold',
    resets: 'lost touch with runner Pod',
  };
  await Promise.all(
    Object.entries(problems).map(async ([name, problem]) => {
      const workspace = await tenant.workspace({ module: echo() }, { config, name });
      await workspace.failure();
      expect(await blocked(workspace, 'WaitingForRunner')).toContain(problem);
    }),
  );
  await victim.ready();
  await recheck(victim);

  const opened = () => cluster.kubelet.runningFor(tenant.namespace).flatMap(({ lines }) => lines);
  // By the fourth attempt, the forged ticket has been in several answers.
  await eventually(() => expect(opened().filter((line) => line === 'opened garbage').length).toBeGreaterThan(3));
  expect([opened().includes('opened silent'), opened().includes('opened victim')]).toEqual([true, false]);
});

test('a runner takes only its own key, and outlasts controllers that hang up in mid-call', async () => {
  const tenant = await cluster.tenant(namespacedScope);
  await (await tenant.workspace({ module: echo() })).ready();
  const [{ address }] = cluster.kubelet.runningFor(tenant.namespace);
  const [pod] = await cluster.kubelet.pods(tenant.namespace);
  const secret = pod.metadata.annotations['opentofu.upbound.io/key-secret'];
  const { data } = await cluster.api.get(`/api/v1/namespaces/${runnerNamespace}/secrets/${secret}`);
  const connect = (key = Buffer.from(data.connection, 'base64')) =>
    RemoteRunner.connect(pod.metadata, address, { key, claimTtlMs: 60_000 });
  await expect(connect(randomBytes(32))).rejects.toThrow('bad record mac');

  const hooks = { explain: async (problem) => problem, onClose() {}, async onExecute() {} };
  for (let round = 0; round < 15; round++) {
    const runner = await connect();
    const session = await runner.open({ uid: randomUUID(), owner: { name: 'a' }, ticket: '' }, hooks);
    const spec = {
      files: [],
      credentials: [],
      secrets: { values: [], contents: [] },
      entrypoint: '',
      env: {},
      variables: [],
      args: {},
    };
    await session.prepare({ ...spec, tofuWorkspace: 'default' }, new AbortController().signal).next();
    const stalled = { [Symbol.asyncIterator]: () => ({ next: () => new Promise(() => {}) }) };
    const broken = expect(session.replaceLocalState(stalled)).rejects.toThrow();
    await runner.status();
    runner.disconnect();
    await broken;
  }
  const runner = await connect();
  expect(await runner.status()).toMatchObject({ hasUnfinishedWork: false });
  runner.disconnect();
});
