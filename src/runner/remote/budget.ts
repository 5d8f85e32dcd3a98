import type { RunnerEvent } from '../protocol/events.ts';

const MIB = 1 << 20;

/** What one session may send in all. tofu's own limits keep an honest runner well below these. */
const LIMITS = {
  /** Only the end of it is held. */
  log: { most: 1024 * MIB, what: '1 GiB of output' },
  /** Compressed as it comes, and stored under a limit of its own. */
  content: { most: 8192 * MIB, what: '8 GiB of state' },
  /** Held until the reconcile ends. */
  held: { most: 128 * MIB, what: '128 MiB of events and results' },
  secrets: { most: 16 * MIB, what: '16 MiB of values to mask' },
  timings: { most: 100, what: '100 timings' },
};

/** About what even the smallest message costs to handle and to hold. */
const LEAST_BYTES = 128;

/** Keeps a runner that never stops talking from filling the controller's memory. */
export class Budget {
  readonly #spent = new Map<keyof typeof LIMITS, number>();

  spend(on: RunnerEvent['type'] | 'content' | 'result', bytes: number): void {
    const kind =
      on === 'log' || on === 'content' ? on : on === 'secret' ? 'secrets' : on === 'timing' ? 'timings' : 'held';
    const total = (this.#spent.get(kind) ?? 0) + (kind === 'timings' ? 1 : Math.max(bytes, LEAST_BYTES));
    this.#spent.set(kind, total);
    if (total > LIMITS[kind].most) throw new Error(`it has sent more than ${LIMITS[kind].what} in one reconcile`);
  }
}
