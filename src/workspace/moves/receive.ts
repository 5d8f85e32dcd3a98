import { formatWorkspaceReference, MOVED_FROM, MOVED_TO } from '../../api/annotations.ts';
import type { Workspace } from '../../api/model.ts';
import { wrapError } from '../../common/errors.ts';
import { annotation, EXTERNAL_NAME, externalName, MANAGED_FINALIZER } from '../../crossplane/annotations.ts';
import { keyOf, nameOf } from '../../kube/objects.ts';
import { beginMove, copyState, finishMove } from '../../state/move.ts';
import { hasState, type WorkspaceRecord } from '../../state/record/record.ts';
import type { Store, StoredRecord } from '../../state/store.ts';
import { noteFormerSuccessor, settleMove } from '../../state/transitions/moves.ts';
import { type Finding, inStatus, normalEvent, type Steps } from '../model/findings.ts';
import { type Identity, identityOf } from '../model/identity.ts';
import type { Managed, Peers } from '../model/managed.ts';
import { Blocked, heldByPlanOnly, type Outcome, waiting } from '../model/outcome.ts';
import { ownership } from '../model/ownership.ts';
import { hasDefaultExternalName } from '../model/predicates.ts';
import type { RunHost } from '../run/host.ts';
import { flushDirectory } from '../run/takeover.ts';
import { howToMove, waitUnlessUnrelated } from './predecessors.ts';
import {
  areUnrelated,
  externalNameOf,
  loadOthers,
  loadSource,
  type MoveSource,
  type MoveVerdict,
  verdictOn,
} from './source.ts';

// The new Workspace's side of a move. Its reconciles do all the steps, since the old object may be gone.

/** Takes over another Workspace's state if the annotations ask for that. Gives an outcome if the reconcile is to end. */
export async function* receiveState(managed: Managed, peers: Peers, host: RunHost): Steps<Outcome | undefined> {
  const { workspace, record, permissions } = managed;
  if (hasState(record.value)) return undefined;
  const self = identityOf(workspace);
  if (permissions.observeOnly) {
    const message = `${MOVED_FROM} waits, since managementPolicies allow only Observe`;
    if (self.movedFrom) yield { type: 'notice', message };
    return undefined;
  }

  const sources = await candidateSources(self, peers);
  // Another pod may have made the move since we read the record, which leaves a source that seems never to have existed.
  if (sources.length > 0) await record.reload();
  if (hasState(record.value)) return { next: 'again' };
  // A move that has begun must end before any other is thought of.
  const movable = sources.filter((source) => verdictOn(managed, source) === 'move');
  const chosen = movable.find((source) => source.record.value.moved) ?? movable[0];
  if (chosen) return yield* move(managed, peers, host, chosen);
  for (const source of sources) {
    const verdict = verdictOn(managed, source);
    if (verdict === 'absent') return lookUnderOldName(managed, source);
    const problem = problemWith(workspace, source, verdict);
    if (problem) await waitUnlessUnrelated(managed, 'StateConflict', source.key, problem);
  }
  return undefined;
}

/** The Workspace that this one names, and then those that name this one. */
async function candidateSources(self: Identity, peers: Peers): Promise<MoveSource[]> {
  const recorded = await peers.store.predecessorsOf(self, self.spec ?? '');
  const offering = peers.index.filter(({ identity }) => identity.movedTo === keyOf(self));
  const keys = [...recorded.map(keyOf), ...offering].filter((key) => key !== self.movedFrom);
  const others = await loadOthers(peers, self, keys);
  return self.movedFrom ? [await loadSource(peers, self.movedFrom), ...others] : others;
}

function problemWith(
  workspace: Workspace,
  { key, record, object }: MoveSource,
  verdict: MoveVerdict,
): string | undefined {
  const self = formatWorkspaceReference(workspace.metadata, nameOf(key).namespace);
  const problems: Partial<Record<MoveVerdict, string>> = {
    'lacks-state': `${MOVED_FROM} names Workspace ${key}, of which no state is known yet. If it is paused or failing, let it finish a plan first`,
    'maybe-namesake': `Workspace ${key} was first applied after this one was created, so it may not be the one that ${MOVED_FROM} means. If it is, give it the annotation ${MOVED_TO}: ${self}`,
    'moved-elsewhere': `${MOVED_FROM} names Workspace ${key}, whose state has moved to ${record.value.moved?.to}`,
    'lacks-moved-to': `Workspace ${key} is in another namespace or scope, and has not agreed to the move with ${MOVED_TO}: ${self}. ${object ? 'Give it that annotation first: until then, deleting it destroys its resources' : howToMove(workspace, key, false)}`,
    'lacks-moved-from': `Workspace ${key} offers its state with ${MOVED_TO}. ${howToMove(workspace, key, true)}`,
  };
  return problems[verdict];
}

async function* move(managed: Managed, peers: Peers, host: RunHost, source: MoveSource): Steps<Outcome> {
  const { workspace, record, editor, permissions } = managed;
  const { key, object } = source;
  if (permissions.planOnly) return heldByPlanOnly(`the state of Workspace ${key} does not move yet`);
  const isRenamable = hasDefaultExternalName(editor);
  const name = externalNameOf(source) ?? (isRenamable ? nameOf(key).name : externalName(workspace));
  if (name !== externalName(workspace) && !isRenamable) {
    const message = `a move keeps the external name, so to take over the state of Workspace ${key}, set ${EXTERNAL_NAME} to "${name}" or remove it`;
    throw new Blocked('StateConflict', message, { workspaces: [key] });
  }
  // Taken before the record is read again, when it may have the mark of a move to another Workspace.
  const target = source.record.value.moved ?? {
    to: keyOf(workspace.metadata),
    uid: object?.metadata.uid,
    externalName: name,
  };
  const isFree = await isFlushed(source.record, peers.store, host);
  if (!isFree || !(await beginMove(source.record, target))) {
    const message = `waiting for Workspace ${key}, which has a run going, before its state moves`;
    return { ...waiting(message, [key]), next: 'soon' };
  }
  await setExternalName(managed, name);
  if (await wrapError(`cannot take over the state of Workspace ${key}`, () => copyState(source.record, record))) {
    yield normalEvent('StateMoved', `Took over the state of Workspace ${key}`);
    yield* endPendingMove(record, peers);
    // If the object is deleted before its first plan, we must get to say that it leaves a state behind.
    await editor.addFinalizer(MANAGED_FINALIZER);
  }
  return { next: 'again' };
}

/** Whether no run of the source is going, and this pod's disk has nothing that its record lacks. */
async function isFlushed(source: StoredRecord, store: Store, host: RunHost): Promise<boolean> {
  const { run, uid, moved, workspace: owner } = source.value;
  if (moved || !uid) return true;
  await finishMove(store, source);
  if (!run && !(await host.runner.inspectDirectory(uid))?.hasUnsavedState) return true;
  return (await flushDirectory(host, { uid, owner }, () => source.reload().then(() => source))) !== undefined;
}

/** Does the last steps of a move, and publishes where the state came from. */
export async function* endPendingMove(record: StoredRecord, peers: Peers): Steps<void> {
  const source = await finishMove(peers.store, record);
  yield inStatus({ movedFrom: record.value.movedFrom?.workspace });
  if (!source) return;
  const { workspace: name } = source.value;
  if (await peers.get(name)) peers.wake(keyOf(name));
  else await source.remove();
}

/**
 * Orphaning seldom leaves a record of a state that is in a backend. It is then under the old name, unless the user says
 * otherwise.
 */
async function lookUnderOldName(managed: Managed, { key }: MoveSource): Promise<Outcome | undefined> {
  const { name } = nameOf(key);
  const { workspace, editor } = managed;
  if (name === externalName(workspace) || !hasDefaultExternalName(editor) || ownership(managed).expectsState)
    return undefined;
  await setExternalName(managed, name);
  return { next: 'again' };
}

/** For a Workspace that has been admitted. If moved-from has taken nothing, says why, or that the backend had the state. */
export async function* accountForMove(managed: Managed, peers: Peers): Steps<void> {
  const { record, workspace } = managed;
  const { movedFrom: from } = identityOf(workspace);
  if (!from || record.value.movedFrom?.workspace === from) return;
  const [source] = await loadOthers(peers, workspace.metadata, [from]);
  if (!source || areUnrelated(record.value, source.record.value)) return;
  const verdict = verdictOn(managed, source);
  const ignored = (why: string): Finding => ({ type: 'notice', message: `${MOVED_FROM} is ignored, because ${why}` });
  if (verdict === 'namesake') {
    yield ignored(`Workspace ${from} is not the one that it was written for`);
  } else if (hasState(record.value) && verdict === 'absent') {
    await record.update(settleMove(from));
    yield inStatus({ movedFrom: from });
  } else if (hasState(record.value)) {
    yield ignored('this Workspace has a state of its own');
  }
}

/**
 * For a record that is about to be removed. That record is what keeps its moved-from from working twice, so a later
 * Workspace of the old name is told, in case the same manifest is applied again.
 */
export async function protectNamesake({ workspace, movedFrom }: WorkspaceRecord, store: Store): Promise<void> {
  const from = movedFrom && nameOf(movedFrom.workspace);
  if (!from || from.namespace !== workspace.namespace) return;
  const namesake = await store.load(from);
  await namesake.updateIf((value) => value.uid !== undefined, noteFormerSuccessor(keyOf(workspace)));
}

/** Gives the object the external name that it must have if its manifest sets none. False if that is not its own name. */
export async function defaultExternalName({ workspace, record, editor }: Managed): Promise<boolean> {
  if (annotation(workspace, EXTERNAL_NAME)) return true;
  const { movedFrom, binding } = record.value;
  const name = (movedFrom && binding?.tofuWorkspace) || workspace.metadata.name;
  await editor.editMetadata((latest) =>
    annotation(latest, EXTERNAL_NAME) ? undefined : { annotations: { [EXTERNAL_NAME]: name } },
  );
  return name === workspace.metadata.name;
}

async function setExternalName({ workspace, editor }: Managed, name: string): Promise<void> {
  if (name !== externalName(workspace)) await editor.editMetadata(() => ({ annotations: { [EXTERNAL_NAME]: name } }));
}
