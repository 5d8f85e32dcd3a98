import type { Logger } from 'pino';
import { CANCEL, PREVIEW_TTL } from '../api/annotations.ts';
import type { Workspace } from '../api/model.ts';
import { expiryOf, isPreview } from '../api/preview.ts';
import { formatDuration, LONGEST_TIMER_MS, parseDuration } from '../common/duration.ts';
import { messageOf } from '../common/errors.ts';
import { forwardAbort, Interruption } from '../common/interruption.ts';
import { every } from '../common/timers.ts';
import { keyOf } from '../kube/objects.ts';
import type { StopSignals } from '../runner/protocol/client.ts';
import type { Store } from '../state/store.ts';
import type { Services } from './context.ts';
import { acceptCancel, cancelRequest } from './requests/tokens.ts';

const CANCEL_RETRY_MS = 1000;
const PREVIEW_GRACE_MS = 2000;

/** All the ways in which a running reconcile is stopped: its timeout, a cancel, a handover and a shutdown. */
export class ReconcileControl {
  readonly timeoutMs: number;
  readonly log: Logger;
  readonly #workspace: Workspace;
  readonly #store: Store;
  readonly #plans = new AbortController();
  readonly #applies = new AbortController();
  readonly #ended = new AbortController();

  constructor(workspace: Workspace, { settings, store, log }: Services, shutdown: StopSignals) {
    const { metadata, spec } = workspace;
    const ownTimeoutMs = parseDuration(spec.forProvider.timeout ?? '');
    const limits: [name: string, ms: number][] = [
      ownTimeoutMs ? ['forProvider.timeout', ownTimeoutMs] : ['--timeout', settings.timeoutMs],
      [PREVIEW_TTL, Math.max((expiryOf(workspace) ?? Number.POSITIVE_INFINITY) - Date.now(), 0)],
    ];
    const [limit, limitMs] = limits.reduce((least, each) => (each[1] < least[1] ? each : least));
    this.timeoutMs = Math.min(limitMs, LONGEST_TIMER_MS);
    this.log = log.child({ workspace: keyOf(metadata), uid: metadata.uid });
    this.#workspace = workspace;
    this.#store = store;

    const timedOut = `timed out after ${formatDuration(this.timeoutMs)} (${limit})`;
    const timeout = setTimeout(
      () => this.#applies.abort(new Interruption('timeout', timedOut, this.#graceMs)),
      this.timeoutMs,
    );
    const links = [
      forwardAbort(shutdown.plans, this.#plans),
      forwardAbort(shutdown.applies, this.#applies),
      forwardAbort(this.#applies.signal, this.#plans),
    ];
    this.#ended.signal.addEventListener('abort', () => {
      clearTimeout(timeout);
      for (const unlink of links) unlink();
    });
  }

  /** A preview has no state to save, and others may be waiting for its slot. */
  get #graceMs(): number | undefined {
    return isPreview(this.#workspace) ? PREVIEW_GRACE_MS : undefined;
  }

  get uid(): string {
    return this.#workspace.metadata.uid;
  }

  get signals(): StopSignals {
    return { plans: this.#plans.signal, applies: this.#applies.signal };
  }

  /** For a token that has come since the reconcile began. It stops nothing until the record has it. */
  cancel(token: string): void {
    if (token === cancelRequest(this.#workspace)?.token) return;
    const settled = new AbortController();
    forwardAbort(this.#ended.signal, settled);
    const attempt = async (): Promise<void> => {
      try {
        if (await acceptCancel(await this.#store.load(this.#workspace.metadata), token))
          this.#applies.abort(new Interruption('cancel', `cancelled by the annotation ${CANCEL}`));
        settled.abort();
      } catch (error) {
        this.log.warn({ problem: messageOf(error) }, 'cannot cancel yet');
      }
    };
    void every(CANCEL_RETRY_MS, settled.signal, attempt, 0);
  }

  /** Drops a plan, but lets an apply finish under its claim. */
  handOver(): void {
    this.#plans.abort(new Interruption('handover', 'another pod serves the Workspace now', this.#graceMs));
  }

  end(): void {
    this.#ended.abort();
  }
}
