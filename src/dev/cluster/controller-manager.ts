import { randomUUID } from 'node:crypto';
import { ensureTools } from '../tools/index.ts';
import { type ApiClient, objectPath } from './api-client.ts';
import type { Sandbox } from './sandbox.ts';

/** Starts the garbage collector and the namespace controller. They notice later CRDs only every 30 s. */
export async function startControllerManager(sandbox: Sandbox, api: ApiClient, kubeconfig: string): Promise<void> {
  const { kubeControllerManager } = await ensureTools(['kubeControllerManager']);
  const daemon = sandbox.start(kubeControllerManager, [
    `--kubeconfig=${kubeconfig}`,
    '--controllers=garbage-collector-controller,namespace-controller',
    '--leader-elect=false',
    '--secure-port=0',
    '--kube-api-qps=500',
    '--kube-api-burst=500',
  ]);
  // It has no port to ask, so it is up when it collects an object whose owner does not exist.
  const owner = { apiVersion: 'v1', kind: 'ConfigMap', name: 'nobody', uid: randomUUID() };
  const garbage = await api.create({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'garbage', namespace: 'default', ownerReferences: [owner] },
  });
  await daemon.waitUntilUp(async () => !(await api.find(objectPath(garbage))));
}
