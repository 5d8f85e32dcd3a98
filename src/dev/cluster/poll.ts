import { setTimeout as delay } from 'node:timers/promises';

/** Generous, for a busy machine. A shorter TEST_WAIT_MS makes a failing test fail sooner. */
export const waitMs = Number(process.env.TEST_WAIT_MS ?? 60_000);

export interface PollOptions {
  timeoutMs?: number;
  /** Adds what was last seen to the time-out's message. */
  explain?: () => string | Promise<string>;
}

type Falsy = false | null | undefined | 0 | '';

/** Returns the first truthy result of `probe`. An error that it throws ends the wait. */
export async function poll<T>(
  what: string,
  probe: () => T | Falsy | Promise<T | Falsy>,
  { timeoutMs = waitMs, explain }: PollOptions = {},
): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (let intervalMs = 40; ; intervalMs = Math.min(intervalMs * 1.5, 400)) {
    const result = await probe();
    if (result) return result;
    if (Date.now() >= deadline) break;
    await delay(intervalMs);
  }
  throw new Error(`timed out after ${timeoutMs / 1000}s waiting for ${what}\n${(await explain?.()) ?? ''}`.trimEnd());
}
