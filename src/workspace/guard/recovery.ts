import { unrecordedOf } from '../../state/journal.ts';
import type { Run } from '../../state/record.ts';
import { bindAfterLostRun } from '../../state/transitions/ownership.ts';
import {
  acknowledgeLosses,
  closeRun,
  dropRecorded,
  noteFailure,
  resumeAfterInterruption,
} from '../../state/transitions/runs.ts';
import { listSome } from '../../text.ts';
import type { State } from '../../tofu/state.ts';
import type { Pass } from '../pass.ts';
import { lastApplyOf } from '../report/chronicle.ts';
import { asFound } from './binding.ts';
import { askFor, Blocked, redeem, tokenFor } from './blocked.ts';
import { requireKnownState } from './guards.ts';

// Picking up after a run that failed or was cut short.

const MAX_UNRECORDED_IN_STATUS = 200;

/** Brings the list of unrecorded resources in line with the state, and closes the last run if that is still to do. */
export async function settleLosses(pass: Pass, readState: () => Promise<State>): Promise<void> {
  const { run, unrecorded } = pass.record.value;
  if (!run && !unrecorded.some(({ id }) => id)) return;
  const state = await readState();
  if (run) {
    // Against the wrong state, all that the run made would look unrecorded.
    if (!pass.permissions.observeOnly) await requireKnownState(pass, state, false);
    await close(pass, run, state);
  }
  await pass.record.update(dropRecorded(state));
}

async function close(pass: Pass, run: Run, state: State): Promise<void> {
  const { record, workspace, chronicle, findings } = pass;
  const wasInterrupted = run.ended === 'interrupted';
  const message = `the ${run.operation} that began at ${run.startedAt} on ${run.process.host} was interrupted`;
  const holds = wasInterrupted && workspace.spec.forProvider.onInterruptedApply === 'Hold';
  const isFailure = wasInterrupted && run.operation !== 'forget';
  const earlier = record.value.unrecorded;
  let { journal } = run;
  const isOpen = await record.updateIf(
    (value) => {
      // Its own pod may have come back and completed the journal meanwhile.
      journal = value.run?.journal ?? journal;
      return value.run?.id === run.id;
    },
    closeRun(state, holds ? message : undefined),
    !pass.permissions.observeOnly && bindAfterLostRun(asFound(pass, state)),
    dropRecorded(state),
    isFailure && noteFailure({ run: run.id, operation: run.operation === 'destroy' ? 'delete' : 'update', message }),
  );
  const lost = isOpen ? unrecordedOf(journal, state, wasInterrupted, earlier) : [];
  if (wasInterrupted || lost.length > 0) {
    const closed = await chronicle.amend(run, lost, message);
    if (closed && run.operation !== 'forget') findings.atProvider.lastApply = lastApplyOf(closed);
  }
  if (wasInterrupted) findings.events.push({ type: 'Warning', reason: 'ApplyInterrupted', message });
}

/** Publishes what a person should look at, until they acknowledge it. Holds the Workspace if it asks for that. */
export async function reviewLosses(pass: Pass): Promise<void> {
  const { record, findings, workspace } = pass;
  const tokenOf = (): string => tokenFor(pass, record.value.interruption, lossesOf(pass));
  await redeem(pass, tokenOf(), acknowledgeLosses);
  const addresses = unrecordedAddresses(pass).slice(0, MAX_UNRECORDED_IN_STATUS);
  findings.atProvider.unrecorded = addresses.length > 0 ? addresses.map((address) => ({ address })) : undefined;

  const losses = lossesOf(pass);
  const published = workspace.status?.conditions?.map(({ message }) => message).join() ?? '';
  for (const loss of losses) if (!published.includes(loss.message)) findings.events.push({ type: 'Warning', ...loss });
  const sentences = losses.map(({ message }) => message);
  const { interruption, cancelled } = record.value;
  if (interruption && (cancelled || workspace.spec.forProvider.onInterruptedApply === 'Hold')) {
    const token = tokenOf();
    throw new Blocked('Interrupted', [interruption, ...sentences, `To go on, ${askFor(token)}`].join('. '), { token });
  }
  if (interruption) await record.update(resumeAfterInterruption);
  if (losses.length === 0) return;
  findings.hold.token = tokenOf();
  findings.notices.push(...sentences, `Once that is dealt with, ${askFor(findings.hold.token)}`);
}

function unrecordedAddresses({ record, redactor }: Pass): string[] {
  return [...new Set(record.value.unrecorded.map(({ address }) => redactor.mask(address)))].sort();
}

function lossesOf(pass: Pass): { reason: string; message: string }[] {
  const { value, secretName } = pass.record;
  const addresses = unrecordedAddresses(pass);
  const sides = value.states
    .filter(({ kind }) => kind === 'side')
    .map(({ blob, serial }) => `${blob.id} (serial ${serial})`);
  const unrecorded = `An earlier apply may have made ${listSome(addresses)} without recording it; any IDs are in Secret ${secretName}`;
  const late = `Another state has taken the place of one that is now kept as side version ${listSome(sides)}; that may know of resources which the current state does not`;
  return [
    ...(addresses.length > 0 ? [{ reason: 'UnrecordedResources', message: unrecorded }] : []),
    ...(sides.length > 0 ? [{ reason: 'StateSavedLate', message: late }] : []),
  ];
}
