import { keyOf } from '../../kube/objects.ts';
import {
  type Blob,
  type Draft,
  draftOf,
  emptyRecord,
  type StateVersion,
  type WorkspaceRecord,
} from '../record/record.ts';
import { type Transition, transition } from './transition.ts';

// A state on its way from one record to another. `move.ts` has the order of the steps.

const MAX_KEYS = 20;

export type MoveTarget = Omit<NonNullable<WorkspaceRecord['moved']>, 'isComplete'>;

export const consentToMove = (to: string | undefined): Transition =>
  transition((record) => {
    record.movedTo = to;
  });

export const markUnrelated = (...others: string[]): Transition =>
  transition((record) => {
    record.unrelated = withKeys(record.unrelated, others);
  });

export const noteFormerSuccessor = (other: string): Transition =>
  transition((record) => {
    record.formerSuccessors = withKeys(record.formerSuccessors, [other]);
  });

export const markMoved = (target: MoveTarget): Transition =>
  transition((record) => {
    record.moved = target;
  });

/** The fields that go along with a state as they are. */
const MOVED_FIELDS = [
  'binding',
  'lockFile',
  'lockEvidence',
  'runLostAt',
  'lastMade',
  'interruption',
  'cancelled',
  'failure',
  'appliedInputsHash',
  'configurationHash',
  'reportedDrift',
  'usedTokens',
  'lastTokens',
  'refusals',
] as const;

/**
 * `states` are the source's, in Secrets of this record. The source's UID comes along, so that the object which
 * receives the state must pass the guards of one that did not make it.
 */
export const receiveMove = (source: WorkspaceRecord, states: StateVersion[], formerInputs: Blob[]): Transition =>
  transition((record) => {
    const [theirs, from] = [draftOf(source), keyOf(source.workspace)];
    const { run, unrecorded } = theirs;
    for (const field of MOVED_FIELDS) Object.assign(record, { [field]: theirs[field] });
    Object.assign(record, { formerInputs, run: run && { ...run, reserve: undefined } });
    Object.assign(record, {
      uid: source.uid ?? from,
      observer: undefined,
      refused: undefined,
      nothingToDestroy: false,
    });
    if (record.binding) record.binding.tofuWorkspace = source.moved?.externalName;
    record.states = [...states, ...record.states.filter(({ kind }) => kind === 'side' || kind === 'abandoned')];
    record.unrecorded = [...record.unrecorded, ...unrecorded];
    record.movedFrom = { workspace: from, uid: source.moved?.uid, isPending: true };
  });

/** Empties the source. A version that was saved too late to be copied stays. */
export const completeMove = (target: WorkspaceRecord): Transition =>
  transition((record) => {
    const { workspace, moved } = record;
    if (!moved) return;
    const isCopied = ({ blob }: StateVersion): boolean =>
      target.states.some((copy) => copy.blob.sha256 === blob.sha256);
    const states = record.states.filter((kept) => kept.kind === 'side' && !isCopied(kept));
    replace(record, { ...emptyRecord(workspace), states, moved: { ...moved, isComplete: true } });
  });

/** The annotation moved-from has had its effect, or there was nothing for it to take. */
export const settleMove = (from: string): Transition =>
  transition((record) => {
    const known = record.movedFrom?.workspace === from ? record.movedFrom : { workspace: from };
    record.movedFrom = { ...known, isPending: undefined };
  });

/** A later Workspace has the name of one whose state has moved. */
export const reuseName = transition((record) => {
  const { moved, workspace, states } = record;
  if (moved?.isComplete) replace(record, { ...emptyRecord(workspace), states });
});

function withKeys(known: string[] = [], added: string[]): string[] {
  return [...new Set([...known, ...added])].slice(-MAX_KEYS);
}

function replace(record: Draft, replacement: Draft): void {
  Object.assign(record, Object.fromEntries(Object.keys(record).map((field) => [field, undefined])), replacement);
}
