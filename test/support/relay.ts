import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import type { ControlPlane } from '../../src/dev/cluster/control-plane.ts';

/** A TCP relay on loopback, for network faults between a client and a real server. */
export class FaultyRelay {
  connections = 0;
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer((client) => this.#accept(client));
  readonly #targetPort: number;
  readonly #targetHost: string;
  #refusing = false;

  constructor(targetPort: number, targetHost = '127.0.0.1') {
    this.#targetHost = targetHost;
    this.#targetPort = targetPort;
  }

  async listen(host = '127.0.0.1', port = 0): Promise<number> {
    await new Promise<void>((resolve) => this.#server.listen(port, host, resolve));
    return (this.#server.address() as AddressInfo).port;
  }

  /** The connections so far stay open and carry nothing more, as when a NAT forgets them. */
  silence(): void {
    for (const socket of this.#sockets) socket.unpipe().pause();
  }

  cut(): void {
    this.#refusing = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  mend(): void {
    this.#refusing = false;
  }

  close(): void {
    this.cut();
    this.#server.close();
  }

  #accept(client: Socket): void {
    if (this.#refusing) return void client.destroy();
    this.connections++;
    const server = connect(this.#targetPort, this.#targetHost);
    for (const [from, to] of [
      [client, server],
      [server, client],
    ]) {
      this.#sockets.add(from.setNoDelay());
      from.on('error', () => to.destroy()).on('close', () => this.#sockets.delete(from));
      from.pipe(to);
    }
  }
}

/** A kubeconfig for a provider that a test can cut off from the API server. */
export async function faultyApiAccess({ apiServer }: ControlPlane, onTestFinished: (end: () => void) => void) {
  const relay = new FaultyRelay(Number(new URL(apiServer.url).port));
  onTestFinished(() => relay.close());
  return { relay, KUBECONFIG: apiServer.writeKubeconfig('provider', `https://127.0.0.1:${await relay.listen()}`) };
}
