/** What is kept about a Workspace from one reconcile to the next. A restart loses it, so nothing vital is here. */
export interface WorkspaceCache {
  /** Reconciles in a row that have failed. */
  failures: number;
  /** One that waits for a runner Pod is reconciled several times before its conditions show that. */
  wasReconciled?: boolean;
  unsettled?: Unsettled | undefined;
  /** When a check last came back clean. */
  inSyncAt?: number;
  /** An observer's record has no `appliedInputsHash`, so this is the hash of the inputs of its last clean check. */
  observedInputsHash?: string;
  /** When the last check that gave a plan began. */
  checkedAt?: number;
  /** Fast checks in a row that were not clean although the ordinary plan was. */
  falseAlarms?: { count: number; checksToSkip: number } | undefined;
  /** The last run of another pod that an event has said we wait for. */
  awaitedRun?: string;
}

/** Applies in a row after which no check has come back clean. */
export interface Unsettled {
  /** The count starts again when either of these changes. */
  appliedInputsHash: string;
  reconcileTriggerHash: string;
  applies: number;
  /** What the last of them changed. */
  subjects: string[];
  lastAt: number;
}
