import { exists, type State } from '../../runner/protocol/state.ts';
import { type Binding, type Draft, hasUnrecordedIds, mayLostRunWake } from '../record/record.ts';
import { hashOfIds, isHistory, isInUseBy } from '../record/versions.ts';
import { relabel } from './states.ts';
import { type Transition, transition } from './transition.ts';

// Which object the record belongs to, and which state it is tied to.

/** A state as tofu has just found it. */
export interface FoundState {
  state: State;
  tofuWorkspace: string;
  hasBackend: boolean;
  /** Whether that tofu was in a runner Pod. */
  byRunner?: true | undefined;
}

/** The object has passed the guards, or a person has let it through. */
export const setOwnerUid = (uid: string): Transition =>
  transition((record) => {
    if (record.binding && isOwnerRefused(record)) record.binding.contested = undefined;
    Object.assign(record, { uid, observer: undefined, refused: undefined, orphanedSpec: undefined });
  });

/** An observer passes no guard, so it must still pass them if it is ever allowed to do more. */
export const beginObserving = (uid: string): Transition =>
  transition((record) => {
    Object.assign(record, { uid, observer: uid });
  });

export const allowObserving = (uid: string, lineage: string): Transition =>
  transition((record) => {
    record.observed = { by: uid, lineage };
    record.foreignState = undefined;
  });

export const refuseObserving = (lineage: string, owner: string): Transition =>
  transition((record) => {
    record.foreignState = { lineage, owner };
  });

export const refuse = (uid: string): Transition =>
  transition((record) => {
    record.refused = uid;
  });

/** An object that is not new may have made things before it had a record. */
export const noteExistence = (state: State, isNewObject: boolean): Transition =>
  transition((record) => {
    record.nothingToDestroy = (record.nothingToDestroy ?? (record.uid === undefined && isNewObject)) && !exists(state);
  });

export const bind = (found: FoundState): Transition =>
  transition((record) => {
    const { state, tofuWorkspace, hasBackend } = found;
    if (!state.lineage) return;
    const binding = bindingTo(found, record.binding);
    const ids = binding.last?.serial === state.serial ? binding.last.ids : undefined;
    const last = { serial: state.serial, resources: state.resources.length, ids };
    record.binding = {
      ...binding,
      hasBackend,
      applied: exists(state),
      last,
      tofuWorkspace,
    };
    // Here and not in the guard, so that time alone does not end a hold.
    if (!mayLostRunWake(record)) record.lastMade = undefined;
  });

/** A state that went missing during a run must still be missed by the next reconcile. */
export const bindAfterRun = (found: FoundState, before: State): Transition =>
  transition((record) => {
    if (record.binding?.applied && record.binding.lineage !== found.state.lineage) return;
    bind(found)(record);
    // If the run wrote nothing, we may have only the plan's copy, in which a newer provider can have rewritten IDs.
    if (found.hasBackend && found.state.serial !== before.serial && record.binding?.last)
      record.binding.last.ids = hashOfIds(found.state);
  });

/** What a first apply made before it was cut short is a state to move, even if the Workspace is held from now on. */
export const bindAfterLostRun = (found: FoundState): Transition =>
  transition((record) => {
    const { lineage = found.state.lineage, applied } = record.binding ?? {};
    if (!applied && lineage === found.state.lineage && exists(found.state)) bind(found)(record);
  });

/** Shows the Workspace to others that reach the same state in a backend, before it is known which of them may have it. */
export const bindContested = (found: FoundState, inherited: boolean): Transition =>
  transition((record) => {
    record.binding = { ...bindingTo(found, record.binding), hasBackend: true, inherited, contested: true };
  });

export const setContested = (isContested: boolean): Transition =>
  transition((record) => {
    if (record.binding && (isContested || !isOwnerRefused(record))) record.binding.contested = isContested || undefined;
  });

export const confirmCopy = transition((record) => {
  if (record.binding) record.binding.isCopy = true;
  setContested(false)(record);
});

/** Goes on without the state that was applied. A kept one is set aside, or it would still move into the backend. */
export const giveUpState = ({ tofuWorkspace, hasBackend }: FoundState): Transition =>
  transition((record) => {
    const lineage = record.binding?.lineage;
    record.binding = undefined;
    if (!hasBackend) return;
    relabel(
      record,
      (version) =>
        version.kind === 'current' && (version.tofuWorkspace === tofuWorkspace || version.lineage === lineage),
      'abandoned',
    );
  });

/** After a destroy that has left no resource. */
export const forgetDestroyed = ({ tofuWorkspace, hasBackend }: Omit<FoundState, 'state'>): Transition =>
  transition((record) => {
    record.destroyedLineage = record.binding?.lineage ?? record.destroyedLineage;
    // The module has a backend, but this kept state never moved into it, so the destroy did not cover its resources.
    if (hasBackend) relabel(record, (version) => isInUseBy(tofuWorkspace, version), 'abandoned');
    // A state under an earlier external name, or one that was set aside, may know of things that still exist.
    record.states = record.states.filter((version) => !isHistory(version) && !isInUseBy(tofuWorkspace, version));
    Object.assign(record, { binding: undefined, failure: undefined, movedTo: undefined });
  });

/** The object is going. What stays is any state that is kept or has yet to move, and the IDs of unrecorded resources. */
export const releaseObject = (orphanedSpec: string | undefined, hasSuccessor: boolean): Transition =>
  transition((record) => {
    Object.assign(record, {
      inputs: undefined,
      formerInputs: undefined,
      sensitiveOutputs: undefined,
      exactOutputs: undefined,
    });
    record.orphanedSpec = orphanedSpec ?? record.orphanedSpec;
    if (hasSuccessor || isAwaitingMove(record) || !record.states.every(isHistory)) return;
    Object.assign(record, { states: [], binding: undefined, lastMade: undefined });
    if (!hasUnrecordedIds(record)) Object.assign(record, { run: undefined, nothingToDestroy: true });
  });

/** Such an owner's state stays contested until every guard has passed it, since that is what marks the refusal as open. */
function isOwnerRefused({ uid, refused }: Draft): boolean {
  return refused !== undefined && refused === uid;
}

function isAwaitingMove({ moved, movedTo, binding }: Draft): boolean {
  return moved ? !moved.isComplete : movedTo !== undefined && binding?.applied === true;
}

function bindingTo({ state: { lineage }, byRunner }: FoundState, known: Binding | undefined): Binding {
  return known?.lineage === lineage
    ? known
    : { lineage, since: new Date().toISOString(), applied: false, hasBackend: false, inherited: false, byRunner };
}
