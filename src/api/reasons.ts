/** These wait for a person, and count as errors. */
export type BlockReason = 'Interrupted' | 'StateLocked' | 'StateMissing' | 'StateConflict';

export type UpToDateReason =
  | BlockReason
  | 'NoChanges'
  | 'Applying'
  | 'Planning'
  | 'ApplyFailed'
  | 'RetriesExhausted'
  | 'Drifted'
  | 'NotConverging'
  | 'PlanOnly'
  | 'AwaitingApproval'
  | 'PolicyDenied'
  | 'OutsideWindow'
  | 'WaitingForDependency'
  | 'WaitingForRunner';
