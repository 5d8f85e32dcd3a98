import type { ControlPlane } from '../../src/dev/cluster/control-plane.ts';

export const base64 = (text: string) => Buffer.from(text).toString('base64');

/** A call to the control plane's etcd, which is on the port after the API server's. */
export async function etcdCall(cluster: ControlPlane, method: 'put' | 'range' | 'txn', body: object) {
  const url = `http://127.0.0.1:${Number(new URL(cluster.apiServer.url).port) + 1}/v3/kv/${method}`;
  const response = await fetch(url, { method: 'POST', body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`etcd refuses ${method}: ${await response.text()}`);
  return response.json();
}
