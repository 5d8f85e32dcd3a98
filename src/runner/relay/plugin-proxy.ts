import { once } from 'node:events';
import { createServer, type Http2Server } from 'node:http2';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { Connection, type Route } from './connection.ts';
import type { ProcessGroup } from './process-group.ts';

/** Each configuration of a provider takes up to three. */
const MAX_CONNECTIONS = 1024;

/** The sockets that tofu attaches to in one run, one for each provider. */
export class PluginProxy {
  readonly #group: ProcessGroup;
  readonly #servers: Http2Server[] = [];
  readonly #sockets: Socket[] = [];
  readonly #connections: Connection[] = [];
  readonly #attachments: Record<string, object> = {};
  #fault: unknown;

  constructor(group: ProcessGroup) {
    this.#group = group;
  }

  /** What makes tofu use these sockets instead of starting the providers. */
  get env(): Record<string, string> {
    return { TF_REATTACH_PROVIDERS: JSON.stringify(this.#attachments) };
  }

  /** The first thing that went wrong, whether or not tofu noticed. */
  get fault(): unknown {
    return this.#fault;
  }

  async listen(address: string, provider: Omit<Route, 'onConfigure' | 'onFault'>): Promise<void> {
    const onFault = (error: unknown): void => {
      this.#fault ??= error;
    };
    const onConfigure = (): void => {
      for (const connection of this.#connections) connection.stopIfSpent();
    };
    const server = createServer();
    server.on('error', onFault).on('connection', (socket: Socket) => this.#sockets.push(socket));
    server.on('session', (session) => {
      const connection = new Connection({ ...provider, onConfigure, onFault });
      session.on('stream', (stream, headers) => connection.serve(stream, headers[':path'] ?? ''));
      session.on('close', () => void connection.stop());
      this.#connections.push(connection);
    });
    server.maxConnections = MAX_CONNECTIONS;
    const path = join(this.#group.directory, `${this.#servers.push(server)}.sock`);
    await once(server.listen(path), 'listening');
    this.#attachments[address] = {
      Protocol: 'grpc',
      ProtocolVersion: provider.schema.protocol,
      // Without it tofu assumes protocol 5, and kills the process when it is done.
      Test: true,
      // Not our own: some releases kill this process if they cannot connect.
      Pid: this.#group.pid,
      Addr: { Network: 'unix', String: path },
    };
  }

  /** Hangs up on tofu, and waits for the plugins to stop. */
  async close(): Promise<void> {
    for (const server of this.#servers) server.close();
    for (const socket of this.#sockets) socket.destroy();
    await Promise.all(this.#connections.map((connection) => connection.stop()));
  }
}
