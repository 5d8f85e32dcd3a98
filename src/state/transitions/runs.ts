import {
  type Draft,
  failureOf,
  mayLostRunWake,
  type Run,
  type RunFailure,
  type Unrecorded,
  type WorkspaceRecord,
} from '../record/record.ts';
import { relabel } from './states.ts';
import { type Transition, transition } from './transition.ts';

// A run from its claim until someone has looked at what it left.

/** This keeps a record inside one Secret. */
const MAX_UNRECORDED = 1000;
const MAX_LAST_MADE = 100;

export const beginRun = (id: string): Transition =>
  transition((record) => {
    Object.assign(record, { lastRun: id, lastMade: undefined, nothingToDestroy: false });
  });

/** Takes or renews the claim, with the journal so far. */
export const putClaim = (run: Run): Transition =>
  transition((record) => {
    record.run = { ...run, who: [...run.who] };
  });

const REFUNDED_FIELDS = [
  'approvals',
  'usedTokens',
  'lastTokens',
  'lastRun',
  'lastMade',
  'nothingToDestroy',
  'appliedInputsHash',
  'configurationHash',
] as const;

/** Gives back what a run has spent, since it touched nothing. `before` is the record that it was claimed in. */
export const refundRun = (before: WorkspaceRecord): Transition =>
  transition((record) => {
    for (const field of REFUNDED_FIELDS) Object.assign(record, { [field]: before[field] });
  });

/** A run that did not succeed stays in the record until its journal has been compared with the state. */
export const endRun = (run: Run): Transition =>
  transition((record) => {
    const mayHaveMade =
      run.ended === 'interrupted' || Object.values(run.journal).some(({ status }) => status !== 'failed');
    if (run.ended && mayHaveMade) putClaim(run)(record);
    else record.run = undefined;
    noteLockEvidence(record, run);
    if (!run.ended && mayLostRunWake(record)) noteMade(record, run);
  });

/** A successor has closed the run, with only as much of the journal as had been stored by then. */
export const reportLateRun = (run: Run, lost: Unrecorded[]): Transition =>
  transition((record) => {
    addUnrecorded(record, lost);
    if ((record.lockEvidence?.to ?? '') < run.startedAt) noteLockEvidence(record, run);
  });

/** A runner Pod has been reached again, with the whole journal of a run that was taken for over. */
export const completeJournal = (late: Pick<Run, 'id' | 'journal' | 'firstEventAt'>, lost: Unrecorded[]): Transition =>
  transition((record) => {
    if (record.run?.id !== late.id) return addUnrecorded(record, lost);
    record.run = { ...record.run, journal: late.journal, firstEventAt: late.firstEventAt };
    noteLockEvidence(record, record.run);
  });

export const noteRunSignalled = transition(({ run }) => {
  if (run) run.signalledAt = new Date().toISOString();
});

/** Its controller and its tofu are gone, or have had the time in which they must stop. */
export const noteRunDead = transition((record) => {
  if (!record.run) return;
  if (Date.now() > Date.parse(record.run.expiresAt) + record.run.graceMs) record.runLostAt = new Date().toISOString();
  record.run.ended ??= 'interrupted';
  noteLockEvidence(record, record.run);
});

/** `lostIn` gives what the run made and its state lacks. `interruption` makes the Workspace wait for a person. */
export const closeRun = (
  lostIn: (record: WorkspaceRecord) => Unrecorded[],
  interruption: string | undefined,
): Transition =>
  transition((record) => {
    addUnrecorded(record, lostIn(record));
    record.run = undefined;
    record.interruption ??= interruption;
  });

/** `request` is given if the failure counts as an attempt at it. A run's first account of its failure stands. */
export const noteFailure = (failure: Omit<RunFailure, 'attempts'>, request?: string): Transition =>
  transition((record) => {
    const earlier = failureOf(record);
    if (earlier?.run === failure.run) return;
    const count = earlier?.attempts && earlier.attempts.request === request ? earlier.attempts.count + 1 : 1;
    const attempts = request ? { request, count, lastAt: new Date().toISOString() } : earlier?.attempts;
    Object.assign(record, { failure: { ...failure, attempts }, appliedInputsHash: undefined });
  });

export const clearFailure = transition((record) => {
  record.failure = undefined;
});

/** A late save, an import or a restored version can bring into the state what was listed. */
export const dropRecorded = (isRecorded: (entry: Unrecorded) => boolean): Transition =>
  transition((record) => {
    record.unrecorded = record.unrecorded.filter((entry) => !isRecorded(entry));
  });

/** A person goes on with a state that lacks what the last run made. */
export const giveUpMade = (missing: Unrecorded[]): Transition =>
  transition((record) => {
    addUnrecorded(record, missing);
    record.lastMade = undefined;
  });

export const noteCancelled = (interruption: string): Transition =>
  transition((record) => {
    Object.assign(record, { interruption, cancelled: true });
  });

export const resumeAfterInterruption = transition((record) => {
  record.interruption = undefined;
});

export const acknowledgeLosses = transition((record) => {
  Object.assign(record, { unrecorded: [], interruption: undefined, cancelled: undefined });
  relabel(record, ({ kind }) => kind === 'side', 'earlier');
});

function addUnrecorded(record: Draft, lost: Unrecorded[]): void {
  const distinct = new Map([...record.unrecorded, ...lost].map((entry) => [`${entry.address} ${entry.id}`, entry]));
  record.unrecorded = [...distinct.values()].slice(-MAX_UNRECORDED);
}

function noteMade(record: Draft, { journal }: Run): void {
  const made = Object.entries(journal).flatMap(([address, { id }]) => (id ? { address, id } : []));
  record.lastMade = made.slice(-MAX_LAST_MADE);
}

/** A run that got as far as a resource had the lock, so earlier evidence is of no more use. */
function noteLockEvidence(record: Draft, { who, startedAt, firstEventAt }: Run): void {
  if (firstEventAt) record.lockEvidence = { who: [...who], from: startedAt, to: firstEventAt };
}
