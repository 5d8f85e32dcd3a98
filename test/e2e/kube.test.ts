import { KubeConfig } from '@kubernetes/client-node';
import { pino } from 'pino';
import { describe, expect, test } from 'vitest';
import { KubeClient } from '../../src/kube/client.ts';
import { EventRecorder } from '../../src/kube/events.ts';
import { Informer } from '../../src/kube/informer.ts';
import { CONFIG_MAPS } from '../../src/kube/resources.ts';
import { type Interference, proxiedApiAccess } from '../support/api-proxy.ts';
import { eventually, namespacedScope, useCluster } from '../support/index.ts';
import { FaultyRelay } from '../support/relay.ts';

const cluster = useCluster({ provider: false, ownApiServer: true });

async function setUp(onTestFinished, timeoutMs?: number) {
  const config = new KubeConfig();
  config.loadFromFile(cluster.providerKubeconfig);
  const relay = new FaultyRelay(Number(new URL(config.clusters[0].server).port));
  config.clusters[0].server = `https://127.0.0.1:${await relay.listen()}`;
  const client = new KubeClient(config, { userAgent: 'test', timeoutMs });
  const tenant = await cluster.tenant(namespacedScope);
  const lines: string[] = [];
  const informer = new Informer({
    client,
    log: pino({}, { write: (line) => lines.push(line) }),
    resource: CONFIG_MAPS,
    selection: { namespace: tenant.namespace, metadataOnly: true },
    summarize: (object) => object.data ?? 'metadata only',
    onChange: () => {
      throw new Error('a handler that throws must not end the watch');
    },
    watchSeconds: 1,
  });
  const stop = new AbortController();
  onTestFinished(() => {
    stop.abort();
    relay.close();
  });
  const sees = (...names: string[]) =>
    eventually(() =>
      expect([...informer.items]).toEqual(names.map((name) => [`${tenant.namespace}/${name}`, 'metadata only'])),
    );
  return { relay, client, tenant, lines, sees, watch: () => void informer.run(stop.signal) };
}

test('requests share one connection', async ({ onTestFinished }) => {
  const { relay, client, tenant } = await setUp(onTestFinished);
  for (let n = 0; n < 20; n++)
    expect(await client.get(CONFIG_MAPS, { namespace: tenant.namespace, name: 'none' })).toBeUndefined();
  expect(relay.connections).toBe(1);
});

test('a request to a silent server ends with an error', async ({ onTestFinished }) => {
  const { relay, client, tenant } = await setUp(onTestFinished, 1000);
  const get = () => client.get(CONFIG_MAPS, { namespace: tenant.namespace, name: 'none' });
  await eventually(get);
  relay.silence();
  await expect(get()).rejects.toThrow('cannot reach the API server: no answer in 1s');
});

test('a watch recovers from a silent connection', async ({ onTestFinished }) => {
  const { relay, tenant, sees, watch } = await setUp(onTestFinished, 2000);
  watch();
  await tenant.configMap({ a: '' }, 'before');
  await sees('before');
  relay.silence();
  await tenant.configMap({ a: '' }, 'during');
  await sees('before', 'during');
});

test('a watch recovers from a 410, and learns of what was deleted meanwhile', async ({ onTestFinished }) => {
  const { relay, tenant, lines, sees, watch } = await setUp(onTestFinished);
  watch();
  const doomed = await tenant.configMap({ a: '' }, 'doomed');
  await sees('doomed');
  relay.cut();
  await doomed.delete();
  await tenant.configMap({ a: '' }, 'new');
  // A new server's history begins at its start.
  await cluster.stopApiServer();
  await cluster.startApiServer();
  await eventually(() => cluster.api.list(`/api/v1/namespaces/${tenant.namespace}/configmaps?resourceVersion=0`));
  relay.mend();
  await sees('new');
  expect(lines.join()).toContain('too old resource version');
});

describe('through a proxy that sees each request', () => {
  async function watching(onTestFinished, interfere = (_url: string): Interference => undefined) {
    const urls: string[] = [];
    const config = new KubeConfig();
    const seeing = ({ url }) => (urls.push(url) ? interfere(url) : undefined);
    config.loadFromFile(await proxiedApiAccess(cluster, onTestFinished, seeing));
    const client = new KubeClient(config, { userAgent: 'test' });
    const tenant = await cluster.tenant(namespacedScope);
    const informer = new Informer({
      client,
      log: pino({ enabled: false }),
      resource: CONFIG_MAPS,
      selection: { namespace: tenant.namespace },
      summarize: ({ data }) => data.text.length,
      onChange: () => {},
      watchSeconds: 1,
    });
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    const lists = () => urls.filter((url) => url.includes('limit='));
    const sees = (...sizes: number[]) => eventually(() => expect([...informer.items.values()]).toEqual(sizes));
    return { client, tenant, lists, sees, watch: () => void informer.run(stop.signal) };
  }

  test('an object that cannot be read fails alone, and stays as it was last known', async ({ onTestFinished }) => {
    const { tenant, lists, sees, watch } = await watching(onTestFinished);
    await tenant.configMap({ other: '' }, 'a-unreadable');
    const spoiled = await tenant.configMap({ text: '1' }, 'b-readable');
    watch();
    await sees(1);
    await spoiled.patch({ data: { text: null, other: '' } });
    await tenant.configMap({ text: '22' }, 'c-later');
    await sees(1, 2);
    expect(lists()).toHaveLength(1);
  });

  test('a watch that is refused keeps its place', async ({ onTestFinished }) => {
    let refusals = 2;
    const refuse = (url: string) => (url.includes('watch=') && refusals-- > 0 ? 'refuse' : undefined);
    const { tenant, lists, sees, watch } = await watching(onTestFinished, refuse);
    watch();
    await eventually(() => expect(refusals).toBeLessThan(2));
    await tenant.configMap({ text: '1' });
    await sees(1);
    expect(lists()).toHaveLength(1);
  });

  test('large objects are listed a few at a time', async ({ onTestFinished }) => {
    const { tenant, lists, sees, watch } = await watching(onTestFinished);
    for (let n = 0; n < 10; n++) await tenant.configMap({ text: 'x'.repeat(1_000_000) });
    watch();
    await sees(...Array(10).fill(1_000_000));
    expect(lists().filter((url) => url.includes('continue='))).not.toEqual([]);
  });

  test('warnings whose words keep changing stop making events, and others go on', async ({ onTestFinished }) => {
    const { client, tenant } = await watching(onTestFinished);
    const subject = await tenant.configMap({ text: '' });
    const [object, recorder] = [await subject.get(), new EventRecorder(client, pino({ enabled: false }), 'default')];
    const warn = (reason: string, message: string) =>
      recorder.record(object, { component: 'test' }, { type: 'Warning', reason, message });
    for (let n = 0; n < 30; n++) await warn('Failing', `attempt ${n}`);
    await warn('Another', 'once');
    expect((await subject.events()).map(({ reason }) => reason).sort()).toEqual([
      'Another',
      ...Array(25).fill('Failing'),
    ]);
  });
});
