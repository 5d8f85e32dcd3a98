import { forwardAbort, Interruption } from '../../common/interruption.ts';
import type { Stream } from '../protocol/events.ts';
import type { Execution, ExecutionResult, ExecutionSignals } from '../protocol/run.ts';
import type { Session } from '../protocol/runner.ts';
import { problemOf } from '../tofu/problems.ts';
import type { Backlog } from './backlog.ts';
import type { ClaimDeadline } from './claim-deadline.ts';

interface Surroundings {
  backlog: Backlog;
  deadline: ClaimDeadline;
  shutdown: AbortSignal;
}

/** An execution that goes on whether or not a controller follows it, for as long as its claim lasts. */
export class HostedRun {
  readonly execution: Execution;
  readonly result: Promise<ExecutionResult>;
  isRunning = true;
  isAcknowledged = false;
  readonly #backlog: Backlog;
  readonly #interrupt = new AbortController();
  readonly #kill = new AbortController();
  readonly #deadline: ClaimDeadline;
  /** Where the next controller begins to follow. The first has seen what came before the execution. */
  #from: number;

  constructor(session: Session, execution: Execution, { backlog, deadline, shutdown }: Surroundings) {
    this.execution = execution;
    this.#backlog = backlog;
    this.#from = backlog.length;
    this.#deadline = deadline;
    deadline.extend(execution.claim);
    const expire = (): void => this.#stop(deadline.signal.reason);
    if (deadline.signal.aborted) expire();
    else deadline.signal.addEventListener('abort', expire);
    const unlink = forwardAbort(shutdown, this.#interrupt);
    this.result = this.#run(session)
      .catch((error: unknown) => ({ problem: problemOf(error) }))
      .finally(() => {
        this.isRunning = false;
        unlink();
        backlog.close();
      });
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

  #stop(reason: Interruption): void {
    if (this.#deadline.forbidsSaving) this.#kill.abort(reason);
    this.#interrupt.abort(reason);
  }
}
