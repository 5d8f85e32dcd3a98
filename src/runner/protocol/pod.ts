import type { Secrets } from '../../common/masking/redactor.ts';
import type { Stream } from './events.ts';
import type { ClaimTerms, Execution, ExecutionResult, ExecutionSignals } from './run.ts';

// What a runner in a Pod has beyond one in the controller: its executions outlast the controller that began them.

export interface PodReference {
  namespace: string;
  name: string;
  uid: string;
}

/** An execution that an earlier session left behind, running or finished. */
export interface DetachedRun extends Omit<Execution, 'claim'> {
  /** What has to be masked in its output. */
  secrets: Secrets;
  isAcknowledged: boolean;
}

export interface InPod {
  pod: PodReference;
  detached: DetachedRun | undefined;
  /** Gives the events of the detached run from its beginning, and then goes on as `execute` does. */
  attach(signals: ExecutionSignals): Stream<ExecutionResult>;
  /** The runner interrupts tofu by itself once the last terms that it was given have run out. */
  extendClaim(terms: ClaimTerms): Promise<void>;
  /** Until then, the runner keeps the execution for the next session. */
  acknowledge(): Promise<void>;
}

/** The session is over, because its runner is gone, silent or answers with nonsense. An execution may be going on. */
export class RunnerLost extends Error {}
