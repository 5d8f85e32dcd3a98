import type { Logger } from 'pino';
import { sha256 } from '../common/digest.ts';
import { hasCode, messageOf } from '../common/errors.ts';
import { every } from '../common/timers.ts';
import type { KubeClient } from '../kube/client.ts';
import { Informer } from '../kube/informer.ts';
import { type Lease, microTime } from '../kube/leader.ts';
import { keyOf, nameOf, type ObjectName } from '../kube/objects.ts';
import { LEASES } from '../kube/resources.ts';

/** Rendezvous hashing: a member that comes or goes moves only its own share. */
export function ownerOf(key: string, members: Iterable<string>): string | undefined {
  let best = { member: undefined as string | undefined, score: '' };
  for (const member of members) {
    const score = sha256(`${member} ${key}`);
    if (score > best.score) best = { member, score };
  }
  return best.member;
}

export interface ReplicaOptions {
  client: KubeClient;
  log: Logger;
  namespace: string;
  /** Replicas of one group share the Workspaces. */
  group: string;
  id: string;
  host: string;
  beatMs: number;
}

const GROUP_LABEL = 'opentofu.upbound.io/replica-group';
const MISSED_BEATS = 4;

/**
 * Each replica is a Lease. One that misses four beats is deleted by the others. Beats are counted, not seconds, so
 * neither clock skew nor an absent API server can make a replica take the others for dead.
 */
export class Replicas {
  readonly #options: ReplicaOptions;
  readonly #name: ObjectName;
  /** The resourceVersion of each Lease of the group. */
  #leases: ReadonlyMap<string, string> = new Map();
  /** For each other Lease, how many of our own beats the watch has shown since that one changed. */
  readonly #silence = new Map<string, number>();
  #hasJoined = false;

  constructor(options: ReplicaOptions) {
    const { namespace, group, id } = options;
    this.#options = options;
    this.#name = { namespace, name: `provider-opentofu-replica-${group}-${id}` };
  }

  get hasJoined(): boolean {
    return this.#hasJoined;
  }

  owns(key: string): boolean {
    return ownerOf(key, this.#leases.keys()) === keyOf(this.#name);
  }

  /** Leaves as soon as it is told to stop. Applies that are still running are covered by their claims. */
  async hold(signal: AbortSignal, onChange: () => void): Promise<void> {
    const { client, log, beatMs } = this.#options;
    const warn = (error: unknown): void =>
      log.warn({ problem: messageOf(error) }, "cannot update this replica's Lease");
    void this.#watch(signal, onChange);
    await every(beatMs, signal, () => this.#beat().catch(warn), 0);
    await client.delete(LEASES, this.#name).catch(warn);
  }

  #watch(signal: AbortSignal, onChange: () => void): Promise<void> {
    const { client, log, namespace, group } = this.#options;
    const informer: Informer<Lease, string> = new Informer({
      client,
      log,
      resource: LEASES,
      selection: { namespace, labelSelector: `${GROUP_LABEL}=${group}`, metadataOnly: true },
      summarize: ({ metadata }) => metadata.resourceVersion,
      onChange: (key, now, before) => {
        this.#leases = informer.items;
        this.#hasJoined ||= this.#leases.has(keyOf(this.#name));
        if (now === before) return;
        this.#noteBeat(key, now !== undefined);
        if (now !== undefined && before !== undefined) return;
        log.info({ replicas: this.#leases.size }, 'the replicas have changed');
        onChange();
      },
    });
    return informer.run(signal);
  }

  async #beat(): Promise<void> {
    const { client, group, host, beatMs } = this.#options;
    const spec = {
      holderIdentity: host,
      renewTime: microTime(),
      leaseDurationSeconds: Math.ceil((beatMs * MISSED_BEATS) / 1000),
    };
    try {
      await client.merge(LEASES, this.#name, { spec });
    } catch (error) {
      if (!hasCode(error, 404)) throw error;
      await client.create<Lease>(LEASES, { metadata: { ...this.#name, labels: { [GROUP_LABEL]: group } }, spec });
    }
  }

  #noteBeat(key: string, isAlive: boolean): void {
    if (!isAlive) this.#silence.delete(key);
    else if (key === keyOf(this.#name)) this.#evictSilent();
    else this.#silence.set(key, 0);
  }

  #evictSilent(): void {
    for (const [key, missed] of this.#silence) {
      this.#silence.set(key, missed + 1);
      if (missed < MISSED_BEATS) continue;
      // With its resourceVersion, so that a beat at the last moment saves it.
      this.#options.client.delete(LEASES, { ...nameOf(key), resourceVersion: this.#leases.get(key) }).catch(() => {});
    }
  }
}
