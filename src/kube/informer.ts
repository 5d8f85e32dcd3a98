import type { Logger } from 'pino';
import { hasCode, messageOf } from '../common/errors.ts';
import { parseExact } from '../common/json.ts';
import { pause } from '../common/timers.ts';
import { ApiError, type KubeClient, type Selection } from './client.ts';
import { type KubeObject, keyOf } from './objects.ts';
import type { Resource } from './resources.ts';

export interface InformerOptions<T, Summary> {
  client: KubeClient;
  log: Logger;
  resource: Resource;
  selection?: Selection;
  /** What to keep of each object. Memory grows with this, not with the objects. */
  summarize: (object: T) => Summary;
  /** `now` is absent after a deletion. Also called for unchanged objects when the list is read again. */
  onChange: (key: string, now: Summary | undefined, before: Summary | undefined) => void;
  /** How long the server is asked to keep one watch open, at least. */
  watchSeconds?: number;
}

/** `absent`: the API server does not serve the kind, so there are no such objects. */
export type InformerState = 'starting' | 'synced' | 'absent';

type WatchEvent<T> =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: T }
  | { type: 'ERROR'; object: { code: number; message: string } };

const MAX_RETRY_MS = 5000;
/** The version is invalid, its kind is gone, it has expired, or it is ahead of an etcd that was restored. */
const PLACE_IS_LOST = [400, 404, 410, 504];

/**
 * Lists a kind and follows its changes until stopped. client-node's informer ends at the first error, never
 * notices a silent connection, and can neither page nor watch metadata alone.
 */
export class Informer<T extends KubeObject, Summary> {
  /** Resolves once the first list is in, the kind has turned out not to exist, or `run` has ended. */
  readonly started: Promise<void>;
  readonly #options: InformerOptions<T, Summary>;
  #onStarted = (): void => {};
  #items = new Map<string, Summary>();
  #state: InformerState = 'starting';
  #resourceVersion: string | undefined;
  #failure: unknown;

  constructor(options: InformerOptions<T, Summary>) {
    this.#options = options;
    this.started = new Promise((resolve) => {
      this.#onStarted = resolve;
    });
  }

  get items(): ReadonlyMap<string, Summary> {
    return this.#items;
  }

  get state(): InformerState {
    return this.#state;
  }

  /** Why `items` may be out of date, if the last request failed. */
  get failure(): unknown {
    return this.#failure;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { log, resource } = this.#options;
    let failures = 0;
    let lastProblem = '';
    while (!signal.aborted) {
      const startedAt = performance.now();
      try {
        this.#resourceVersion ??= await this.#list();
        await this.#watch(this.#resourceVersion, signal);
        lastProblem = '';
      } catch (error) {
        if (signal.aborted) break;
        this.#failure = error;
        // A server that is away, overloaded or not yet sure of our rights is the last that needs a full list.
        if (hasCode(error, ...PLACE_IS_LOST)) this.#resourceVersion = undefined;
        if (hasCode(error, 404) && this.#items.size === 0) this.#enter('absent');
        const problem = messageOf(error);
        const level = hasCode(error, 404, 410) ? 'info' : 'warn';
        if (problem !== lastProblem) log[level]({ ...resource, problem }, 'cannot watch; trying again');
        lastProblem = problem;
      }
      failures = performance.now() - startedAt > MAX_RETRY_MS ? 0 : failures + 1;
      const waitMs = Math.min(100 * 2 ** failures, MAX_RETRY_MS) * (0.5 + Math.random() / 2);
      await pause(waitMs, signal);
    }
    this.#onStarted();
  }

  #enter(state: InformerState): void {
    this.#state = state;
    this.#onStarted();
  }

  async #list(): Promise<string> {
    const { client, resource, selection = {} } = this.#options;
    const listed = new Map<string, Summary>();
    let resourceVersion = '';
    for await (const page of client.pages<T>(resource, selection)) {
      for (const object of page.items) {
        const summary = this.#summarize(object);
        if (summary !== undefined) listed.set(keyOf(object.metadata), summary);
      }
      resourceVersion = page.metadata.resourceVersion;
    }
    const before = this.#items;
    this.#items = listed;
    for (const [key, summary] of before) if (!listed.has(key)) this.#notify(key, undefined, summary);
    for (const [key, summary] of listed) this.#notify(key, summary, before.get(key));
    this.#enter('synced');
    return resourceVersion;
  }

  async #watch(resourceVersion: string, stop: AbortSignal): Promise<void> {
    const { client, resource, selection = {}, watchSeconds = 45 } = this.#options;
    const seconds = Math.ceil(watchSeconds * (1 + Math.random() / 3));
    const connection = new AbortController();
    const close = (): void => connection.abort();
    // A live server ends the watch by itself, so one that outlasts its time is a dead connection.
    const overdue = setTimeout(close, seconds * 1000 + Math.min(seconds * 1000, 10_000));
    stop.addEventListener('abort', close);
    try {
      stop.throwIfAborted();
      const from = { resourceVersion, timeoutSeconds: String(seconds) };
      const input = await client.watch(resource, selection, from, connection.signal);
      this.#failure = undefined;
      let partial = '';
      for await (const chunk of input.setEncoding('utf8')) {
        const lines = (chunk as string).split('\n');
        lines[0] = partial + lines[0];
        partial = lines.pop() ?? '';
        for (const line of lines) if (line) this.#apply(parseExact(line) as WatchEvent<T>);
      }
    } finally {
      clearTimeout(overdue);
      stop.removeEventListener('abort', close);
      close();
    }
  }

  #apply(event: WatchEvent<T>): void {
    if (event.type === 'ERROR') throw new ApiError(event.object.code, event.object.message);
    this.#resourceVersion = event.object.metadata.resourceVersion;
    if (event.type === 'BOOKMARK') return;
    const key = keyOf(event.object.metadata);
    const before = this.#items.get(key);
    const now = event.type === 'DELETED' ? undefined : this.#summarize(event.object);
    if (now === undefined) this.#items.delete(key);
    else this.#items.set(key, now);
    this.#notify(key, now, before);
  }

  /** An object that cannot be read stays as it was last known, since it must not be taken for deleted. */
  #summarize(object: T): Summary | undefined {
    const { log, resource, summarize } = this.#options;
    const key = keyOf(object.metadata);
    try {
      return summarize(object);
    } catch (error) {
      log.error(
        { kind: resource.kind, key, problem: messageOf(error) },
        'cannot read an object; going on with the others',
      );
      return this.#items.get(key);
    }
  }

  #notify(key: string, now: Summary | undefined, before: Summary | undefined): void {
    try {
      this.#options.onChange(key, now, before);
    } catch (error) {
      this.#options.log.error({ key, err: error }, 'cannot handle a change');
    }
  }
}
