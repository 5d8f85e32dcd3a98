import { setTimeout as delay } from 'node:timers/promises';
import type { RunnerEvent } from '../protocol/events.ts';
import type { Frame } from './frames.ts';

// Keeps a runner that says too much from taking the controller's memory or time. An honest one stays well below all this.

const MIB = 1 << 20;

/** What one session may send in all. */
const LIMITS = {
  /** Only the end of it is held. */
  log: { most: 1024 * MIB, what: '1 GiB of output' },
  /** Compressed as it comes, and stored under a limit of its own. */
  content: { most: 8192 * MIB, what: '8 GiB of state' },
  /** The journal goes through them at each write. */
  resource: { most: 64 * MIB, what: '64 MiB of events about resources' },
  timing: { most: 64 << 10, what: '64 KiB of timings' },
};
/** What all sessions of one Pod may make the controller hold at a time. */
const MAX_HELD = 256 * MIB;

/** About what these take in memory. A secret is held in each of its encodings, and so is each piece of it. */
const BYTES_PER = { value: 48, secretByte: 16, secretPiece: 600 };
const SEPARATORS = /[\s,"'\\]+/g;

const SLOW_MS = 20;
const REST_FACTOR = 9;
/** A process that is suspended in the middle of the work seems to have taken far longer. */
const MAX_REST_MS = 15_000;

/** What one Pod may cost. It outlasts the connections to that Pod. */
export class Allowance {
  held = 0;
  #restUntil = 0;

  /** After slow work it rests, so that the Pod gets no more than a tenth of the time. */
  async pace<T>(work: () => T): Promise<T> {
    while (performance.now() < this.#restUntil)
      await delay(this.#restUntil - performance.now(), undefined, { ref: false });
    const startedAt = performance.now();
    try {
      return work();
    } finally {
      const ms = performance.now() - startedAt;
      if (ms > SLOW_MS) this.#restUntil = performance.now() + Math.min(REST_FACTOR * ms, MAX_REST_MS);
    }
  }
}

/** What one session, or one call outside a session, has cost. */
export class Budget {
  readonly allowance: Allowance;
  readonly #spent = new Map<string, number>();
  #held = 0;

  constructor(allowance: Allowance) {
    this.allowance = allowance;
  }

  spend(on: RunnerEvent['type'] | 'content' | 'result', { bytes, values }: Frame): void {
    const cost = bytes + (values + 1) * BYTES_PER.value;
    if (on in LIMITS) {
      const { most, what } = LIMITS[on as keyof typeof LIMITS];
      this.#spent.set(on, (this.#spent.get(on) ?? 0) + cost);
      if ((this.#spent.get(on) ?? 0) > most) throw new Error(`it has sent more than ${what} in one reconcile`);
    }
    if (on !== 'log' && on !== 'content') this.#hold(cost);
  }

  spendOnSecret(text: string): void {
    this.#hold(text.length * BYTES_PER.secretByte);
    for (const _ of text.matchAll(SEPARATORS)) this.#hold(BYTES_PER.secretPiece);
  }

  release(): void {
    this.allowance.held -= this.#held;
    this.#held = 0;
  }

  #hold(bytes: number): void {
    if (this.allowance.held + bytes > MAX_HELD)
      throw new Error(`what it has sent would take more than ${MAX_HELD / MIB} MiB to hold`);
    this.#held += bytes;
    this.allowance.held += bytes;
  }
}
