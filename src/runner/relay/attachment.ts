import { once } from 'node:events';
import { createServer, type Http2Server } from 'node:http2';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { unlessAborted } from '../../common/interruption.ts';
import { type Reattachment, reattachEnv } from '../tofu/reattach.ts';
import { Connection, type Route } from './connection.ts';
import { SESSION_OPTIONS } from './plugin.ts';
import type { ProcessGroup } from './process-group.ts';

/** Each configuration of a provider takes up to four. */
const MAX_CONNECTIONS = 1024;

/** The sockets that one tofu command attaches to, one for each provider, and the plugins behind them. */
export class Attachment {
  readonly #group: ProcessGroup;
  readonly #routes: Route[] = [];
  readonly #servers: Http2Server[] = [];
  readonly #sockets: Socket[] = [];
  readonly #providers: Reattachment[] = [];
  #fault: unknown;

  constructor(group: ProcessGroup) {
    this.#group = group;
  }

  /** What makes tofu use these sockets instead of starting the providers. */
  get env(): Record<string, string> {
    return reattachEnv(this.#providers);
  }

  /** The first thing that went wrong, whether or not tofu noticed. */
  get fault(): unknown {
    return this.#fault;
  }

  async listen(address: string, route: Route): Promise<void> {
    const onFault = (error: unknown): void => {
      this.#fault ??= error;
    };
    const server = createServer(SESSION_OPTIONS);
    server.on('error', onFault);
    server.on('connection', (socket: Socket) => this.#sockets.push(socket));
    server.on('session', (session) => {
      const connection = new Connection(route);
      session.on('stream', (stream, headers) => {
        stream.on('error', () => {});
        connection.answer(stream, headers[':path'] ?? '').catch((error: unknown) => {
          onFault(error);
          stream.destroy(new Error('the relay failed'));
        });
      });
    });
    server.maxConnections = MAX_CONNECTIONS;
    this.#routes.push(route);
    const socket = join(this.#group.directory, `${this.#servers.push(server)}.sock`);
    await once(server.listen(socket), 'listening');
    this.#providers.push({ address, protocol: route.schema.protocol, socket });
  }

  /** Hangs up on tofu, and ends the plugins. Unless the signal has fired, they get time to clean up. */
  async close(signal: AbortSignal): Promise<void> {
    for (const server of this.#servers) server.close();
    for (const socket of this.#sockets) socket.destroy();
    const stopping = Promise.all(this.#routes.map(({ plugins }) => plugins.stop()));
    await unlessAborted(stopping, signal).catch(() => {});
    await this.#group.close();
  }
}
