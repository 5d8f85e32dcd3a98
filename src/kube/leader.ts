import { setTimeout as delay } from 'node:timers/promises';
import type { Logger } from 'pino';
import { hasCode, messageOf } from '../common/errors.ts';
import { pause } from '../common/timers.ts';
import type { KubeClient } from './client.ts';
import type { KubeObject, ObjectName } from './objects.ts';
import { LEASES } from './resources.ts';

export interface Lease extends KubeObject {
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

export interface ElectionOptions {
  client: KubeClient;
  log: Logger;
  lease: ObjectName;
  identity: string;
  /** Goes on the Lease, so that the next process of the same pod need not wait for a holder that it can see has ended. */
  process: { description: string; hasEnded: (description: string) => Promise<boolean> };
  timing?: { leaseSeconds: number; renewDeadlineMs: number; retryMs: number };
}

/** A leader that cannot renew gives up 15 s before another may start, which is time to interrupt its runs. */
const TIMING = { leaseSeconds: 60, renewDeadlineMs: 45_000, retryMs: 2000 };

const HOLDER_PROCESS = 'opentofu.upbound.io/holder-process';

/** The API server insists on six decimals. */
export function microTime(): string {
  return new Date().toISOString().replace('Z', '000Z');
}

/** Leader election that is compatible with client-go's. Expiry goes by our own clock, so skew does not matter. */
export class Election {
  readonly #options: Required<ElectionOptions>;
  #seen = { resourceVersion: '', at: 0 };

  constructor(options: ElectionOptions) {
    this.#options = { timing: TIMING, ...options };
  }

  /** Runs `work` once elected, and gives up the Lease when it ends. `onLost` must make it end. */
  async lead(stop: AbortSignal, onLost: (why: string) => void, work: () => Promise<unknown>): Promise<void> {
    const { log, timing, identity } = this.#options;
    let askedAt = performance.now();
    // The Lease runs from when it was written, and the answer may have been long on its way.
    while ((await this.#attempt()) !== 'held' || performance.now() - askedAt >= timing.renewDeadlineMs) {
      await pause(timing.retryMs, stop);
      if (stop.aborted) return;
      askedAt = performance.now();
    }
    log.info({ identity }, 'elected leader');
    const done = new AbortController();
    const renewing = this.#keep(askedAt, done.signal, onLost);
    try {
      await work();
    } finally {
      done.abort();
      if (await Promise.race([renewing, delay(timing.retryMs, false)])) await this.#release();
    }
  }

  /** Whether the Lease is still ours at the end. */
  async #keep(heldSince: number, done: AbortSignal, onLost: (why: string) => void): Promise<boolean> {
    const { timing } = this.#options;
    let isLost = false;
    const lose = (why: string): void => {
      if (!isLost) onLost(why);
      isLost = true;
    };
    // A timer, because a request can hang for longer than there is time.
    const expireIn = (ms: number): NodeJS.Timeout =>
      setTimeout(() => lose('the provider could not renew its leader Lease'), ms);
    let deadline = expireIn(timing.renewDeadlineMs - (performance.now() - heldSince));
    while (!isLost) {
      await pause(timing.retryMs, done);
      if (done.aborted || isLost) break;
      const askedAt = performance.now();
      const result = await this.#attempt();
      if (result === 'taken') lose('another pod took the leader Lease');
      if (result !== 'held') continue;
      clearTimeout(deadline);
      deadline = expireIn(timing.renewDeadlineMs - (performance.now() - askedAt));
    }
    clearTimeout(deadline);
    return !isLost;
  }

  async #attempt(): Promise<'held' | 'taken' | 'unknown'> {
    const { client, log, lease: name, identity, timing } = this.#options;
    try {
      const lease = await client.get<Lease>(LEASES, name);
      const { holderIdentity: holder, leaseDurationSeconds = 0, leaseTransitions = -1 } = lease?.spec ?? {};
      const isCurrent =
        lease && holder && holder !== identity && this.#unchangedForMs(lease) < leaseDurationSeconds * 1000;
      if (isCurrent && !(await this.#hasHolderEnded(lease))) return 'taken';
      const takeover = holder === identity ? {} : { acquireTime: microTime(), leaseTransitions: leaseTransitions + 1 };
      const spec = {
        ...lease?.spec,
        ...takeover,
        holderIdentity: identity,
        leaseDurationSeconds: timing.leaseSeconds,
        renewTime: microTime(),
      };
      const annotations = {
        ...lease?.metadata.annotations,
        [HOLDER_PROCESS]: `${identity} ${this.#options.process.description}`,
      };
      await (lease
        ? client.replace(LEASES, { metadata: { ...lease.metadata, annotations }, spec })
        : client.create<Lease>(LEASES, { metadata: { ...name, annotations }, spec }));
      return 'held';
    } catch (error) {
      if (!hasCode(error, 409)) log.warn({ problem: messageOf(error) }, 'cannot update the leader Lease');
      return 'unknown';
    }
  }

  /** Another program that takes the Lease leaves the annotation as it is, so that begins with the holder that it is about. */
  async #hasHolderEnded({ metadata, spec }: Lease): Promise<boolean> {
    const [, holder, description] = metadata.annotations?.[HOLDER_PROCESS]?.match(/^(\S+) (.+)$/) ?? [];
    return (
      description !== undefined &&
      holder === spec?.holderIdentity &&
      this.#options.process.hasEnded(description).catch(() => false)
    );
  }

  #unchangedForMs({ metadata: { resourceVersion } }: Lease): number {
    if (resourceVersion !== this.#seen.resourceVersion) this.#seen = { resourceVersion, at: performance.now() };
    return performance.now() - this.#seen.at;
  }

  async #release(): Promise<void> {
    const { client, log, lease: name, identity } = this.#options;
    try {
      const lease = await client.get<Lease>(LEASES, name);
      if (lease?.spec?.holderIdentity !== identity) return;
      await client.replace(LEASES, { ...lease, spec: { ...lease.spec, holderIdentity: '', leaseDurationSeconds: 1 } });
    } catch (error) {
      log.warn({ problem: messageOf(error) }, 'cannot release the leader Lease');
    }
  }
}
