import type { Logger } from 'pino';
import type { Scope } from '../../api/common.ts';
import { FAMILIES, familyOf, WORKSPACE_KINDS } from '../../api/kinds.ts';
import type { Workspace } from '../../api/model.ts';
import { hasCode } from '../../common/errors.ts';
import { ReverseIndex } from '../../common/reverse-index.ts';
import type { KubeClient } from '../../kube/client.ts';
import { Informer } from '../../kube/informer.ts';
import { type KubeObject, keyOf, nameOf } from '../../kube/objects.ts';
import type { Urgency } from '../../scheduler/priority-queue.ts';
import type { Peer, PeerIndex } from '../model/managed.ts';
import { ReferenceWatcher } from './reference-watcher.ts';
import { type Summary, summarize } from './summary.ts';

interface WorkspaceIndexOptions {
  client: KubeClient;
  log: Logger;
  labelSelector: string;
  signal: AbortSignal;
  /** `now` is absent once the Workspace is gone, or no longer matches the selector. */
  onChange: (key: string, now: Summary | undefined, before: Summary | undefined) => void;
  /** Asks for a reconcile, because something that the Workspace goes by has changed. */
  wake: (key: string, urgency?: Urgency) => void;
}

/** The Workspaces of both scopes, by key, as the watches know them. */
export class WorkspaceIndex implements PeerIndex {
  readonly #options: WorkspaceIndexOptions;
  readonly #informers: Record<Scope, Informer<Workspace, Summary>>;
  readonly #references: ReferenceWatcher;
  readonly #dependents = new ReverseIndex();
  readonly #waiters = new ReverseIndex();

  constructor(options: WorkspaceIndexOptions) {
    const { client, log, labelSelector, signal, wake } = options;

    this.#options = options;
    this.#references = new ReferenceWatcher({ client, log }, signal, wake);
    const watch = (scope: Scope): Informer<Workspace, Summary> =>
      new Informer({
        client,
        log,
        resource: FAMILIES[scope].workspace,
        selection: { labelSelector },
        summarize,
        onChange: this.#onChange.bind(this),
      });
    this.#informers = { Cluster: watch('Cluster'), Namespaced: watch('Namespaced') };
  }

  async watch(): Promise<void> {
    await this.#references.start();
    await Promise.all(Object.values(this.#informers).map((informer) => informer.run(this.#options.signal)));
  }

  /** Resolves once both scopes have been listed, or the watches are stopped. */
  async listed(): Promise<void> {
    await Promise.all(Object.values(this.#informers).map(({ started }) => started));
  }

  get isWatching(): boolean {
    return Object.values(this.#informers).every(({ state }) => state !== 'starting');
  }

  /** A kind that is not installed has no objects to miss. */
  get isHealthy(): boolean {
    return this.isWatching && Object.values(this.#informers).every(({ failure }) => !failure || hasCode(failure, 404));
  }

  hasSeenDeletionOf({ metadata }: Workspace): boolean {
    const seen = this.get(keyOf(metadata));
    return seen?.uid === metadata.uid && seen.deleting;
  }

  get size(): number {
    return this.#informers.Cluster.items.size + this.#informers.Namespaced.items.size;
  }

  entries(): [string, Summary][] {
    return Object.values(this.#informers).flatMap(({ items }) => [...items]);
  }

  get(key: string): Summary | undefined {
    return this.#informerOf(key).items.get(key);
  }

  upstreamOf(key: string): string[] {
    return this.get(key)?.upstream ?? [];
  }

  dependentsOf(key: string): string[] {
    return [...this.#dependents.of(key)].filter((other) => this.get(other)?.hasFinalizer);
  }

  filter(matches: (other: Peer) => boolean): string[] {
    const keys: string[] = [];
    for (const { items } of Object.values(this.#informers))
      for (const [key, summary] of items) if (!summary.isPreview && matches(summary)) keys.push(key);
    return keys;
  }

  /** Asks the API server, since a watch may be behind. A kind that is not installed has no objects. */
  async liveUids(): Promise<string[]> {
    const uids: string[] = [];
    for (const kind of WORKSPACE_KINDS) {
      try {
        for await (const { items } of this.#options.client.pages<KubeObject>(kind, { metadataOnly: true })) {
          uids.push(...items.map(({ metadata }) => metadata.uid));
        }
      } catch (error) {
        if (!hasCode(error, 404) || this.#informers[kind.scope].items.size > 0) throw error;
      }
    }
    return uids;
  }

  #informerOf(key: string): Informer<Workspace, Summary> {
    return this.#informers[familyOf(nameOf(key)).workspace.scope];
  }

  #onChange(key: string, now: Summary | undefined, before: Summary | undefined): void {
    this.#references.track(key, now?.dependencies, before?.dependencies);
    this.#dependents.update(key, now?.upstream, before?.upstream);
    this.#waiters.update(key, now?.waitsFor, before?.waitsFor);
    this.#options.onChange(key, now, before);
    // The first list tells nothing new, and must not start every dependent at once.
    if (!before && this.#informerOf(key).state === 'starting') return;
    const isRewired = now?.upstream.join() !== before?.upstream.join();
    if (isRewired || now?.offering !== before?.offering)
      for (const dependent of this.#dependents.of(key)) this.#options.wake(dependent);
    if (now?.trigger !== before?.trigger || now?.upToDate !== before?.upToDate)
      for (const waiter of this.#waiters.of(key)) this.#options.wake(waiter);
    // The move may have been another replica's work.
    if (now?.movedFrom && now.movedFrom !== before?.movedFrom) this.#options.wake(now.movedFrom);
    for (const upstream of isRewired ? (before?.upstream ?? []) : [])
      if (this.get(upstream)?.deleting) this.#options.wake(upstream);
  }
}
