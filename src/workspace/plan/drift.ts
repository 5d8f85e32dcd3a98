import { changesOnlyOutputs, subjectsOf } from '../../runner/protocol/plan.ts';
import { exists } from '../../runner/protocol/state.ts';
import { reportDrift } from '../../state/transitions/applied.ts';
import type { Unsettled } from '../model/cache.ts';
import type { Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import type { ReadyModule } from '../module/restore-state.ts';
import type { Observation } from './observe.ts';

export interface Drift {
  /** Whether someone wants something other than what was last applied. */
  inputsChanged: boolean;
  /** The resources on which the plan undoes an outside change. */
  reverted: string[];
}

/**
 * Tells changes that someone asked for from those that come from outside, and reports the latter. While a Workspace is
 * `unsettled`, its changes are more likely what the last apply left undone.
 */
export async function* assessDrift(
  { workspace, record }: Managed,
  module: ReadyModule,
  { plan, state, replacing, importing }: Observation,
  { planId, unsettled }: { planId: string | undefined; unsettled: Unsettled | undefined },
): Steps<Drift> {
  if (!plan.hasChanges || !exists(state)) return { inputsChanged: true, reverted: [] };
  const inputsChanged = Boolean(replacing ?? importing) || record.value.appliedInputsHash !== module.appliedInputsHash;
  const isAskedFor = inputsChanged || unsettled !== undefined;
  const isReporting = workspace.spec.forProvider.driftPolicy === 'Report';

  const refreshed = new Set(plan.drift.map(({ address }) => address));
  let undone = plan.changes.map(({ address }) => address).filter((address) => refreshed.has(address));
  // A resource can have drifted in one attribute and be asked to change in another, or only seem to have drifted.
  if (undone.length > 0 && isAskedFor && plan.savedAs) undone = await module.tofu.findReverted(plan);
  // A fix that someone applied with tofu is in the state, so only our earlier report tells that it is not ours.
  const stillPlanned = new Set(subjectsOf(plan));
  const reported = (record.value.reportedDrift ?? []).filter((each) => stillPlanned.has(each) && !refreshed.has(each));
  const reverted = [...new Set([...undone, ...reported])].sort();

  const isRefresh = !isReporting && changesOnlyOutputs(plan) && plan.drift.length === 0;
  const subjects = isAskedFor || isRefresh ? reverted : subjectsOf(plan);
  if (isReporting && !inputsChanged && subjects.length > 0) await record.update(reportDrift(subjects));
  const isNewPlan = planId === undefined || planId !== workspace.status?.atProvider?.plan?.id;
  if (subjects.length > 0 && isNewPlan) yield { type: 'drift', subjects };
  return { inputsChanged, reverted };
}
