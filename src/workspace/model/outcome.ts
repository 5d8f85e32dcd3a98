import type { BlockReason, UpToDateReason } from '../../api/reasons.ts';
import type { HoldStatus, Progress } from '../../api/steering-schema.ts';
import type { ReadyReason } from '../../crossplane/conditions.ts';
import type { Failure } from '../../crossplane/failure.ts';

export type HoldDetails = Omit<HoldStatus, 'reason'>;

export interface UpToDate {
  reason: UpToDateReason;
  message?: string;
  /** What the message asks for or waits for, as fields. */
  hold?: HoldDetails | undefined;
}

/** What the conditions are to say. A condition that it leaves out stays as it was. */
export interface Verdict {
  synced?: true | 'paused' | Failure;
  ready?: ReadyReason | undefined;
  upToDate?: UpToDate;
  progress?: Progress;
}

/** How a reconcile ended. Without `synced`, no status is written. */
export interface Outcome extends Verdict {
  /**
   * When the next reconcile is due: at the `poll` interval, after a backoff (`retry`), `soon` because another pod is at
   * work, at once to `verify` an apply or to start `again`, at its `turn` in a runner Pod, or only when something
   * changes (`stop`).
   */
  next: 'poll' | 'retry' | 'soon' | 'verify' | 'again' | 'turn' | 'stop';
  /** Brings the next poll forward to this time. */
  wakeAt?: number | undefined;
}

/** Going on could lose or duplicate real things, so the Workspace waits for a person. */
export class Blocked extends Error {
  readonly reason: BlockReason;
  readonly hold: HoldDetails;

  constructor(reason: BlockReason, message: string, hold: HoldDetails) {
    super(message);
    this.reason = reason;
    this.hold = hold;
  }
}

/** Waiting ends the reconcile, so it holds no slot. A change to one of those Workspaces starts the next. */
export function waiting(message: string, workspaces?: string[]): Outcome {
  return { next: 'poll', synced: true, upToDate: { reason: 'WaitingForDependency', message, hold: { workspaces } } };
}

export function heldByPlanOnly(consequence: string): Outcome {
  return {
    next: 'poll',
    synced: true,
    upToDate: { reason: 'PlanOnly', message: `the provider runs with --plan-only, so ${consequence}` },
  };
}
