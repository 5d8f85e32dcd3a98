import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { networkInterfaces } from 'node:os';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { beforeAll, describe, expect, test } from 'vitest';
import { objectPath } from '../../src/dev/cluster/api-client.ts';
import { ensurePackagingTool } from '../package/tools.ts';
import { makeIntermediateChain, startProxy } from '../servers/web.ts';
import { eventually, namespacedScope, providerExecutable, scopes, useCluster } from '../support/index.ts';
import { settled, setUp } from '../support/steps.ts';

// Clusters as they are set up, and as other providers leave them.

const cluster = useCluster({ provider: false, controllerManager: true });

describe('a cluster whose CA is an intermediate', () => {
  /** The API server behind a certificate of that kind. Returns its port, and a kubeconfig for any address of it. */
  async function front(host: string, onTestFinished) {
    const { apiServer } = cluster;
    const { authority, ...certificate } = makeIntermediateChain(cluster.tempDirectory());
    const server = createServer(certificate, (incoming, response) => {
      const options = {
        method: incoming.method,
        headers: { ...incoming.headers, host: '127.0.0.1' },
        ca: apiServer.ca,
      };
      const outgoing = request(apiServer.url + incoming.url, options, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
      );
      incoming.pipe(outgoing.on('error', () => response.destroy()));
      response.on('close', () => outgoing.destroy());
    });
    await once(server.listen(0, host), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const kubeconfigFor = (settings: object) => {
      const config = JSON.parse(readFileSync(cluster.providerKubeconfig, 'utf8'));
      config.clusters[0].cluster = { 'certificate-authority-data': authority.toString('base64'), ...settings };
      const path = join(cluster.tempDirectory(), 'kubeconfig');
      writeFileSync(path, JSON.stringify(config));
      return path;
    };
    return { port: (server.address() as AddressInfo).port, kubeconfigFor };
  }

  const list = async (KUBECONFIG: string, env = {}, node = process.execPath) => {
    const plugin = join(dirname(providerExecutable()), 'kubectl-tofu.js');
    return execa(node, [plugin, 'list', '--all-namespaces'], {
      env: { KUBECONFIG, ...env },
      extendEnv: false,
      reject: false,
    });
  };

  test('is served by the provider', async ({ onTestFinished }) => {
    const { port, kubeconfigFor } = await front('127.0.0.1', onTestFinished);
    await cluster.startProvider({ env: { KUBECONFIG: kubeconfigFor({ server: `https://127.0.0.1:${port}` }) } });
    const { tenant, ledger } = await setUp(cluster, namespacedScope);
    await settled(await tenant.workspace({ module: ledger.resource('a') }));
    expect(ledger.entries).toEqual(['+a']);
  });

  test.for(['proxy-url', 'HTTPS_PROXY'])('is reached by the plugin through %s', async (setting, { onTestFinished }) => {
    const { port, kubeconfigFor } = await front('127.0.0.1', onTestFinished);
    const proxy = await startProxy({ origin: `https://127.0.0.1:${port}` });
    onTestFinished(proxy.stop);
    // Nothing listens there, and the proxy leads every tunnel to the right port.
    const server = 'https://0.0.0.0:1';
    const kubeconfig = kubeconfigFor({ server, 'proxy-url': setting === 'proxy-url' ? proxy.url : undefined });
    expect(await list(kubeconfig, { [setting]: proxy.url })).toMatchObject({ exitCode: 0 });
    const bypassed = await list(kubeconfig, { [setting]: proxy.url, NO_PROXY: '0.0.0.0' });
    expect(bypassed.exitCode).toBe(setting === 'proxy-url' ? 0 : 1);
  });

  test("is reached over IPv6 with the image's Node", async ({ onTestFinished, skip }) => {
    skip(
      !Object.values(networkInterfaces())
        .flat()
        .some(({ address }) => address === '::1'),
      'loopback has no IPv6 address',
    );
    const { port, kubeconfigFor } = await front('::1', onTestFinished);
    const listed = await list(
      kubeconfigFor({ server: `https://[::1]:${port}` }),
      {},
      await ensurePackagingTool('node'),
    );
    expect(listed).toMatchObject({ exitCode: 0 });
  });
});

describe('with the garbage collector', () => {
  beforeAll(async () => {
    const provider = await cluster.startProvider();
    return () => provider.stop();
  });

  describe.each(scopes)('$name scope', (scope) => {
    test.concurrent.for([
      ['background', true],
      ['foreground', true],
      ['foreground', false],
      ['orphan', false],
    ] as const)(
      "%s deletion destroys and ends; the usage has the original's finalizer: %s",
      async ([cascade, hasFinalizer]) => {
        const { tenant, ledger } = await setUp(cluster, scope);
        const config = await tenant.config();
        const workspace = await tenant.workspace({ module: ledger.slowToDestroy('a') }, { config });
        await settled(workspace);
        const [usage] = await tenant.usages();
        const finalizers = hasFinalizer ? ['finalizer.providerconfigusage.crossplane.io'] : [];
        await cluster.api.patch(objectPath(usage), { metadata: { finalizers } });
        const namespace = workspace.namespace ? [`--namespace=${workspace.namespace}`] : [];
        await cluster.kubectl([
          'delete',
          `workspaces.${scope.group}`,
          workspace.name,
          ...namespace,
          `--cascade=${cascade}`,
          '--wait=false',
        ]);
        await ledger.untilStarted('a');
        if (hasFinalizer) expect(await tenant.usages()).toMatchObject([{ metadata: { finalizers } }]);
        ledger.release('a');
        await workspace.gone({ timeoutMs: 120_000 });
        expect(ledger.entries).toEqual(['+a', '-a']);
        if (cascade !== 'orphan') await eventually(async () => expect(await tenant.usages()).toEqual([]));
        await config.delete();
        await config.gone();
      },
    );
  });
});
