import { randomUUID } from 'node:crypto';
import type { Logger } from 'pino';
import { fingerprint } from '../common/digest.ts';
import { hasCode, messageOf } from '../common/errors.ts';
import { forwardAbort } from '../common/interruption.ts';
import type { KubeClient } from '../kube/client.ts';
import { Election, type ElectionOptions } from '../kube/leader.ts';
import { LEASES } from '../kube/resources.ts';
import { Replicas } from './replicas.ts';

/** The original provider's, so that its pod and ours never lead at once. */
const LEADER_LEASE = 'crossplane-leader-election-provider-opentofu';
/** A lost replica is noticed after five of these. */
const MAX_BEAT_MS = 5000;
/** Longer than it takes to notice that a replica is lost, and so to tell what it may have missed. */
const MISSED_WAKE_MS = 120_000;

export interface ShardOptions {
  client: KubeClient;
  log: Logger;
  /** Where the Leases are. */
  namespace: string;
  /** `leader`: one process serves all Workspaces and the others stand by. `replicas`: each serves a part. */
  mode: 'alone' | 'leader' | 'replicas';
  labelSelector: string;
  /** `id` stays the same when the container restarts, so that its pod keeps its Workspaces. */
  self: ElectionOptions['process'] & { id: string; host: string };
  claimTtlMs: number;
  stop: AbortSignal;
}

export interface Duties {
  serveWorkspaces(): Promise<void>;
  /** What only one replica may do at a time. */
  lead(term: AbortSignal): Promise<void>;
  /** Another process may be serving the same Workspaces by now. */
  onLeaseLost(why: string): void;
}

/** This process's part of the work. Nothing else knows whether a selector, an election or sharding decides it. */
export class Shard {
  /** Workspaces that do not match belong to another deployment, and are not even watched. */
  readonly labelSelector: string;
  /** Tells the Leases and runner Pods of deployments with different selectors apart. */
  readonly group: string;
  readonly #options: ShardOptions;
  readonly #election: Election;
  readonly #replicas: Replicas | undefined;
  /** When each Workspace of another replica last called for a reconcile. */
  readonly #foreignWakes = new Map<string, number>();
  #isStandby: boolean;

  static async create(options: ShardOptions): Promise<Shard> {
    const { client, namespace, labelSelector } = options;
    // Only the API server knows the syntax. Any other trouble with it is for the watches to wait out.
    if (labelSelector)
      await client.list(LEASES, { namespace, labelSelector, metadataOnly: true }).catch((cause: unknown) => {
        if (hasCode(cause, 400)) throw new Error(`--watch-label-selector is invalid: ${messageOf(cause)}`, { cause });
      });
    return new Shard(options);
  }

  private constructor(options: ShardOptions) {
    const { client, log, namespace, mode, labelSelector, self, claimTtlMs } = options;
    const { id, host, ...process } = self;
    const group = labelSelector ? fingerprint(labelSelector).slice(0, 8) : 'all';
    const lease = { namespace, name: labelSelector ? `${LEADER_LEASE}-${group}` : LEADER_LEASE };
    const beatMs = Math.min(MAX_BEAT_MS, claimTtlMs / 6);
    this.labelSelector = labelSelector;
    this.group = group;
    this.#options = options;
    this.#election = new Election({ client, log, lease, identity: `${host}_${randomUUID()}`, process });
    this.#replicas =
      mode === 'replicas' ? new Replicas({ client, log, namespace, group, id, host, beatMs }) : undefined;
    this.#isStandby = mode === 'leader';
  }

  /** A standby counts as ready, or a rolling update would wait for a Lease that the old pod never gives up. */
  isReady(isWatching: boolean): boolean {
    return this.#isStandby || (isWatching && (this.#replicas?.hasJoined ?? true));
  }

  /** Runs each duty whenever it is this process's, until told to stop. */
  async run({ serveWorkspaces, lead, onLeaseLost }: Duties): Promise<void> {
    const { mode, stop } = this.#options;
    const both = (): Promise<unknown> => {
      this.#isStandby = false;
      return Promise.all([serveWorkspaces(), mode === 'replicas' ? this.#wheneverLeading(lead) : lead(stop)]);
    };
    await (mode === 'leader' ? this.#election.lead(stop, onLeaseLost, both) : both());
  }

  /** Takes a part of the Workspaces until told to stop. `onChange` is called when `owns` may have other answers. */
  async join(onChange: () => void): Promise<void> {
    await this.#replicas?.hold(this.#options.stop, onChange);
  }

  owns(key: string): boolean {
    return this.#replicas?.owns(key) ?? true;
  }

  /** Notes that another replica's Workspace is due, in case that replica is lost before it gets to it. */
  leaveToOwner(key: string): void {
    this.#foreignWakes.set(key, performance.now());
  }

  /** For a Workspace that has just become ours. */
  mayHaveMissed(key: string): boolean {
    return performance.now() - (this.#foreignWakes.get(key) ?? Number.NEGATIVE_INFINITY) < MISSED_WAKE_MS;
  }

  forget(key: string): void {
    this.#foreignWakes.delete(key);
  }

  /** For work that can simply stop when the Lease is lost, and start again when it is won back. */
  async #wheneverLeading(work: Duties['lead']): Promise<void> {
    const { stop } = this.#options;
    while (!stop.aborted) {
      const term = new AbortController();
      const unlink = forwardAbort(stop, term);
      const onLost = (): void => term.abort();
      await this.#election.lead(stop, onLost, () => work(term.signal)).finally(unlink);
    }
  }
}
