import { once } from 'node:events';
import { truncateSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import type { ApiAddress } from '../../src/dev/cluster/api-endpoint.ts';
import { ControlPlane } from '../../src/dev/cluster/control-plane.ts';
import { base64, etcdCall } from './etcd.ts';

// Starting an API server costs more than many test files do. So a file borrows one, which it has to itself for as long
// as its connection to the pool is open, and the next file gets it emptied.

const ALL_KEYS = { key: base64('/'), range_end: base64('0'), keys_only: true };
const MAX_OPERATIONS = 128;

interface Pooled {
  cluster: ControlPlane;
  /** etcd's revision before the first file. */
  revision: number;
}

/** Returns the function that stops the pool and its control planes. */
export async function servePool(path: string): Promise<() => Promise<unknown>> {
  const started: ControlPlane[] = [];
  const free: Pooled[] = [];

  async function start(): Promise<Pooled> {
    const cluster = new ControlPlane();
    started.push(cluster);
    await cluster.start();
    return { cluster, revision: Number((await etcdCall(cluster, 'range', { key: ALL_KEYS.key })).header.revision) };
  }

  async function lend(socket: Socket): Promise<void> {
    const closed = new Promise((resolve) =>
      socket
        .on('error', () => {})
        .once('close', resolve)
        .resume(),
    );
    const used = free.pop();
    const pooled = used ? await empty(used) : await start();
    socket.write(`${JSON.stringify(pooled.cluster.apiServer)}\n`);
    await closed;
    free.push(pooled);
  }

  const server = createServer((socket) =>
    lend(socket).catch((error) => socket.end(`${JSON.stringify({ error: error.message })}\n`)),
  );
  await once(server.listen(path), 'listening');
  return () => {
    server.close();
    return Promise.all(started.map((cluster) => cluster.stop()));
  };
}

/** Straight in etcd, where no finalizer is in the way. */
async function empty(pooled: Pooled): Promise<Pooled> {
  const { cluster, revision } = pooled;
  const { kvs = [] } = await etcdCall(cluster, 'range', { ...ALL_KEYS, min_create_revision: revision + 1 });
  const deletions = kvs.map(({ key }) => ({ request_delete_range: { key } }));
  while (deletions.length > 0) await etcdCall(cluster, 'txn', { success: deletions.splice(0, MAX_OPERATIONS) });
  truncateSync(cluster.apiServer.auditLog);
  return pooled;
}

export async function borrowFromPool(path: string): Promise<{ address: ApiAddress; giveBack: () => void }> {
  const socket = connect(path);
  const [line] = await once(createInterface({ input: socket }), 'line');
  const { error, ...address } = JSON.parse(line);
  if (error) throw new Error(`cannot start a control plane: ${error}`);
  return { address, giveBack: () => socket.destroy() };
}
