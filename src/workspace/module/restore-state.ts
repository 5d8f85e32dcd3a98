import { wrapError } from '../../common/errors.ts';
import { tofuProblemOf } from '../../runner/protocol/problem.ts';
import { exists, type State } from '../../runner/protocol/state.ts';
import type { StateVersion, WorkspaceRecord } from '../../state/record/record.ts';
import { boundVersion, versionOf } from '../../state/record/versions.ts';
import type { StoredRecord } from '../../state/store.ts';
import type { FoundState } from '../../state/transitions/ownership.ts';
import { relabelState } from '../../state/transitions/states.ts';
import { normalEvent, type Steps, warningEvent } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import { ownership } from '../model/ownership.ts';
import { saveErroredState } from './flush-state.ts';
import { LocalState } from './local-state.ts';
import type { PreparedModule } from './prepare.ts';

/** A module whose state is where tofu will read it, so that it can be planned. */
export interface ReadyModule extends PreparedModule {
  /** Absent if the module has a backend. */
  localState: LocalState | undefined;
}

/** As much of a module as it takes to follow a run and to save its state. */
export type StateLocation = Pick<ReadyModule, 'tofu' | 'tofuWorkspace' | 'backend' | 'localState'>;

export async function* restoreState(managed: Managed, prepared: PreparedModule): Steps<ReadyModule> {
  const { record, permissions } = managed;
  const { tofu, tofuWorkspace, backend } = prepared;
  const { session } = tofu;
  const local = new LocalState(record, session, (await session.localStateNote()) ?? { tofuWorkspace });
  // This adopts what another provider left on the volume. A declared local backend is the user's own.
  if (backend !== 'local') await local.save();
  if (backend) {
    const move = (): Promise<boolean> => moveIntoBackend(record, prepared);
    if (!permissions.observeOnly && (await wrapError('cannot move the state into the backend', move)))
      yield normalEvent('StateMoved', 'The state is now in the declared backend');
    await session.noteLocalState(undefined);
  } else if ((await local.restore()) === 'repaired') {
    const message = 'A Secret of the state was missing or damaged, so the state was stored again from disk';
    yield warningEvent('StateRepaired', message);
  }

  const module = { ...prepared, localState: backend ? undefined : local };
  if (await wrapError('cannot move the state from the previous backend', () => followBackend(managed, module)))
    yield normalEvent('StateMoved', 'The state has followed the change of backend');
  await saveErroredState(record, session);
  await pushErroredState(record, module);
  await tofu.installForState();
  return module;
}

/** True if the record had a state, and the backend has it now. */
async function moveIntoBackend(
  record: StoredRecord,
  { tofu, tofuWorkspace, backend }: PreparedModule,
): Promise<boolean> {
  // A backend without named workspaces makes the user change the external name along with it.
  const ours =
    versionOf(record.value, 'current', tofuWorkspace) ?? (record.value.binding?.applied && boundVersion(record.value));
  if (!ours) return false;
  let theirs = await tofu.readState();
  if (!exists(theirs) && theirs.lineage !== ours.lineage) {
    await tofu.pushState(record.blobs.read(ours.blob));
    theirs = await tofu.readState();
  }
  // Otherwise the backend has another state, and the guard against that takes it from here.
  if (theirs.lineage !== ours.lineage) return false;
  if (theirs.serial < ours.serial) await tofu.pushState(record.blobs.read(ours.blob));
  await record.update(relabelState(ours, 'retired'));
  if (backend !== 'local') await tofu.session.removeStateFile('local');
  return true;
}

async function followBackend(managed: Managed, { tofu, localState }: ReadyModule): Promise<boolean> {
  const { binding } = managed.record.value;
  const hasMoved = await tofu.followBackend({
    hadState: binding?.applied ?? ownership(managed).role === 'Migrated',
    lineage: binding?.lineage,
    serial: binding?.last?.serial ?? 0,
    mayMove: !managed.permissions.observeOnly,
  });
  if (hasMoved) await localState?.save();
  return hasMoved;
}

/** Until the backend has it, a plan would make again what only this state knows of. */
async function pushErroredState(record: StoredRecord, { tofu, tofuWorkspace, localState }: ReadyModule): Promise<void> {
  const errored = versionOf(record.value, 'errored', tofuWorkspace);
  if (!errored) return;
  let kind: StateVersion['kind'] = 'earlier';
  try {
    const context = `an earlier apply could not write its state; that state is kept in Secret ${record.secretName}, and still cannot be written`;
    await wrapError(context, () => tofu.pushState(record.blobs.read(errored.blob)));
  } catch (error) {
    if (tofuProblemOf(error)?.refused !== 'pushedState') throw error;
    kind = 'side';
  }
  await localState?.save();
  await record.update(relabelState(errored, kind));
}

/** The state with the place where tofu has found it. */
export function foundIn({ tofu, tofuWorkspace, backend }: StateLocation, state: State): FoundState {
  return { state, tofuWorkspace, hasBackend: backend !== undefined, byRunner: tofu.session.inPod && true };
}

/** Whether the record still has the state that was restored. Another pod can begin a run, save late, or move it. */
export function isStateCurrent({ tofuWorkspace, localState }: ReadyModule, record: WorkspaceRecord): boolean {
  const errored = versionOf(record, 'errored', tofuWorkspace);
  return !record.run && !record.moved && !errored && (localState?.isCurrentIn(record) ?? true);
}
