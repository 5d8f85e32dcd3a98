import type { Workspace } from '../api/model.ts';
import { conditionOf } from '../crossplane/conditions.ts';
import { permissionsOf } from '../crossplane/policies.ts';

// Questions that are answered from the object alone.

export function isPaused(workspace: Workspace): boolean {
  return permissionsOf(workspace, true).paused;
}

export function isObserver(workspace: Workspace): boolean {
  return permissionsOf(workspace, true).observeOnly;
}

/** Paused, and the provider has said so, which it does only once the reconcile before has ended. */
export function isAtRest(workspace: Workspace): boolean {
  return isPaused(workspace) && conditionOf(workspace, 'Synced')?.reason === 'ReconcilePaused';
}

export function reasonOf(workspace: Workspace): string | undefined {
  return conditionOf(workspace, 'UpToDate')?.reason;
}

export function isApplying(workspace: Workspace): boolean {
  return reasonOf(workspace) === 'Applying' && !isAtRest(workspace);
}

export function hasFailed(workspace: Workspace): boolean {
  return conditionOf(workspace, 'Synced')?.reason === 'ReconcileError';
}

/** Whether the status is about an earlier spec. */
export function isBehind(workspace: Workspace): boolean {
  const seen = workspace.status?.conditions?.map(({ observedGeneration }) => observedGeneration ?? 0) ?? [];
  return Math.max(0, ...seen) < (workspace.metadata.generation ?? 0);
}

export function upToDateMessage(workspace: Workspace): string {
  return conditionOf(workspace, 'UpToDate')?.message ?? '';
}
