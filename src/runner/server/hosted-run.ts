import { forwardAbort, Interruption } from '../../common/interruption.ts';
import type { Stream } from '../protocol/events.ts';
import type { ClaimTerms, Execution, ExecutionResult, ExecutionSignals } from '../protocol/run.ts';
import type { Session } from '../protocol/runner.ts';
import { problemOf } from '../tofu/problems.ts';
import type { Backlog } from './backlog.ts';

const EXPIRED = 'the runner lost touch with the provider until the claim ran out (--claim-ttl)';

/** An execution that goes on whether or not a controller follows it, for as long as its claim lasts. */
export class HostedRun {
  readonly execution: Execution;
  readonly result: Promise<ExecutionResult>;
  isRunning = true;
  isAcknowledged = false;
  readonly #backlog: Backlog;
  readonly #interrupt = new AbortController();
  readonly #kill = new AbortController();
  #terms: ClaimTerms;
  /** The monotonic clock stands still while the machine is suspended, and the other can be set back. */
  #expiresAt = { wall: Number.POSITIVE_INFINITY, monotonic: Number.POSITIVE_INFINITY };
  #deadline: NodeJS.Timeout | undefined;
  /** Where the next controller begins to follow. The first has seen what came before the execution. */
  #from: number;

  constructor(session: Session, execution: Execution, backlog: Backlog, shutdown: AbortSignal) {
    this.execution = execution;
    this.#backlog = backlog;
    this.#from = backlog.length;
    this.#terms = execution.claim;
    this.extendClaim(execution.claim);
    const unlink = forwardAbort(shutdown, this.#interrupt);
    this.result = this.#run(session)
      .catch((error: unknown) => ({ problem: problemOf(error) }))
      .finally(() => {
        this.isRunning = false;
        unlink();
        clearTimeout(this.#deadline);
        backlog.close();
      });
  }

  extendClaim(terms: ClaimTerms): void {
    // A runner that was frozen reads terms which have long run out.
    if (performance.now() > this.#expiresAt.monotonic) {
      this.#expire();
      return;
    }
    const { remainingMs } = terms;
    this.#terms = terms;
    this.#expiresAt = { wall: Date.now() + remainingMs, monotonic: performance.now() + remainingMs };
    clearTimeout(this.#deadline);
    if (this.isRunning) this.#deadline = setTimeout(() => this.#expire(), remainingMs);
  }

  /** `gone` fires if the controller stops listening, which stops nothing. */
  async *attach({ interrupt, kill }: ExecutionSignals, gone: AbortSignal): Stream<ExecutionResult> {
    const links = [forwardAbort(kill, this.#kill), forwardAbort(interrupt, this.#interrupt)];
    try {
      yield* this.#backlog.follow(this.#from, gone);
      return await this.result;
    } finally {
      for (const unlink of links) unlink();
    }
  }

  detach(): void {
    this.#from = 0;
  }

  async #run(session: Session): Promise<ExecutionResult> {
    const events = session.execute(this.execution, { interrupt: this.#interrupt.signal, kill: this.#kill.signal });
    for (;;) {
      const { done, value } = await events.next();
      if (done) return value;
      this.#backlog.add(value);
      // Disk and memory do not wait for a controller to come back.
      if (value.type === 'mustStop')
        this.#stop(new Interruption(value.reason.kind, value.reason.message, value.reason.graceMs));
    }
  }

  #expire(): void {
    this.#stop(new Interruption('claim', EXPIRED, this.#terms.graceMs));
  }

  #stop(reason: Interruption): void {
    const { graceMs, hasBackend } = this.#terms;
    const lateMs = Math.max(performance.now() - this.#expiresAt.monotonic, Date.now() - this.#expiresAt.wall);
    if (hasBackend && lateMs > graceMs) this.#kill.abort(reason);
    this.#interrupt.abort(reason);
  }
}
