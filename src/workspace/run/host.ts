import type { Logger } from 'pino';
import type { RunnerPods } from '../../pods/pool.ts';
import type { ProcessIdentity } from '../../runner/protocol/run.ts';
import type { Runner } from '../../runner/protocol/runner.ts';

/** This pod, as the one that begins runs and takes them over. */
export interface RunHost {
  /** The one in this process. */
  runner: Runner;
  pods: RunnerPods;
  process: ProcessIdentity;
  claimTtlMs: number;
  /** Fires when the process begins to shut down. */
  shutdown: AbortSignal;
  log: Logger;
}
