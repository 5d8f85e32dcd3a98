import type { Condition } from '../api/common.ts';
import { kubeTime } from '../kube/objects.ts';

export type ConditionUpdate = Omit<Condition, 'lastTransitionTime'>;

export function conditionOf(object: { status?: { conditions?: Condition[] } }, type: string): Condition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === type);
}

/** Conditions of other types are kept, and one that says the same as before keeps its time. */
export function withConditions(current: Condition[] | undefined, updates: ConditionUpdate[]): Condition[] {
  const byType = new Map(current?.map((condition) => [condition.type, condition]));
  for (const update of updates) {
    const before = byType.get(update.type);
    const fields = ['status', 'reason', 'message', 'observedGeneration'] as const;
    if (!before || fields.some((field) => before[field] !== update[field])) {
      byType.set(update.type, { ...update, lastTransitionTime: kubeTime() });
    }
  }
  return [...byType.values()];
}

export type ReadyReason = 'Available' | 'Creating' | 'Deleting';

export function ready(reason: ReadyReason): ConditionUpdate {
  return { type: 'Ready', status: reason === 'Available' ? 'True' : 'False', reason };
}

export const SYNCED: ConditionUpdate = { type: 'Synced', status: 'True', reason: 'ReconcileSuccess' };

export function notSynced(reason: 'ReconcileError' | 'ReconcilePaused', message: string): ConditionUpdate {
  return { type: 'Synced', status: 'False', reason, message };
}
