import { join } from 'node:path';
import { during } from '../../crossplane/failure.ts';
import { explain } from '../../errors.ts';
import { removeAll } from '../../files.ts';
import { keyOf, kubeTime } from '../../objects.ts';
import { RENEWALS_PER_TTL } from '../../state/claim.ts';
import { LocalState, type LocalStateNote } from '../../state/local-state.ts';
import type { Run, WorkspaceRecord } from '../../state/record.ts';
import { readStateFile, uploadState } from '../../state/state-file.ts';
import { isOver } from '../../state/takeover.ts';
import { addState } from '../../state/transitions/states.ts';
import { versionOf } from '../../state/versions.ts';
import { ERRORED_STATE } from '../../tofu/state.ts';
import type { LockOptions } from '../../workdir/lock.ts';
import type { Outcome, Pass, Services } from '../pass.ts';
import { acceptCancel, cancelRequest } from '../steer/requests.ts';

// Waiting for earlier runs, and getting what they left on disk into the record.

type Holdings = Pick<Pass, 'record' | 'workdir'>;

const MAX_LOCK_STALE_MS = 30_000;
const MISSED_RENEWALS = 3;

export function localStateAt({ record, workdir }: Holdings, note: LocalStateNote): LocalState {
  return new LocalState(record, note, (changed) => workdir.noteLocalState(changed));
}

/** Loads the record and saves what earlier passes left unsaved. While another run may be going, says how to wait. */
export function takeCustody(pass: Pass): Promise<Outcome | undefined> {
  const { workdir, services } = pass;
  const inDirectory = <T>(work: () => Promise<T>): Promise<T> =>
    explain('cannot make tofu configuration directory', work);
  return during('connect', async () => {
    // First, so that the record which we read is no older than the directory.
    const locking = inDirectory(() => workdir.lock(lockOptionsOf(services)));
    // Trouble with this disk must not keep us from seeing another pod's run.
    await locking.catch(() => {});
    const busy = await waitForRun(pass);
    if (busy || !(await locking)) return busy ?? { next: 'soon' };
    Object.assign(pass.findings.atProvider, { plan: undefined, progress: undefined });
    await inDirectory(() => workdir.open(pass.workspace.metadata));
    await rescueState(pass);
    return undefined;
  });
}

/** Loads the record. If it has a run that may still be going, passes on any cancel, and says how to wait. */
export async function waitForRun(pass: Pass): Promise<Outcome | undefined> {
  const { record, services } = pass;
  await record.reload();
  const { run } = record.value;
  if (!run || (await isOver(record, run, services.process))) return undefined;
  // Its pod may be shutting down and watch no more. It learns of this when it next renews its claim.
  const cancel = cancelRequest(pass.workspace);
  if (cancel) await acceptCancel(pass, cancel.token);
  return waitingFor(pass, run);
}

function waitingFor({ services, memory, findings }: Pass, run: Run): Outcome {
  const what = `the ${run.operation} that began at ${run.startedAt} on ${run.process.host}`;
  const until = kubeTime(new Date(Date.parse(run.expiresAt) + run.graceMs));
  if (memory.awaitedRun !== run.id) {
    const message = `Waiting for ${what}. If that pod is lost, this lasts until ${until}`;
    findings.events.push({ type: 'Normal', reason: 'WaitingForRun', message });
    memory.awaitedRun = run.id;
  }
  // A run that renews its claim on time writes the status itself.
  const isOverdue =
    Date.parse(run.expiresAt) - Date.now() < services.settings.claimTtlMs * (1 - MISSED_RENEWALS / RENEWALS_PER_TTL);
  if (!isOverdue) return { next: 'soon' };
  const message = `${what} has lost its controller; waiting until it is known to be over, at most until ${until}`;
  return { next: 'soon', synced: true, upToDate: { reason: 'Applying', message, hold: { until } } };
}

function lockOptionsOf({ process: holder, settings }: Services): LockOptions {
  return { holder, staleMs: Math.min(settings.claimTtlMs, MAX_LOCK_STALE_MS) };
}

/** Stores what an earlier pass could not. It needs no valid spec, so nothing that a user does can prevent it. */
export async function rescueState(pass: Holdings, run?: string): Promise<void> {
  const { localState, initialized } = pass.workdir;
  if (localState) await localStateAt(pass, localState).save(run);
  if (initialized) await rescueErroredState(pass, initialized.directory, initialized.tofuWorkspace);
}

/**
 * Does what `takeCustody` does, for a directory that is not this pass's own: sees the last run out, and saves what it
 * left. False while a run or another pass may be at work.
 */
export async function bringToRest(services: Services, holdings: Holdings): Promise<boolean> {
  const { record, workdir } = holdings;
  try {
    // `isOver` takes a run of this very process for ended, which is true only if no pass has its directory.
    if (!(await workdir.lock(lockOptionsOf(services)))) return false;
    await record.reload();
    const { run, workspace } = record.value;
    if (run && !(await isOver(record, run, services.process))) return false;
    if (!(await workdir.hasUnsavedState())) return true;
    await rescueState(holdings);
    const subject = { workspace: keyOf(workspace), uid: workdir.uid, recordKeptIn: record.secretName };
    services.log.warn(subject, 'saved a state that was left on this disk');
    return true;
  } finally {
    await workdir.close();
  }
}

/** The local state to save while an apply runs, if there is no backend. */
export function watchedState(pass: Pass): LocalState | undefined {
  return pass.workdir.localState && localStateAt(pass, pass.workdir.localState);
}

/** Whether the record still has the state that this pass has read. Another pod can begin a run, save late, or move it. */
export function isStateCurrent(pass: Pass, record: WorkspaceRecord): boolean {
  const errored = versionOf(record, 'errored', pass.workdir.initialized?.tofuWorkspace ?? '');
  return !record.run && !record.moved && !errored && (watchedState(pass)?.isCurrentIn(record) ?? true);
}

export async function rescueErroredState(
  { record }: Holdings,
  directory: string,
  tofuWorkspace: string,
): Promise<void> {
  const path = join(directory, ERRORED_STATE);
  const file = await readStateFile(path);
  if (!file) return;
  await explain(`cannot save ${ERRORED_STATE}`, async () => {
    const isKeptIn = ({ states }: WorkspaceRecord): boolean => states.some(({ blob }) => blob.sha256 === file.sha256);
    if (!isKeptIn(record.value)) {
      const version = await uploadState(record, tofuWorkspace, file);
      await record.update(
        addState(version, (value) => (isKeptIn(value) ? undefined : value.moved ? 'side' : 'errored')),
      );
    }
    await removeAll(path);
  });
}
