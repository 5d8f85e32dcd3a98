import { MANAGED_FINALIZER } from '../crossplane/annotations.ts';
import { during, Failure } from '../crossplane/failure.ts';
import { explain, findCause, messageOf } from '../errors.ts';
import { isOutage, unlessOutage } from '../kube/client.ts';
import { hasState, isDisposable, knowsOfStrays } from '../state/record.ts';
import { forgetDestroyed, releaseObject } from '../state/transitions/ownership.ts';
import { isInUseBy } from '../state/versions.ts';
import { listSome } from '../text.ts';
import { exists, type State } from '../tofu/state.ts';
import { DEFAULT_WORKSPACE } from '../tofu/tofu.ts';
import { apply } from './apply/apply.ts';
import { holdForClearance } from './decide.ts';
import { asFound, ownership } from './guard/binding.ts';
import { Blocked } from './guard/blocked.ts';
import { admit, requireKnownState } from './guard/guards.ts';
import { identityOf, requireValidMoves } from './moves/identity.ts';
import { endPendingMove, protectNamesake } from './moves/receive.ts';
import { noteMoves, waitForSuccessors, waitingSuccessors } from './moves/successors.ts';
import { observe } from './observe/observe.ts';
import type { Outcome, Pass, Site } from './pass.ts';
import { announceIfSlow } from './report/slow.ts';
import { isStateCurrent, takeCustody, watchedState } from './site/custody.ts';
import { whileInitialized } from './site/initialize.ts';
import { onSite, readState } from './site/site.ts';
import { hasOurFinalizer } from './standing.ts';
import { clearanceFor, held } from './steer/clearance.ts';
import { forgetIfAsked } from './steer/forget.ts';
import { waitForDependents, waiting } from './steer/ordering.ts';

/** Ours, and the garbage collector's, which may itself be waiting for something that goes only after the destroy. */
const NOT_WAITED_FOR = [MANAGED_FINALIZER, 'foregroundDeletion', 'orphan'];

/** The pass over a deleted Workspace: destroy or orphan, then let the object go. */
export async function finalize(pass: Pass): Promise<Outcome> {
  const { workspace, permissions } = pass;
  if (!hasOurFinalizer(workspace)) return { next: 'stop' };
  if (!permissions.destroy) return orphan(pass);
  const busy = await takeCustodyWithMoves(pass);
  if (busy) return busy;
  // Whoever holds another finalizer may still need the resources. Its removal starts the next pass.
  const others = workspace.metadata.finalizers?.filter((finalizer) => !NOT_WAITED_FOR.includes(finalizer)) ?? [];
  if (others.length > 0) return waiting(`not destroying before these finalizers are gone: ${listSome(others)}`);
  const { onDeletion, role } = ownership(pass);
  const isDenied = role === 'Refused' || (role === 'New' && hasState(pass.record.value));
  if (onDeletion === 'leave') return isDenied ? leave(pass, 'this object was never admitted to it') : release(pass);
  await during('connect', async () => requireValidMoves(workspace));
  return (
    waitForDependents(pass) ??
    (await during('connect', () => waitForSuccessors(pass))) ??
    onSite(pass, async (site) => (await forgetIfAsked(pass, site)) ?? destroy(pass, site))
  );
}

async function takeCustodyWithMoves(pass: Pass): Promise<Outcome | undefined> {
  const busy = await takeCustody(pass);
  if (!busy) await during('connect', () => noteMoves(pass).then(() => endPendingMove(pass)));
  return busy;
}

/** This is the way out of every other trouble, so not even a damaged record may stop it. */
async function orphan(pass: Pass): Promise<Outcome> {
  const busy = await takeCustodyWithMoves(pass).catch((error: unknown) => {
    if (isOutage(error)) throw error;
    pass.log.warn({ problem: messageOf(error) }, 'orphaning without saving the state');
    return noteMoves(pass).then(() => undefined, unlessOutage);
  });
  return busy ?? release(pass);
}

async function destroy(pass: Pass, site: Site): Promise<Outcome> {
  const { tofu } = site;
  const state = await readState(pass, site, pass.signal);
  const refusal = await during('observe', () => admitToDestroy(pass, site, state));
  if (refusal) return leave(pass, refusal);

  // Outputs alone go with their workspace, but the default one stays.
  const needsDestroy = state.resources.length > 0 || (tofu.workspace === DEFAULT_WORKSPACE && exists(state));
  const result = needsDestroy ? await applyDestroy(pass, site, state) : ((await waitForSuccessors(pass)) ?? state);
  if ('next' in result) return result;
  // A destroy with -target succeeds and leaves the rest.
  if (result.resources.length > 0)
    throw new Failure(
      'delete',
      `the state still has ${listSome(result.resources)} after the destroy; check destroyArgs`,
    );
  return (await during('delete', () => removeState(pass, site, result))) ? release(pass) : { next: 'retry' };
}

/** Puts the object to the same guards as an apply. Returns why they refuse it, if they do. */
async function admitToDestroy(pass: Pass, site: Site, state: State): Promise<string | undefined> {
  const needsPlan = ownership(pass).onDeletion === 'check' && state.resources.length > 0;
  const plan = needsPlan ? (await observe(pass, site)).plan : undefined;
  try {
    await admit(pass, { state, hasWork: true, plan });
    return undefined;
  } catch (error) {
    const blocked = findCause(error, Blocked);
    if (!blocked || ownership(pass).onDeletion !== 'leave') throw error;
    const [other] = blocked.hold.workspaces ?? [];
    return other ? `Workspace ${other} uses it too` : 'the spec of this object does not match it';
  }
}

async function applyDestroy(pass: Pass, site: Site, state: State): Promise<State | Outcome> {
  const { tofu } = site;
  const planned = await during('delete', () =>
    explain('cannot destroy tofu configuration', () =>
      announceIfSlow(pass, 'planning the destroy', () =>
        whileInitialized(pass, site, () => tofu.plan('destroy', pass)),
      ),
    ),
  );
  // Whatever a backend that runs remotely leaves unsaid, a destroy can delete all that the state has.
  const everything = state.resources.map((address) => ({ address, action: 'delete' }));
  const plan = planned.isUnknown ? { ...planned, changes: everything } : planned;
  // Again, since Git can bring the new name of a Workspace a moment after it has deleted the old.
  const renamed = await during('observe', () => waitForSuccessors(pass));
  if (renamed) return renamed;
  // If all has been deleted from outside, the plan is empty, and it takes its apply to drop that from the state.
  if (!plan.hasChanges && !tofu.destroysEverything) return state;
  const clearance = await clearanceFor(pass, site, plan, state);
  const hold = await during('delete', async () => holdForClearance(clearance));
  if (hold) return held(pass, site, clearance, state, hold);
  const result = await apply(pass, site, { operation: 'delete', clearance, state });
  if (typeof result === 'string') return { next: result };
  const forgotten = plan.changes.flatMap(({ address, action }) => (action === 'remove' ? address : []));
  if (forgotten.length > 0) {
    const message = `Left behind, as destroy = false asks: ${listSome(forgotten, 20)}`;
    pass.findings.events.push({ type: 'Warning', reason: 'ResourcesLeftBehind', message });
  }
  await during('observe', () => requireKnownState(pass, result, false));
  return result;
}

/** Removes a state that has no resource left. False if the record has one by now that we have not found empty. */
async function removeState(pass: Pass, { tofu }: Site, state: State): Promise<boolean> {
  const { record, workdir, applySignal } = pass;
  // With its high serial, the emptied file could later win over a state that another pod saves late.
  await watchedState(pass)?.remove();
  // Before the backend's, so that the state's absence is not taken for a loss if we are stopped in between.
  if (!(await record.updateIf((value) => isStateCurrent(pass, value), forgetDestroyed(asFound(pass, state)))))
    return false;
  await explain('cannot delete tofu workspace', () => tofu.deleteWorkspace(applySignal));
  await workdir.noteLocalState(undefined);
  await record.reload();
  return !record.value.states.some((version) => isInUseBy(tofu.workspace, version));
}

function leave(pass: Pass, why: string): Promise<Outcome> {
  pass.findings.events.push({
    type: 'Warning',
    reason: 'NothingDestroyed',
    message: `Left the state as it is, because ${why}`,
  });
  return release(pass);
}

/** Lets the object go. The record stays only if it has a state, or the IDs of things that no state has. */
async function release(pass: Pass): Promise<Outcome> {
  const { editor, log, services, workspace, record, findings, chronicle } = pass;
  const isDamaged = !(await record.reload().then(() => true, unlessOutage));
  // If we are stopped before the record is removed, the collector finishes the job.
  if (!isDamaged && record.exists) await during('delete', () => releaseRecord(pass));
  const { unrecorded } = record.value;
  await chronicle.attempt(() => chronicle.history.removeAll());
  await during('annotate', () => editor.removeFinalizer(MANAGED_FINALIZER));
  const isKept = isDamaged || !isDisposable(record.value);
  if (!isKept) await record.remove();
  if (unrecorded.length > 0) {
    const lost = `An earlier apply may have made ${listSome(unrecorded.map(({ address }) => address))}, which no destroy has removed`;
    const message = knowsOfStrays(record.value) ? `${lost}; the IDs stay in Secret ${record.secretName}` : lost;
    findings.events.push({ type: 'Warning', reason: 'UnrecordedResources', message });
  }
  log.info({ ...(isKept && { recordKeptIn: record.secretName }) }, 'deleted');
  services.metrics.managed.deleted(workspace);
  return { next: 'stop' };
}

async function releaseRecord(pass: Pass): Promise<void> {
  const { record, workspace, permissions } = pass;
  const { role, record: whose } = ownership(pass);
  // An object that never took the record over leaves it as it found it, so that the next of its name meets the same
  // guards.
  if (whose === 'inherited' && role !== 'Moved') return;
  await protectNamesake(pass).catch(unlessOutage);
  const isOrphaned = !permissions.destroy && whose === 'own' && hasState(record.value);
  const hasSuccessor = isOrphaned && ((await waitingSuccessors(pass).catch(unlessOutage))?.length ?? 0) > 0;
  await record.update(releaseObject(isOrphaned ? identityOf(workspace).spec : undefined, hasSuccessor));
}
