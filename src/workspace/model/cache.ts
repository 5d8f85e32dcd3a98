/** What is kept about a Workspace from one reconcile to the next. A restart loses it, so nothing vital is here. */
export interface WorkspaceCache {
  /** Reconciles in a row that have failed. */
  failures: number;
  /** One that waits for a runner Pod is reconciled several times before its conditions show that. */
  wasReconciled?: boolean;
  unsettled?: Unsettled | undefined;
  /** When a check last came back clean. */
  inSyncAt?: number;
  /** When the last plan that succeeded began. */
  plannedAt?: number;
  /** If the last plan did not succeed, the `appliedInputsHash` that it had. */
  failedPlanOf?: string | undefined;
  /** Plans in a row that failed through the relay and then succeeded with plain tofu. */
  relayFailures?: { count: number; plansToSkip: number } | undefined;
  /** Whether the last reconcile left a plan or a denial, which a change to a policy may decide otherwise. */
  waitsOnPolicies?: boolean;
  /** Hash of the list of resources that was last found in place. */
  listedResources?: string;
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
