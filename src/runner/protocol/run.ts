import type { Plan } from './plan.ts';
import type { Problem } from './problem.ts';
import type { State } from './state.ts';

/** Enough about a controller to tell, from the same host, whether it is still running. Only a runner interprets it. */
export interface ProcessIdentity {
  instance: string;
  host: string;
  /** Pods on the host's network share its name, so this is what tells them apart. */
  podUid?: string | undefined;
  bootId?: string | undefined;
  pidNamespace?: string | undefined;
  pid: number;
  /** In clock ticks since boot. It tells a process from a later one with the same PID. */
  startTime?: string | undefined;
}

export interface RunReference {
  id: string;
  /** The controller that began it. */
  process: ProcessIdentity;
}

/** Whether a run's processes are alive. Undefined means that the runner cannot see them. */
export interface Sighting {
  controller: boolean | undefined;
  tofu: boolean | undefined;
}

/** With a plan that is not saved, tofu plans again with the same options, and applies that. */
export type StateCommand = { type: 'apply'; plan: Plan } | { type: 'forget'; addresses: string[] };

/** How long an execution may go on without word from its controller. */
export interface ClaimTerms {
  remainingMs: number;
  graceMs: number;
  /** A tofu that wakes after the grace is killed then, since no backend would stop it from writing over a later state. */
  hasBackend: boolean;
}

export interface Execution {
  /** By this, `probe` finds its processes again. */
  runId: string;
  command: StateCommand;
  /** The state that the command was decided on. */
  before: State;
  claim: ClaimTerms;
}

export interface ExecutionSignals {
  /** Interrupts tofu, which then has time to save its state. */
  interrupt: AbortSignal;
  /** Ends tofu at once, also after an interrupt. */
  kill: AbortSignal;
  /** In a Pod, stops following the execution and leaves it running. */
  detach?: AbortSignal;
}

export interface ExecutionResult {
  problem?: Problem;
  /** After a failure, the last state that could be read. */
  state?: State | undefined;
}
