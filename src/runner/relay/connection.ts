import { createReadStream } from 'node:fs';
import { constants, type IncomingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import type { LRUCache } from 'lru-cache';
import { sha256 } from '../../common/digest.ts';
import { hasCode } from '../../common/errors.ts';
import { type Launch, Plugin } from './plugin.ts';
import { EMPTY_MESSAGE, isValid, METHODS, UNIMPLEMENTED } from './protocol.ts';
import type { Schema } from './schemas.ts';

/** One provider in one run. */
export interface Route {
  launch: Launch;
  schema: Schema;
  /** Replies can hold credentials, so they stay in memory. As text, since a small Buffer pins a whole slab. */
  validations: LRUCache<string, string>;
  /** Hash of all that a validation can depend on, other than its request. */
  validationScope: string;
  onConfigure: () => void;
  onFault: (error: unknown) => void;
}

const REPLY_HEADERS = { ':status': 200, 'content-type': 'application/grpc' };
const VALIDATES_BLOCK = /\/Validate(Resource|Data|Ephemeral)/;
const READS_THE_WORLD = /\/(ReadResource|ReadDataSource|PlanResourceChange|ImportResourceState)$/;
/** About what a cache entry takes beside its reply. */
const ENTRY_BYTES = 256;

/** What tofu takes for one plugin process. It gets a real one of its own, from the first call that needs it. */
export class Connection {
  readonly #route: Route;
  #plugin: Promise<Plugin> | undefined;
  #stopping: Promise<unknown> = Promise.resolve();
  #calls = 0;
  #isConfigured = false;
  #isForValidation = false;

  constructor(route: Route) {
    this.#route = route;
  }

  serve(stream: ServerHttp2Stream, method: string): void {
    stream.on('error', () => {});
    this.#calls++;
    this.#answer(stream, method)
      .catch((error: unknown) => {
        this.#route.onFault(error);
        stream.destroy(new Error('the relay failed'));
      })
      .finally(() => this.#calls--);
  }

  /**
   * tofu validates with one set of plugins and plans with another, and never hangs up on one that it attached to.
   * Ending the first set saves its memory. They were never configured, so a later call can simply start another.
   */
  stopIfSpent(): void {
    if (this.#isForValidation && !this.#isConfigured && this.#calls === 0) void this.stop();
  }

  stop(): Promise<unknown> {
    this.#stopping = Promise.allSettled([this.#stopping, this.#plugin?.then((plugin) => plugin.stop())]);
    this.#plugin = undefined;
    return this.#stopping;
  }

  async #answer(stream: ServerHttp2Stream, method: string): Promise<void> {
    const { schema, onConfigure } = this.#route;
    const methods = METHODS[schema.protocol];
    if (method.startsWith('/plugin.')) {
      // Housekeeping between tofu and a process of its own, which it can do without.
      stream.resume().respond({ ...REPLY_HEADERS, 'grpc-status': UNIMPLEMENTED }, { endStream: true });
      return;
    }
    // From 1.12 on, tofu asks for identity schemas on a connection that it uses for nothing else.
    this.#isForValidation ||= VALIDATES_BLOCK.test(method) || method === methods.identities;
    if (method === methods.schema) {
      await buffer(stream.iterator({ destroyOnReturn: false }));
      return succeed(stream, createReadStream(schema.file));
    }
    if (method === methods.validate || method === methods.identities) {
      const request = await buffer(stream.iterator({ destroyOnReturn: false }));
      const scope = method === methods.validate ? this.#route.validationScope : schema.file;
      return succeed(stream, Readable.from([await this.#remembered(scope, method, request)]));
    }
    // After a dropped connection gRPC dials again, and a lenient plugin would answer from its defaults.
    if (READS_THE_WORLD.test(method) && !this.#isConfigured)
      throw new Error('a read reached a plugin that was never configured');
    if (method === methods.configure) {
      this.#isConfigured = true;
      onConfigure();
    }
    return forward(stream, method, await this.#started());
  }

  async #remembered(scope: string, method: string, request: Buffer): Promise<Buffer> {
    const { validations, schema } = this.#route;
    const key = scope + sha256(request);
    const known = validations.get(key);
    if (known !== undefined) return Buffer.from(known, 'latin1');
    const reply = await buffer((await this.#started()).call(method, request)).catch((error: unknown) => {
      // To tofu, a provider from before identities is the same as one that has none.
      if (method === METHODS[schema.protocol].identities && hasCode(error, UNIMPLEMENTED)) return EMPTY_MESSAGE;
      throw error;
    });
    if (isValid(reply)) validations.set(key, reply.toString('latin1'), { size: reply.length + ENTRY_BYTES });
    return reply;
  }

  #started(): Promise<Plugin> {
    this.#plugin ??= start(this.#route);
    return this.#plugin;
  }
}

async function start({ launch, schema }: Route): Promise<Plugin> {
  const plugin = await Plugin.start(launch);
  if (schema.isOptional) return plugin;
  try {
    // Such a provider sets itself up while it answers.
    for await (const _ of plugin.call(METHODS[schema.protocol].schema, EMPTY_MESSAGE));
    return plugin;
  } catch (error) {
    await plugin.stop();
    throw error;
  }
}

function succeed(stream: ServerHttp2Stream, reply: Readable): Promise<void> {
  stream.respond(REPLY_HEADERS, { waitForTrailers: true });
  stream.once('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' }));
  return pipeline(reply, stream);
}

/** Passes a call and its reply on as opaque bytes. Only a status from the plugin itself ends it well. */
function forward(stream: ServerHttp2Stream, method: string, plugin: Plugin): Promise<void> {
  return new Promise((resolve, reject) => {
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
  });
}
