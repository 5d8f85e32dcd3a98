import type { Workspace } from '../../api/model.ts';
import { listSome } from '../../common/text.ts';
import { externalName } from '../../crossplane/annotations.ts';
import type { Requirements } from '../../policy/match.ts';
import type { TofuClient } from '../../runner/protocol/client.ts';
import type { PreviewInfo } from '../../runner/protocol/module.ts';
import { type Plan, subjectsOf } from '../../runner/protocol/plan.ts';
import { exists, type State } from '../../runner/protocol/state.ts';
import type { GatheredInputs } from '../inputs/gather.ts';
import { maskFormerInputs } from '../inputs/snapshot.ts';
import { announcing, inStage, inStatus, type Steps } from '../model/findings.ts';
import type { Outcome } from '../model/outcome.ts';
import { followInit, moduleSpecOf } from '../module/prepare.ts';
import { failedChecksOf } from '../plan/observe.ts';
import { denialOf, judgePlan } from '../plan/policies.ts';
import { showPlan } from '../plan/proposal.ts';
import type { RunRecorder } from '../run/recorder.ts';
import { type Live, type LiveState, stateOf } from './live.ts';

export interface Preview {
  /** As `asRealRun` gives it. */
  workspace: Workspace;
  live: Live;
  requirements: Requirements;
}

export async function* planPreview(
  { workspace, live, requirements }: Preview,
  tofu: TofuClient,
  inputs: GatheredInputs,
  recorder: RunRecorder,
): Steps<Outcome> {
  const origin = yield* inStage('connect', () => stateOf(live.record.value, live.object, externalName(workspace)));
  const info = yield* inStage('connect', prepare({ workspace, live, requirements }, tofu, inputs, origin));
  const result = yield* announcing('planning', () => tofu.plan({}));
  const { check, forApply: plan = check, state } = result;
  requireLiveState(live, origin, state);

  const violations = plan.hasChanges
    ? await judgePlan(tofu, requirements, plan, workspace.spec.forProvider.applyMode === 'Direct')
    : [];
  // People are to read the path that the real run would have.
  const withLivePath = (text: string): string =>
    origin.uid ? text.replaceAll(workspace.metadata.uid, origin.uid) : text;
  await recorder.showPending(
    { operation: 'preview', result: 'Pending', generation: workspace.metadata.generation, revision: info.revision },
    async () => withLivePath(await tofu.showPlan(plan)),
    async () => {
      const marked = await tofu.showPlanJson(plan);
      return marked && { ...marked, json: withLivePath(marked.json) };
    },
  );
  const notes = notesOn(plan, info, live, exists(state));
  yield inStatus({ preview: { isNew: !exists(state), notes }, failedChecks: failedChecksOf(result, tofu) });
  const done = { next: 'poll', synced: true, ready: 'Available' } as const;
  if (!plan.hasChanges) return { ...done, upToDate: { reason: 'NoChanges' } };
  const status = yield* showPlan(tofu.redactor, plan, undefined, violations);
  const message = `this is a preview; in ${live.name}${live.object ? '' : ', which does not exist'}, its spec would change ${listSome(subjectsOf(plan)) || 'the state'}`;
  return { ...done, upToDate: denialOf(status.violations) ?? { reason: 'PlanOnly', message } };
}

async function* prepare(
  { workspace, live: { record }, requirements: { allowLists } }: Preview,
  tofu: TofuClient,
  inputs: GatheredInputs,
  { from, uid, version }: LiveState,
): Steps<PreviewInfo> {
  const spec = {
    ...moduleSpecOf(workspace, inputs, tofu.redactor.secrets),
    lockFile: record.value.lockFile,
    isNew: false,
    planOnly: true,
    allowLists,
  };
  // Only now, so that the runner is not given the credentials of the real runs along with what it is to mask.
  await maskFormerInputs(record, inputs.snapshot, tofu.redactor);
  await tofu.redactor.catchUp();
  const content = version && record.blobs.read(version.blob);
  return yield* followInit((onEvent) => tofu.preparePreview(spec, { from, uid }, content, onEvent));
}

function requireLiveState({ name, record }: Live, { isExpected }: LiveState, state: State): void {
  const { binding } = record.value;
  if (!isExpected || (binding?.applied ? binding.lineage === state.lineage : exists(state))) return;
  throw new Error(
    `Workspace ${name} has been applied, but this spec finds ${exists(state) ? 'another' : 'no'} state. A preview needs the same external name and backend, and cannot reach a state file in another Workspace's directory`,
  );
}

function notesOn(plan: Plan, { directoryWords }: PreviewInfo, { record, object }: Live, hasState: boolean): string[] {
  const { run } = record.value;
  return [
    hasState &&
      plan.hasChanges &&
      directoryWords.length > 0 &&
      `The module mentions ${directoryWords.join(' and ')}, and a preview has a directory of its own. A change that comes from the files there, or from a hash of its path, may not be real.`,
    run && !run.ended && 'An apply is running, so the state is about to change.',
    hasState && !object && 'The state is one that an earlier Workspace of this name has left.',
  ].filter((note) => typeof note === 'string');
}
