import { Interruption } from '../../common/interruption.ts';
import type { ClaimTerms } from '../protocol/run.ts';

const EXPIRED = 'the runner lost touch with the provider until the claim ran out (--claim-ttl)';

/**
 * When a session's claim runs out, by this process's clocks. Terms count from their arrival, and a runner that was frozen
 * reads ones that have long run out. So they can only put off a deadline that has not passed yet.
 */
export class ClaimDeadline {
  readonly #expired = new AbortController();
  #terms: ClaimTerms | undefined;
  /** The monotonic clock stands still while the machine is suspended, and the other can be set back. */
  #expiresAt = { wall: Number.POSITIVE_INFINITY, monotonic: Number.POSITIVE_INFINITY };
  #timer: NodeJS.Timeout | undefined;

  get signal(): AbortSignal {
    return this.#expired.signal;
  }

  /** Whether a successor may be at work on a backend, so that tofu must not save. */
  get forbidsSaving(): boolean {
    return this.#terms?.hasBackend ? this.#lateMs > this.#terms.graceMs : false;
  }

  extend(terms: ClaimTerms): void {
    const { remainingMs, graceMs } = terms;
    const expire = (): void => this.#expired.abort(new Interruption('claim', EXPIRED, graceMs));
    if (this.#lateMs > 0) expire();
    if (this.signal.aborted) return;
    this.#terms = terms;
    this.#expiresAt = { wall: Date.now() + remainingMs, monotonic: performance.now() + remainingMs };
    clearTimeout(this.#timer);
    this.#timer = setTimeout(expire, remainingMs).unref();
  }

  get #lateMs(): number {
    return Math.max(performance.now() - this.#expiresAt.monotonic, Date.now() - this.#expiresAt.wall);
  }
}
