import { LAST_STATE } from '../api/annotations.ts';
import {
  annotation,
  CREATE_FAILED,
  CREATE_SUCCEEDED,
  isCreateIncomplete,
  MANAGED_FINALIZER,
} from '../crossplane/annotations.ts';
import { during, Failure } from '../crossplane/failure.ts';
import { fingerprint } from '../digest.ts';
import { unlessOutage } from '../kube/client.ts';
import { kubeTime } from '../objects.ts';
import { forgetFormerInputs, noteApplied } from '../state/transitions/applied.ts';
import { clearFailure } from '../state/transitions/runs.ts';
import { changesOnlyOutputs, type Plan, subjectsOf } from '../tofu/plan.ts';
import { exists, type State } from '../tofu/state.ts';
import { apply, type Job } from './apply/apply.ts';
import { decide, type Situation, shouldVerify } from './decide.ts';
import { finalize } from './finalize.ts';
import { ownership } from './guard/binding.ts';
import { admit } from './guard/guards.ts';
import { formatLastState, isOvertaken } from './guard/last-state.ts';
import { requireValidMoves } from './moves/identity.ts';
import { accountForMove, defaultExternalName, receiveState } from './moves/receive.ts';
import { noteMoves, requireNotMoved } from './moves/successors.ts';
import { assessDrift } from './observe/drift.ts';
import { observe } from './observe/observe.ts';
import { isRewriteDue, isWorthWriting } from './observe/rewrite.ts';
import type { Outcome, Pass, Site } from './pass.ts';
import { publishOutputs, publishSecret } from './report/outputs.ts';
import { announceIfSlow } from './report/slow.ts';
import { takeCustody, waitForRun } from './site/custody.ts';
import { keepsakesOf } from './site/keepsakes.ts';
import { onSite } from './site/site.ts';
import { triggerOf } from './standing.ts';
import { clearanceFor, held, showPlan } from './steer/clearance.ts';
import { forgetIfAsked } from './steer/forget.ts';
import { type Wait, waitForUpstream, waiting } from './steer/ordering.ts';
import { nextOpening } from './steer/windows.ts';

const UP_TO_DATE: Outcome = { next: 'poll', synced: true, ready: 'Available', upToDate: { reason: 'NoChanges' } };

/** One pass over a Workspace: resolve inputs and prepare, plan, decide, apply, publish. */
export async function reconcile(pass: Pass): Promise<Outcome> {
  const { workspace, permissions } = pass;
  if (permissions.paused) return confirmPause(pass);
  if (permissions.problem) return { next: 'stop', synced: new Failure('policies', permissions.problem) };
  if (workspace.metadata.deletionTimestamp) return finalize(pass);

  const busy = await takeCustody(pass);
  if (busy) return busy;
  if (!(await during('initialize', () => defaultExternalName(pass)))) return { next: 'again' };
  const moving = await during('connect', () => followMoves(pass));
  if (moving) return moving;
  // A bad schedule is reported now, and not first when there is something urgent to apply.
  await during('connect', async () => nextOpening(workspace.spec.forProvider.applyWindows, Date.now()));
  const wait = await during('connect', () => waitForUpstream(pass));
  if (wait && !wait.canPlan) return waiting(wait.message, [wait.key]);
  return onSite(pass, async (site) => (await forgetIfAsked(pass, site)) ?? keepApplied(pass, site, wait));
}

/**
 * People begin to work by hand once a pause is confirmed, so no pod may be applying by then. If the record is damaged,
 * no pod can be running it, and the pause is confirmed so that someone can repair it.
 */
async function confirmPause(pass: Pass): Promise<Outcome> {
  const busy = await during('connect', () => waitForRun(pass).catch(unlessOutage));
  return busy ?? { next: 'stop', synced: 'paused' };
}

async function followMoves(pass: Pass): Promise<Outcome | undefined> {
  requireValidMoves(pass.workspace);
  await noteMoves(pass);
  requireNotMoved(pass);
  return receiveState(pass);
}

async function keepApplied(pass: Pass, site: Site, waitingFor: Wait | undefined): Promise<Outcome> {
  const { workspace, permissions, editor, memory, record } = pass;
  const observation = await during('observe', () => announceIfSlow(pass, 'planning', () => observe(pass, site)));
  const { check, plan, state, replacing } = observation;
  if (isOvertaken(workspace, editor.latest)) return { next: 'again' };
  await during('observe', () => admit(pass, { state, hasWork: check.hasChanges, plan }));
  await during('observe', () => accountForMove(pass));
  // Not before now, so that a Workspace that never got this far can be deleted freely.
  await during('annotate', () => editor.addFinalizer(MANAGED_FINALIZER));
  const isUnstamped =
    isCreateIncomplete(workspace) || (!annotation(workspace, CREATE_SUCCEEDED) && !permissions.observeOnly);
  await stampState(pass, state, exists(state) && isUnstamped);

  if (!check.hasChanges || memory.unsettled?.inputs !== inputsOf(pass, site)) memory.unsettled = undefined;
  const situation: Situation = {
    ...(await clearanceFor(pass, site, plan, state)),
    ...(await during('observe', () => assessDrift(pass, site, observation))),
    permissions,
    exists: exists(state),
    check,
    unsettled: memory.unsettled,
    waitingFor,
    isRewriteDue: check.file !== undefined && isRewriteDue(record.value, site, permissions, state),
  };
  const action = decide(situation);

  switch (action.type) {
    case 'absent':
      await showPlan(pass, site, plan);
      return { next: 'poll', synced: new Failure('observe', 'external resource does not exist') };
    case 'settle':
      await publishOutputs(pass, state);
      await during('observe', () => noteSettled(pass, site, state));
      return UP_TO_DATE;
    case 'hold':
      await publishOutputs(pass, state);
      return held(pass, site, situation, state, action);
    case 'apply': {
      const isRefresh = [check, plan].every(changesOnlyOutputs) && !situation.inputsChanged;
      return converge(pass, site, check, {
        operation: action.operation,
        clearance: situation,
        state,
        replacing,
        isRefresh,
      });
    }
  }
}

/** Inputs that change nothing, such as rotated credentials, are as good as applied. */
async function noteSettled(pass: Pass, site: Site, state: State): Promise<void> {
  const { permissions, memory, record, workdir } = pass;
  const applied = site.desired;
  if (permissions.observeOnly) memory.observed = applied;
  const isApplied = !permissions.observeOnly && isWorthWriting(site, state);
  // An observer needs them only in order to mask a Secret's former value, which is no reason to fail.
  const isObserved = permissions.observeOnly && exists(state) && ownership(pass).record === 'own';
  const keepsakes = isApplied
    ? await keepsakesOf(pass, site)
    : isObserved && (await keepsakesOf(pass, site).catch(unlessOutage));
  await record.update(
    clearFailure,
    keepsakes,
    isApplied && noteApplied({ applied, written: site.written }),
    forgetFormerInputs,
  );
  await workdir.shownPlans.clear();
}

async function converge(pass: Pass, site: Site, check: Plan, job: Job): Promise<Outcome> {
  const { memory, editor } = pass;
  // Outputs that could never be delivered are a reason not to make the resources.
  await during('publish', () => publishSecret(pass));
  const result = await apply(pass, site, job).catch(async (failure: unknown) => {
    if (job.operation === 'create')
      await editor.editMetadata(() => ({ annotations: { [CREATE_FAILED]: kubeTime() } })).catch(() => {});
    await publishOutputs(pass, site.tofu.lastState ?? job.state).catch(() => {});
    throw failure;
  });
  if (typeof result === 'string') return { next: result };

  // A check after these would find nothing, or the next value of an output that differs at each read.
  const isFinal = !check.hasChanges || job.isRefresh;
  const applies = (memory.unsettled?.applies ?? 0) + 1;
  memory.unsettled = isFinal
    ? undefined
    : { inputs: inputsOf(pass, site), applies, subjects: subjectsOf(check), lastAt: Date.now() };
  await stampState(pass, result, job.operation === 'create');
  await publishOutputs(pass, result);
  if (!memory.unsettled) return UP_TO_DATE;
  if (!shouldVerify(memory.unsettled)) {
    const message = `${applies} applies in a row have each left something to change`;
    return { ...UP_TO_DATE, upToDate: { reason: 'NotConverging', message } };
  }
  // A plan made with other options than the check may have left some of its changes out.
  return {
    ...UP_TO_DATE,
    next: 'verify',
    upToDate: { reason: job.clearance.plan === check ? 'NoChanges' : 'Applying' },
  };
}

function inputsOf({ workspace }: Pass, site: Site): string {
  return fingerprint(site.fingerprint, triggerOf(workspace));
}

/** After a restore from backup, these annotations are what says that there must be a state, and which. */
function stampState({ editor, record, permissions }: Pass, state: State, isCreated: boolean): Promise<void> {
  return during('annotate', () =>
    editor.editMetadata((workspace) => {
      const known = annotation(workspace, LAST_STATE);
      const last = permissions.observeOnly ? known : formatLastState(record.value, state);
      if (last === known && !isCreated) return undefined;
      return { annotations: { [LAST_STATE]: last ?? null, ...(isCreated && { [CREATE_SUCCEEDED]: kubeTime() }) } };
    }),
  );
}
