import { unlessAborted } from '../../common/interruption.ts';

interface Flight<T> {
  result: Promise<T>;
  stop: AbortController;
  waiters: number;
}

/** Lets callers with the same key wait for one run of the work, which is stopped only when the last has left. */
export class SharedWork<T> {
  readonly #flights = new Map<string, Flight<T>>();

  async join(key: string, signal: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    let flight = this.#flights.get(key);
    if (!flight) {
      const stop = new AbortController();
      flight = { result: work(stop.signal), stop, waiters: 0 };
      this.#flights.set(key, flight);
    }
    flight.waiters++;
    try {
      return await unlessAborted(flight.result, signal);
    } finally {
      if (--flight.waiters === 0) {
        this.#flights.delete(key);
        flight.stop.abort(signal.reason);
        // Its children must be gone before a shutdown may go on.
        await flight.result.catch(() => undefined);
      }
    }
  }
}
