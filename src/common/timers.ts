import { setTimeout as delay } from 'node:timers/promises';

/** Waits that long, or until the signal fires. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return delay(ms, undefined, { signal }).catch(() => {});
}

/** Does a chore after each interval until `done`. One that fails is simply done again. */
export async function every(
  intervalMs: number,
  done: AbortSignal,
  chore: () => Promise<void>,
  firstMs = intervalMs,
): Promise<void> {
  for (await pause(firstMs, done); !done.aborted; await pause(intervalMs, done)) await chore().catch(() => {});
}

/** Whether the work ends, in whichever way, within that time. */
export async function endsWithin(work: Promise<unknown>, ms: number): Promise<boolean> {
  const ended = new AbortController();
  const end = (): void => ended.abort();
  work.then(end, end);
  await pause(ms, ended.signal);
  return ended.signal.aborted;
}
