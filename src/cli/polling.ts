import { setTimeout as delay } from 'node:timers/promises';
import { findCause } from '../common/errors.ts';
import { ApiError } from '../kube/client.ts';

const FIRST_INTERVAL_MS = 100;
const LONGEST_INTERVAL_MS = 1000;
const OUTAGE_PATIENCE_MS = 60_000;

/** Asks until the answer is true, or false once the time is up. It outlasts a restart of the API server. */
export async function pollUntil(isDone: () => Promise<boolean>, timeoutMs = Infinity): Promise<boolean> {
  const deadline = performance.now() + timeoutMs;
  let answeredAt = performance.now();
  for (let intervalMs = FIRST_INTERVAL_MS; ; intervalMs = Math.min(intervalMs * 1.15, LONGEST_INTERVAL_MS)) {
    try {
      if (await isDone()) return true;
      answeredAt = performance.now();
    } catch (error) {
      const code = findCause(error, ApiError)?.code;
      const isAway = code !== undefined && (code === 0 || code >= 500);
      if (!isAway || performance.now() - answeredAt > OUTAGE_PATIENCE_MS) throw error;
    }
    if (performance.now() >= deadline) return false;
    await delay(Math.min(intervalMs, deadline - performance.now()));
  }
}
