import { constants, type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import type { Plugin } from './plugin.ts';
import type { PluginPool } from './plugin-pool.ts';
import { EMPTY_MESSAGE, kindOf, UNIMPLEMENTED } from './protocol.ts';
import type { Schema } from './schemas.ts';
import type { Validations } from './validations.ts';

/** One provider in one command. */
export interface Route {
  schema: Schema;
  plugins: PluginPool;
  validations: Validations;
  /** Hash of all that a validation can depend on, other than its call. */
  validationScope: string;
}

const REPLY_HEADERS = { ':status': 200, 'content-type': 'application/grpc' };

/** What tofu takes for one plugin process. Once it is configured it has a real one, which gets every call. */
export class Connection {
  readonly #route: Route;
  #configured: Promise<Plugin> | undefined;

  constructor(route: Route) {
    this.#route = route;
  }

  async answer(stream: ServerHttp2Stream, method: string): Promise<void> {
    const { schema, plugins, validations, validationScope: scope } = this.#route;
    const kind = kindOf(method);
    // It is between tofu and a process of its own, and tofu can do without.
    if (kind === 'housekeeping')
      return stream.resume().respond({ ...REPLY_HEADERS, 'grpc-status': UNIMPLEMENTED }, { endStream: true });
    if (kind === 'schema' || kind === 'identities') return succeed(stream, () => schema[kind]);
    if (kind === 'configure') this.#configured ??= plugins.take();
    if (this.#configured) return forward(stream, method, await this.#configured);
    switch (kind) {
      case 'providerValidation':
      case 'blockValidation':
        return succeed(stream, (request) =>
          validations.get({ scope, kind, method, request }, () =>
            plugins.share((plugin) => buffer(plugin.call(method, request))),
          ),
        );
      // A function may read files, so its result is never kept.
      case 'function':
        return plugins.share((plugin) => forward(stream, method, plugin));
      case 'stop':
        return succeed(stream, () => EMPTY_MESSAGE);
      default:
        // After a dropped connection gRPC dials again, and a lenient plugin would act on its defaults.
        throw new Error(`${method} was meant for a plugin that is not configured`);
    }
  }
}

async function succeed(
  stream: ServerHttp2Stream,
  replyTo: (request: Buffer) => Buffer | Promise<Buffer>,
): Promise<void> {
  const reply = await replyTo(await buffer(stream.iterator({ destroyOnReturn: false })));
  stream.respond(REPLY_HEADERS, { waitForTrailers: true });
  stream.once('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' }));
  stream.end(reply);
}

/** Passes a call and its reply on as opaque bytes. Only a status from the plugin itself ends it well. */
function forward(stream: ServerHttp2Stream, method: string, plugin: Plugin): Promise<void> {
  return new Promise<void>((resolve, reject) => {
    if (stream.destroyed) throw new Error(`tofu gave up on ${method}`);
    const call = plugin.open(method);
    let trailers: IncomingHttpHeaders | undefined;
    call.on('error', reject);
    call.on('trailers', (received: IncomingHttpHeaders) => {
      trailers = received;
    });
    call.on('response', (headers) => {
      if (stream.destroyed || stream.closed) return;
      // A call that fails outright has its status in the headers, and nothing after them.
      if (headers['grpc-status'] !== undefined) {
        trailers = {};
        stream.respond(headers, { endStream: true });
        call.resume();
        return;
      }
      stream.respond(headers, { waitForTrailers: true });
      stream.once('wantTrailers', () => stream.sendTrailers(trailers ?? {}));
      call.pipe(stream);
    });
    call.on('close', () => (trailers ? resolve() : reject(new Error(`the plugin did not finish ${method}`))));
    stream.on('close', () => call.close(constants.NGHTTP2_CANCEL));
    stream.pipe(call);
  }).catch(async (error: unknown) => {
    throw (await plugin.whyLost()) ?? error;
  });
}
