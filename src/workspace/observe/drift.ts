import { reportDrift } from '../../state/transitions/applied.ts';
import { listSome } from '../../text.ts';
import { changesOnlyOutputs, subjectsOf } from '../../tofu/plan.ts';
import { revertedIn } from '../../tofu/plan-json.ts';
import { readChanges } from '../../tofu/show.ts';
import { exists } from '../../tofu/state.ts';
import type { Situation } from '../decide.ts';
import type { Pass, Site } from '../pass.ts';
import { recordEvent } from '../report/events.ts';
import type { Observation } from './observe.ts';

/** Tells changes that someone asked for from those that come from outside, and reports the latter. */
export async function assessDrift(
  pass: Pass,
  site: Site,
  { plan, state, replacing }: Observation,
): Promise<Pick<Situation, 'inputsChanged' | 'reverted'>> {
  const { workspace, record, findings, memory } = pass;
  if (!plan.hasChanges || !exists(state)) return { inputsChanged: true, reverted: [] };
  const planId = findings.atProvider.plan?.id;
  const isNewPlan = planId === undefined || planId !== workspace.status?.atProvider?.plan?.id;
  const inputsChanged = replacing !== undefined || record.value.applied !== site.desired;
  const isReporting = workspace.spec.forProvider.driftPolicy === 'Report';

  const changed = new Set(plan.changes.map(({ address }) => address));
  let reverted = plan.drift
    .map(({ address }) => address)
    .filter((address) => changed.has(address))
    .sort();
  if (reverted.length > 0 && (inputsChanged || memory.unsettled) && plan.file) {
    // A resource can have drifted in one attribute and be asked to change in another, or only seem to have drifted.
    reverted = revertedIn(await site.tofu.showJson(plan, readChanges, pass.signal));
  }
  // A fix that someone applied with tofu is in the state, so only our earlier report tells that it is not ours.
  const stillPlanned = new Set(subjectsOf(plan));
  const refreshed = new Set(plan.drift.map(({ address }) => address));
  const standing = (record.value.reportedDrift ?? []).filter(
    (subject) => stillPlanned.has(subject) && !refreshed.has(subject),
  );
  reverted = [...new Set([...reverted, ...standing])].sort();
  const isRefresh = !isReporting && changesOnlyOutputs(plan) && plan.drift.length === 0;
  const drifted = inputsChanged || memory.unsettled || isRefresh ? reverted : subjectsOf(plan);
  if (isReporting && !inputsChanged && drifted.length > 0) await record.update(reportDrift(drifted));
  if (drifted.length > 0 && isNewPlan) {
    pass.services.metrics.driftFound(workspace);
    await recordEvent(pass, {
      type: 'Warning',
      reason: 'DriftDetected',
      message: `Changed from outside: ${listSome(drifted, 10)}`,
    });
  }
  return { inputsChanged, reverted };
}
