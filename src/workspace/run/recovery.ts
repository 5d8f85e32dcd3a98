import type { Redactor } from '../../common/masking/redactor.ts';
import { listSome } from '../../common/text.ts';
import {
  hasUnrecordedIds,
  placeOf,
  type Run,
  type Unrecorded,
  type WorkspaceRecord,
} from '../../state/record/record.ts';
import type { StoredRecord } from '../../state/store.ts';
import { bindAfterLostRun, type FoundState } from '../../state/transitions/ownership.ts';
import {
  acknowledgeLosses,
  closeRun,
  dropRecorded,
  noteFailure,
  resumeAfterInterruption,
} from '../../state/transitions/runs.ts';
import { type Finding, inStatus, type Steps, warningEvent } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import { Blocked } from '../model/outcome.ts';
import { isPublished } from '../model/predicates.ts';
import { askFor, redeem, tokenFor } from '../requests/acknowledge.ts';
import { recordedIn, unrecordedOf } from './journal.ts';
import { lastApplyOf, type RunRecorder } from './recorder.ts';

// Picking up after a run that failed or was cut short.

const MAX_UNRECORDED_IN_STATUS = 200;

/** Compares the journal of a run that has ended with the state, and lists what the run made and the state lacks. */
export async function* closeEndedRun(
  managed: Managed,
  run: Run,
  found: FoundState,
  recorder: RunRecorder,
): Steps<void> {
  const { record, workspace, permissions } = managed;
  const wasInterrupted = run.ended === 'interrupted';
  const message = `the ${run.operation} that began at ${run.startedAt} on ${placeOf(run)} was interrupted`;
  const holds = wasInterrupted && workspace.spec.forProvider.onInterruptedApply === 'Hold';
  const isFailure = wasInterrupted && run.operation !== 'forget';
  let lost: Unrecorded[] = [];
  // The run's own pod may have come back and completed the journal meanwhile, so this reads the newest record.
  const lostIn = ({ run: { journal } = run, unrecorded }: WorkspaceRecord): Unrecorded[] => {
    lost = unrecordedOf(journal, found.state, wasInterrupted, unrecorded);
    return lost;
  };
  const wasOpen = await record.updateIf(
    (value) => value.run?.id === run.id,
    closeRun(lostIn, holds ? message : undefined),
    !permissions.observeOnly && bindAfterLostRun(found),
    dropRecorded(recordedIn(found.state)),
    isFailure && noteFailure({ run: run.id, operation: run.operation === 'destroy' ? 'delete' : 'update', message }),
  );
  if (!wasOpen) lost = [];
  if (wasInterrupted || lost.length > 0) {
    const closed = await recorder.amend(run, lost, message);
    if (closed && run.operation !== 'forget') yield inStatus({ lastApply: lastApplyOf(closed) });
  }
  if (wasInterrupted) yield warningEvent('ApplyInterrupted', message);
}

/** Publishes what a person should look at, until they acknowledge it. Holds the Workspace if it asks for that. */
export async function* reviewLosses(managed: Managed, redactor: Redactor): Steps<void> {
  const { record, workspace } = managed;
  const tokenOf = (): string => tokenFor(managed, record.value.interruption, lossesOf(record, redactor));
  await redeem(managed, tokenOf(), acknowledgeLosses);
  const addresses = unrecordedAddresses(record, redactor).slice(0, MAX_UNRECORDED_IN_STATUS);
  yield inStatus({ unrecorded: addresses.length > 0 ? addresses.map((address) => ({ address })) : undefined });

  const losses = lossesOf(record, redactor);
  const { interruption, cancelled } = record.value;
  if (interruption && (cancelled || workspace.spec.forProvider.onInterruptedApply === 'Hold')) {
    for (const { reason, message } of losses) if (!isPublished(workspace, message)) yield warningEvent(reason, message);
    const token = tokenOf();
    const sentences = [interruption, ...losses.map(({ message }) => message), `To go on, ${askFor(token)}`];
    throw new Blocked('Interrupted', sentences.join('. '), { token });
  }
  if (interruption) await record.update(resumeAfterInterruption);
  if (losses.length === 0) return;
  for (const { reason, message } of losses) yield { type: 'notice', message, warning: reason };
  const token = tokenOf();
  yield { type: 'notice', message: `Once that is dealt with, ${askFor(token)}`, hold: { token } };
}

function unrecordedAddresses(record: StoredRecord, redactor: Redactor): string[] {
  return [...new Set(record.value.unrecorded.map(({ address }) => redactor.mask(address)))].sort();
}

function lossesOf(record: StoredRecord, redactor: Redactor): { reason: string; message: string }[] {
  const addresses = unrecordedAddresses(record, redactor);
  const sides = record.value.states
    .filter(({ kind }) => kind === 'side')
    .map(({ blob, serial }) => `${blob.id} (serial ${serial})`);
  const unrecorded = `An earlier apply may have made ${listSome(addresses)} without recording it; any IDs are in Secret ${record.secretName}`;
  const late = `Another state has taken the place of one that is now kept as side version ${listSome(sides)}; that may know of resources which the current state does not`;
  return [
    ...(addresses.length > 0 ? [{ reason: 'UnrecordedResources', message: unrecorded }] : []),
    ...(sides.length > 0 ? [{ reason: 'StateSavedLate', message: late }] : []),
  ];
}

/** For a Workspace that is going, and so cannot list them in its status any more. */
export function* warnOfUnrecorded({ value, secretName }: StoredRecord): Generator<Finding> {
  if (value.unrecorded.length === 0) return;
  const lost = `An earlier apply may have made ${listSome(value.unrecorded.map(({ address }) => address))}, which no destroy has removed`;
  yield warningEvent(
    'UnrecordedResources',
    hasUnrecordedIds(value) ? `${lost}; the IDs stay in Secret ${secretName}` : lost,
  );
}
