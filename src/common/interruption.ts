export const INTERRUPTION_KINDS = ['timeout', 'shutdown', 'limit', 'memory', 'claim', 'cancel', 'handover'] as const;

/** Why work was told to stop: the reason of an AbortSignal. */
export class Interruption extends Error {
  readonly kind: (typeof INTERRUPTION_KINDS)[number];
  /** How long tofu then has to save its state and exit before it is killed. */
  readonly graceMs: number;

  constructor(kind: Interruption['kind'], message: string, graceMs = 60_000) {
    super(message);
    this.kind = kind;
    this.graceMs = graceMs;
  }
}

/** Aborts `target` along with `source`, until the returned function is called. AbortSignal.any leaks on Node 20. */
export function forwardAbort(source: AbortSignal, target: AbortController): () => void {
  const forward = (): void => target.abort(source.reason);
  if (source.aborted) forward();
  source.addEventListener('abort', forward);
  return () => source.removeEventListener('abort', forward);
}

/** Stops waiting for `work` when the signal fires. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
