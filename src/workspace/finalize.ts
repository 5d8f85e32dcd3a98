import { findCause, messageOf } from '../common/errors.ts';
import { listSome } from '../common/text.ts';
import { MANAGED_FINALIZER } from '../crossplane/annotations.ts';
import { ignoreUnlessOutage, isOutage } from '../kube/client.ts';
import { DEFAULT_WORKSPACE, exists, type State } from '../runner/protocol/state.ts';
import { hasState, isDisposable } from '../state/record/record.ts';
import { releaseObject } from '../state/transitions/ownership.ts';
import { applyDestroy, removeState, waitForOthers } from './apply/destroy.ts';
import { listResources } from './apply/resources.ts';
import type { Context } from './context.ts';
import { waitForWatches } from './gates/dependencies.ts';
import { admit } from './guards/admit.ts';
import { type Finding, inStage, type Steps, warningEvent } from './model/findings.ts';
import { identityOf, requireValidMoves } from './model/identity.ts';
import type { Managed, Peers } from './model/managed.ts';
import { Blocked, heldByPlanOnly, type Outcome, waiting } from './model/outcome.ts';
import { ownership } from './model/ownership.ts';
import { hasFinalizer } from './model/predicates.ts';
import { foundIn, type ReadyModule } from './module/restore-state.ts';
import { endPendingMove, protectNamesake } from './moves/receive.ts';
import { noteMoves, waitingSuccessors } from './moves/successors.ts';
import { observe } from './plan/observe.ts';
import { warnOfUnrecorded } from './run/recovery.ts';
import { type Recovered, recoverPreviousRun, stopAfterRun, withModule } from './shared-steps.ts';

/** Ours, and the garbage collector's, which may itself be waiting for something that goes only after the destroy. */
const NOT_WAITED_FOR = [MANAGED_FINALIZER, 'foregroundDeletion', 'orphan'];

/** The reconcile of a deleted Workspace: destroy or orphan, then let the object go. */
export async function* finalize(context: Context): Steps<Outcome> {
  const { workspace, permissions, peers } = context;
  if (!hasFinalizer(workspace)) return yield* stopAfterRun(context, {});
  if (!permissions.destroy) return yield* orphan(context);
  const recovered = yield* inStage('connect', recoverWithMoves(context));
  if ('next' in recovered) return recovered;
  const { managed } = recovered;
  // Whoever holds another finalizer may still need the resources. Its removal starts the next reconcile.
  const others = workspace.metadata.finalizers?.filter((finalizer) => !NOT_WAITED_FOR.includes(finalizer)) ?? [];
  if (others.length > 0) return waiting(`not destroying before these finalizers are gone: ${listSome(others)}`);
  const { onDeletion, role } = ownership(managed);
  const isDenied = role === 'Refused' || (role === 'New' && hasState(managed.record.value));
  if (isDenied) yield nothingDestroyed('this object has never taken it over');
  if (onDeletion === 'leave') return yield* release(context, managed);
  yield* inStage('connect', () => requireValidMoves(workspace));
  return (
    (yield* inStage('connect', waitForOthers(managed, peers))) ??
    (yield* withModule(context, recovered, (module) => destroy(context, managed, module)))
  );
}

async function* destroy(context: Context, managed: Managed, module: ReadyModule): Steps<Outcome> {
  const state = await module.tofu.readState();
  const refusal = yield* admitToDestroy(context, managed, module, state);
  if (refusal) {
    yield nothingDestroyed(refusal);
    return yield* release(context, managed);
  }
  // Deleting a tofu workspace removes its outputs. The default one cannot be deleted, so it needs a destroy.
  const needsDestroy = state.resources.length > 0 || (module.tofuWorkspace === DEFAULT_WORKSPACE && exists(state));
  const result = needsDestroy
    ? yield* inStage('delete', applyDestroy(managed, module, context, state))
    : ((await waitForOthers(managed, context.peers)) ?? state);
  if ('next' in result) {
    await listResources(managed, module, context, state);
    return result;
  }
  if (managed.permissions.planOnly && exists(result) && !needsDestroy)
    return heldByPlanOnly('its state is not deleted yet');
  if (!(yield* inStage('delete', removeState(managed.record, module, result)))) return { next: 'retry' };
  return yield* release(context, managed);
}

/** Orphaning is the last resort for a stuck deletion, so it must work with a damaged record. */
async function* orphan(context: Context): Steps<Outcome> {
  let managed: Managed | undefined;
  try {
    const recovered = yield* inStage('connect', recoverWithMoves(context));
    if ('next' in recovered) return recovered;
    managed = recovered.managed;
  } catch (error) {
    if (isOutage(error)) throw error;
    context.host.log.warn({ problem: messageOf(error) }, 'orphaning without saving the state');
    managed = await context.load().catch(ignoreUnlessOutage);
    if (managed) await noteMoves(managed).catch(ignoreUnlessOutage);
  }
  return yield* release(context, managed);
}

async function* recoverWithMoves(context: Context): Steps<Recovered | Outcome> {
  const recovered = yield* recoverPreviousRun(context);
  if ('next' in recovered) return recovered;
  await noteMoves(recovered.managed);
  yield* endPendingMove(recovered.managed.record, context.peers);
  return recovered;
}

/** Puts the object to the same guards as an apply. Returns why they refuse it, if they do. */
async function* admitToDestroy(
  context: Context,
  managed: Managed,
  module: ReadyModule,
  state: State,
): Steps<string | undefined> {
  const needsPlan = ownership(managed).onDeletion === 'check' && state.resources.length > 0;
  const plan = needsPlan ? (yield* observe(managed, module, context)).plan : undefined;
  try {
    await admit(managed, context.peers, { found: foundIn(module, state), hasWork: true, plan });
    return undefined;
  } catch (error) {
    const blocked = findCause(error, Blocked);
    // Asked again, since `admit` may have just refused the object.
    if (!blocked || ownership(managed).onDeletion !== 'leave') throw error;
    const [other] = blocked.hold.workspaces ?? [];
    return other ? `Workspace ${other} uses it too` : 'the spec of this object does not match it';
  }
}

function nothingDestroyed(why: string): Finding {
  return warningEvent('NothingDestroyed', `Left the state as it is, because ${why}`);
}

/** Lets the object go. The record stays only if it has a state, or the IDs of things that no state has. */
async function* release({ workspace, editor, peers, recorder, host }: Context, managed?: Managed): Steps<Outcome> {
  // Whether the record of an orphan stays depends on its successors.
  if (!peers.index.hasSeenDeletionOf(workspace)) return waitForWatches();
  const record = managed?.record;
  // If we are stopped before the record is removed, the sweep of stray Secrets finishes the job.
  if (managed?.record.exists) yield* inStage('delete', releaseRecord(managed, peers));
  await recorder.bestEffort(() => recorder.history.removeAll());
  yield* inStage('annotate', editor.removeFinalizer(MANAGED_FINALIZER));
  const isKept = !record || !isDisposable(record.value);
  if (!isKept) await record.remove();
  if (record) yield* warnOfUnrecorded(record);
  host.log.info({ ...(isKept && { recordKeptIn: peers.store.secretNameOf(workspace.metadata) }) }, 'deleted');
  yield { type: 'deleted' };
  return { next: 'stop' };
}

async function releaseRecord(managed: Managed, peers: Peers): Promise<void> {
  const { record, workspace, permissions } = managed;
  const { role, record: whose } = ownership(managed);
  const { uid } = record.value;
  // An object that never took the record over leaves it as it was, so that the next of its name meets the same guards.
  if (whose === 'inherited' && role !== 'Moved') return;
  await protectNamesake(record.value, peers.store).catch(ignoreUnlessOutage);
  const isOrphaned = !permissions.destroy && whose === 'own' && hasState(record.value);
  const successors = isOrphaned ? await waitingSuccessors(managed, peers).catch(ignoreUnlessOutage) : [];
  const released = releaseObject(isOrphaned ? identityOf(workspace).spec : undefined, Boolean(successors?.length));
  // A later object of this name may have taken the record over since it was read.
  await record.updateIf((value) => value.uid === uid, released);
}
