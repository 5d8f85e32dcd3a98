const FIRST_BACKOFF_MS = 1000;
const MAX_BACKOFF_MS = 60_000;
const FIRST_APPLY_BACKOFF_MS = 5000;
const MAX_JITTER_FRACTION = 0.25;
const STARTUP_MS_PER_WORKSPACE = 1000;

/** The wait after that many failures in a row. */
export function backoffMs(failures: number): number {
  return Math.min(FIRST_BACKOFF_MS * 2 ** (failures - 1), MAX_BACKOFF_MS);
}

/** The wait after that many failed applies in a row. */
export function applyBackoffMs(failures: number, pollMs: number): number {
  return Math.min(FIRST_APPLY_BACKOFF_MS * 2 ** (failures - 1), pollMs);
}

/** `chance` is from 0 to 1. The cap keeps a short interval from being jittered down to nothing. */
export function pollDelayMs(intervalMs: number, jitterMs: number, chance: number): number {
  return intervalMs + (2 * chance - 1) * Math.min(jitterMs, intervalMs * MAX_JITTER_FRACTION);
}

/** Spreads the first checks after a start: over the whole interval for a fleet, over seconds for a few. */
export function firstCheckDelayMs(intervalMs: number, workspaces: number, chance: number): number {
  return chance * Math.min(intervalMs, workspaces * STARTUP_MS_PER_WORKSPACE);
}
