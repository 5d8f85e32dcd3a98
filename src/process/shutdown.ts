import { setMaxListeners } from 'node:events';
import { Interruption } from '../common/interruption.ts';

/** With the default grace, all is over 25 s after SIGTERM, which leaves time to save before Kubernetes kills at 30. */
const MIN_INTERRUPT_GRACE_MS = 10_000;
const MAX_INTERRUPT_GRACE_MS = 60_000;

/** Ends work in two steps: plans at once, applies when their grace has run out. */
export class Shutdown {
  readonly #plans = new AbortController();
  readonly #applies = new AbortController();

  constructor() {
    // Every watch and every running reconcile listens.
    setMaxListeners(0, this.plans, this.applies);
  }

  get plans(): AbortSignal {
    return this.#plans.signal;
  }

  get applies(): AbortSignal {
    return this.#applies.signal;
  }

  begin(why: string, graceMs: number): void {
    const interruptGraceMs = Math.min(Math.max(graceMs / 2, MIN_INTERRUPT_GRACE_MS), MAX_INTERRUPT_GRACE_MS);
    const reason = new Interruption('shutdown', why, interruptGraceMs);
    this.#plans.abort(reason);
    setTimeout(() => this.#applies.abort(reason), graceMs).unref();
  }
}
