import type { Logger } from 'pino';
import { messageOf } from '../common/errors.ts';
import { every } from '../common/timers.ts';

/** A pod that restarts more often than the interval must get to it too. */
const FIRST_WAIT_MS = 120_000;

/** Does a chore in the background until stopped, and logs how it went. An interval of 0 means never. */
export function startHousekeeping(
  what: string,
  { intervalMs, signal, log }: { intervalMs: number; signal: AbortSignal; log: Logger },
  chore: () => Promise<void>,
): void {
  const logged = (): Promise<void> =>
    chore().then(
      () => log.debug(`${what} done`),
      (error: unknown) => log.warn({ problem: messageOf(error) }, `${what} failed`),
    );
  if (intervalMs > 0) void every(intervalMs, signal, logged, Math.min(intervalMs, FIRST_WAIT_MS));
}
