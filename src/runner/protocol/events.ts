import type { Interruption } from '../../common/interruption.ts';

export type TimedPhase = 'fetch' | 'init' | 'plan' | 'relayed-plan';

/** What happens to one resource during an apply. */
export interface ResourceEvent {
  type: 'resource';
  address: string;
  /** tofu's word for it, such as create, update, delete or read. */
  action: string;
  step: 'started' | 'complete' | 'errored';
  /** Secret, since an ID can be the secret itself. */
  id?: string | undefined;
}

export type RunnerEvent =
  /** A line of tofu's output. It is not masked. */
  | { type: 'log'; operation: string; text: string }
  /** A value to mask from now on, such as a sensitive output. */
  | { type: 'secret'; value: string }
  | { type: 'timing'; phase: TimedPhase; seconds: number; isSuccess: boolean }
  /** The module's files are in place. An inline module has neither field. */
  | { type: 'fetched'; revision: string | undefined; remoteSource: string | undefined }
  /** An execution has got as far as a resource, which proves that it holds the backend's lock. */
  | { type: 'begun'; at: string }
  | ResourceEvent
  /** An execution has written to the local state file. */
  | { type: 'stateChanged' }
  /** Disk or memory is running out. The caller stops the execution, since only it knows whether tofu may still save. */
  | { type: 'mustStop'; reason: Pick<Interruption, 'kind' | 'message' | 'graceMs'> }
  /** The disk was full, so resource events may be missing. */
  | { type: 'gaps' };

/** A long call. It yields events, and then returns its result or throws a `RunnerError`. */
export type Stream<T> = AsyncGenerator<RunnerEvent, T, void>;
