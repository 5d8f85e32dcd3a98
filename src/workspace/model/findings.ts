import type { Approver, LastApply } from '../../api/steering-schema.ts';
import type { AtProvider } from '../../api/workspace-schema.ts';
import type { Redactor } from '../../common/masking/redactor.ts';
import { truncate } from '../../common/text.ts';
import { Failure, type Stage } from '../../crossplane/failure.ts';
import type { Event } from '../../kube/events.ts';
import type { RunnerEvent } from '../../runner/protocol/events.ts';
import type { HoldDetails, Verdict } from './outcome.ts';

const MAX_MESSAGE_LENGTH = 6000;

/** Something that a step has learned, which is published even if a later step fails. Only `report/` reads these. */
export type Finding =
  | { type: 'status'; fields: AtProvider }
  | Event
  /** Goes along with `UpToDate`, and holds nothing. With `warning`, it is also that event when it first appears. */
  | { type: 'notice'; message: string; warning?: string; hold?: HoldDetails }
  | { type: 'drift'; subjects: string[] }
  | AppliedFinding
  | { type: 'deleted' }
  | Extract<RunnerEvent, { type: 'timing' }>
  /** Publishes the events so far at once, and with a verdict the status too. */
  | { type: 'interim'; verdict: Verdict | undefined }
  /** What the reconcile is waiting for until the next finding. The status says so if that takes long. */
  | { type: 'activity'; activity: string | undefined };

export type Operation = 'create' | 'update' | 'delete';

/** What was applied, and who allowed it. */
export type Audit = Pick<LastApply, 'planId' | 'revision'> & Approver;

interface AppliedFinding {
  type: 'applied';
  operation: Operation;
  hasChanges: boolean;
  seconds: number;
  /** Masked. Absent if it succeeded. */
  error: string | undefined;
  /** tofu refused to start, because of a lock or a stale plan. */
  isUntouched: boolean;
  audit: Audit;
}

/** A step with something to report. It yields its findings and returns its result, so call it with `yield*`. */
export type Steps<T> = AsyncGenerator<Finding, T, void>;

export const inStatus = (fields: AtProvider): Finding => ({ type: 'status', fields });

export const normalEvent = (reason: string, message: string): Event => ({ type: 'Normal', reason, message });
export const warningEvent = (reason: string, message: string): Event => ({ type: 'Warning', reason, message });

/** A message as it may be stored or shown. */
export function publishable(redactor: Pick<Redactor, 'mask'>, message: string): string {
  return truncate(redactor.mask(message), MAX_MESSAGE_LENGTH);
}

/** Gives an error the event reason and the prefix of that stage. An error that has no stage counts as `observe`. */
export async function* inStage<T>(stage: Stage, work: Steps<T> | Promise<T> | (() => T)): Steps<T> {
  try {
    if (typeof work === 'function') return work();
    return work instanceof Promise ? await work : yield* work;
  } catch (error) {
    throw error instanceof Failure ? error : new Failure(stage, error);
  }
}

export async function* announcing<T>(activity: string, work: () => Promise<T>): Steps<T> {
  yield { type: 'activity', activity };
  try {
    return await work();
  } finally {
    yield { type: 'activity', activity: undefined };
  }
}
