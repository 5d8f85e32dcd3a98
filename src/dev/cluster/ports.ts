import { randomInt } from 'node:crypto';
import { createServer, type Server } from 'node:net';

export interface PortBlock {
  /** `first`, `first + 1` and `first + 2` are the holder's. */
  first: number;
  release(): void;
}

const blockSize = 4;
// Below the ephemeral range, so that no outgoing connection takes a port while its server restarts.
const lowestPort = 20_000;
const blockCount = 2_500;

/**
 * Reserves three free loopback ports. The block's fourth stays bound as a lock, which other processes see and the
 * kernel releases however we end.
 */
export async function reservePorts(): Promise<PortBlock> {
  for (let attempt = 0; attempt < 100; attempt++) {
    const lockPort = lowestPort + randomInt(blockCount) * blockSize;
    const lock = await listen(lockPort);
    if (!lock) continue;
    const free = await Promise.all([1, 2, 3].map((offset) => isFree(lockPort + offset)));
    if (free.every(Boolean)) return { first: lockPort + 1, release: () => lock.close() };
    lock.close();
  }
  throw new Error('cannot find free ports on 127.0.0.1');
}

async function isFree(port: number): Promise<boolean> {
  const server = await listen(port);
  return server !== undefined && new Promise((resolve) => server.close(() => resolve(true)));
}

function listen(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy()).unref();
    server.once('error', () => resolve(undefined));
    server.listen(port, '127.0.0.1', () => resolve(server));
  });
}
