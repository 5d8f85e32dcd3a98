import { findCause } from '../../common/errors.ts';
import { ignoreUnlessOutage, type KubeClient } from '../../kube/client.ts';
import { changesOnlyOutputs, subjectsOf } from '../../runner/protocol/plan.ts';
import { RunnerLost } from '../../runner/protocol/pod.ts';
import { exists, type State } from '../../runner/protocol/state.ts';
import { forgetFormerInputs, noteApplied } from '../../state/transitions/applied.ts';
import { clearFailure } from '../../state/transitions/runs.ts';
import { type DecisionInput, shouldVerify } from '../gates/decide.ts';
import type { Unsettled, WorkspaceCache } from '../model/cache.ts';
import { inStage, normalEvent, type Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import type { Outcome } from '../model/outcome.ts';
import { ownership } from '../model/ownership.ts';
import { reconcileTriggerHash } from '../model/predicates.ts';
import { storeInputs } from '../module/prepare.ts';
import type { ReadyModule } from '../module/restore-state.ts';
import { isWorthWriting } from '../plan/rewrite.ts';
import { RunFailed } from '../run/execute.ts';
import { markCreateFailed, markState } from './annotations.ts';
import { type ApplyJob, apply } from './apply.ts';
import type { ApplyTools } from './follow.ts';
import { publishOutputs, publishSecret } from './outputs.ts';
import { listResources } from './resources.ts';

// The two ways in which a Workspace becomes up to date.

const UP_TO_DATE: Outcome = { next: 'poll', synced: true, ready: 'Available', upToDate: { reason: 'NoChanges' } };

/** For a clean plan. Inputs that change nothing, such as rotated credentials, are as good as applied. */
export async function settle(managed: Managed, module: ReadyModule, state: State): Promise<Outcome> {
  const { record, permissions } = managed;
  const isApplied = !permissions.observeOnly && isWorthWriting(module, state);
  // An observer needs its inputs only in order to mask a Secret's former value, which is no reason to fail.
  const isObserved = permissions.observeOnly && exists(state) && ownership(managed).record === 'own';
  const inputs = isApplied
    ? await storeInputs(record, module)
    : isObserved && (await storeInputs(record, module).catch(ignoreUnlessOutage));
  await record.update(clearFailure, inputs, isApplied && noteApplied(module), forgetFormerInputs);
  return UP_TO_DATE;
}

/** Applies a plan, publishes the outputs, and says whether a check is to follow at once. */
export async function* converge(
  managed: Managed,
  module: ReadyModule,
  tools: ApplyTools & { client: KubeClient; cache: Pick<WorkspaceCache, 'unsettled' | 'listedResources'> },
  job: ApplyJob & { gates: DecisionInput },
): Steps<Outcome> {
  const { client, cache } = tools;
  const { check, plan, inputsChanged } = job.gates;
  const isRefresh = [check, plan].every(changesOnlyOutputs) && !inputsChanged;
  // Outputs that could never be delivered are a reason not to make the resources.
  yield* inStage('publish', publishSecret(managed, client));
  let result: State | Outcome;
  try {
    result = yield* inStage(job.operation, apply(managed, module, tools, { ...job, isRefresh }));
  } catch (failure) {
    if (!findCause(failure, RunnerLost)) yield* publishAfterFailure(managed, client, job, failure);
    throw failure;
  }
  if ('next' in result) return result;
  await listResources(managed, module, tools, result);
  if (job.importing) {
    yield* inStage('annotate', markState(managed, result, job.operation === 'create'));
    yield normalEvent('Imported', `Imported ${job.importing.address} into the state`);
    return { next: 'again', synced: true, upToDate: { reason: 'Applying' } };
  }

  const unsettled: Unsettled = {
    appliedInputsHash: module.appliedInputsHash,
    reconcileTriggerHash: reconcileTriggerHash(managed.workspace),
    applies: (cache.unsettled?.applies ?? 0) + 1,
    subjects: subjectsOf(check),
    lastAt: Date.now(),
  };
  // A check after these would find nothing, or the next value of an output that differs at each read.
  const isFinal = !check.hasChanges || isRefresh;
  cache.unsettled = isFinal ? undefined : unsettled;
  yield* inStage('annotate', markState(managed, result, job.operation === 'create'));
  yield* publishOutputs(managed, client, result);
  if (isFinal) return UP_TO_DATE;
  if (!shouldVerify(unsettled)) {
    const message = `${unsettled.applies} applies in a row have each left something to change`;
    return { ...UP_TO_DATE, upToDate: { reason: 'NotConverging', message } };
  }
  // A plan made with other options than the check may have left some of its changes out.
  return { ...UP_TO_DATE, next: 'verify', upToDate: { reason: plan === check ? 'NoChanges' : 'Applying' } };
}

async function* publishAfterFailure(
  managed: Managed,
  client: KubeClient,
  job: ApplyJob,
  failure: unknown,
): Steps<void> {
  if (job.operation === 'create') await markCreateFailed(managed).catch(() => {});
  try {
    yield* publishOutputs(managed, client, findCause(failure, RunFailed)?.state ?? job.proposal.state);
  } catch {
    // The error of the apply is the one to report.
  }
}
