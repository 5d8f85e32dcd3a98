import { setTimeout as delay } from 'node:timers/promises';
import { explain, findCause, messageOf } from '../../errors.ts';
import { forwardAbort } from '../../interruption.ts';
import { isDenied, isOutage } from '../../kube/client.ts';
import { Claim } from '../../state/claim.ts';
import { RUN_VARIABLE } from '../../state/liveness.ts';
import { lockBehind } from '../../state/locks.ts';
import type { Reserve, WorkspaceRecord } from '../../state/record.ts';
import { bindAfterRun } from '../../state/transitions/ownership.ts';
import { useToken } from '../../state/transitions/requests.ts';
import type { Transition, Transitions } from '../../state/transitions/transition.ts';
import { versionOf } from '../../state/versions.ts';
import { every } from '../../timers.ts';
import { saysThat, TofuError } from '../../tofu/diagnostics.ts';
import type { RunControl } from '../../tofu/runner.ts';
import type { State } from '../../tofu/state.ts';
import { asFound } from '../guard/binding.ts';
import type { Pass, Site } from '../pass.ts';
import { isStateCurrent, rescueState, watchedState } from '../site/custody.ts';
import { intentOf } from '../standing.ts';
import { cancelRequest } from '../steer/requests.ts';
import { DiskWatch, requireFreeSpace } from './disk-watch.ts';

// Running a command that writes the state.

const SAVE_INTERVAL_MS = 500;

/** Kubernetes is about to kill a pod that is shutting down. */
const SHUTDOWN_SAVE_MS = 3000;
/**
 * For reading the state after a success, which must not count as interrupted because the pass's time ran out just then.
 */
const READ_STATE_MS = 60_000;

/** Someone may have paused, deleted or corrected the Workspace while it was being planned. */
export async function isStillWanted({ editor, workspace }: Pass): Promise<boolean> {
  return intentOf(await editor.refresh()) === intentOf(workspace);
}

/** `retry` if another pod has come between, so that `state` may be out of date; `again` if a person has. */
export async function acquireClaim(
  pass: Pass,
  operation: 'apply' | 'destroy' | 'forget',
  state: State,
  ...spending: Transitions
): Promise<Claim | 'retry' | 'again'> {
  const { record, services } = pass;
  pass.signal.throwIfAborted();
  await requireFreeSpace(pass.workdir);
  const reserve = await reserveRoom(pass).catch(unlessDestroying(pass));
  const claim = new Claim({
    record,
    process: services.process,
    ttlMs: services.settings.claimTtlMs,
    operation,
    state,
    hasBackend: !watchedState(pass),
    reserve,
  });
  const requestsIn = ({ uid, approvals, usedTokens, cancelled }: WorkspaceRecord): string =>
    JSON.stringify([uid, approvals, usedTokens, cancelled]);
  const planned = requestsIn(record.value);
  const isCurrent = (value: WorkspaceRecord): boolean => requestsIn(value) === planned && isStateCurrent(pass, value);
  // Marked as used, so that any pod can tell a cancel of this run from an old one.
  const cancel = cancelRequest(pass.workspace);
  if (!(await claim.acquire(isCurrent, cancel && useToken(cancel), ...spending))) {
    if (reserve) await record.blobs.discard(reserve);
    return 'retry';
  }

  let isWanted = false;
  try {
    // After the claim is written, so that a pod which acts on any later pause or deletion finds the claim.
    isWanted = await persist(pass, () => isStillWanted(pass));
  } finally {
    if (!isWanted) await persist(pass, () => claim.refund());
  }
  return isWanted ? claim : 'again';
}

/** No run may start whose state could not be saved. */
async function reserveRoom({ record, workdir: { localState } }: Pass): Promise<Reserve | undefined> {
  if (!localState) return undefined;
  const bytes = versionOf(record.value, 'current', localState.tofuWorkspace)?.blob.bytes ?? 0;
  return explain('not starting, because the state could not be saved afterwards', () => record.blobs.reserve(bytes));
}

/** For a `catch`. A destroy is what makes room in a full quota, so it goes on without further Secrets. */
export function unlessDestroying({ workspace }: Pass): (error: unknown) => undefined {
  return (error) => {
    if (!workspace.metadata.deletionTimestamp || !isDenied(error)) throw error;
  };
}

/** tofu refused to start on the state, so the run has spent nothing. */
export class NothingTouched extends Error {
  /** If not, someone else has the lock. */
  readonly isPlanStale: boolean;

  constructor(cause: unknown) {
    super(messageOf(cause), { cause });
    this.isPlanStale = isPlanStale(cause);
  }
}

const isPlanStale = (error: unknown): boolean => saysThat(error, /^Saved plan (is stale|does not match)/);

export interface ClaimedRun {
  before: State;
  creates?: string[];
  /** These go into the write that ends the claim. */
  onSuccess: Transitions;
  onFailure?: (error: unknown) => Transition;
}

/** Returns the new state once it is saved and the claim is released. */
export async function runClaimed(
  pass: Pass,
  { tofu }: Site,
  claim: Claim,
  { before, creates = [], onSuccess, onFailure }: ClaimedRun,
  command: (control: RunControl) => Promise<void>,
): Promise<State> {
  const saved = new AbortController();
  const renewing = claim.keep(saved.signal);
  const { errors, hasGaps } = await supervise(pass, claim, creates, command);
  const collect = (error: unknown): void => void errors.push(error);
  const isInterrupted = hasGaps || errors.some((error) => !findCause(error, TofuError));
  const isUntouched = !claim.hasBegun && errors.some((error) => isPlanStale(error) || lockBehind(error));

  const unsaved = await persist(pass, () => rescueState(pass, claim.runId)).catch((error: unknown) => error);
  const isSetAside = !unsaved && watchedState(pass)?.isCurrentIn(pass.record.value) === false;
  if (isSetAside) collect(new Error('another pod has taken over, so the state of this run is not the current one'));
  if (errors.length === 0) await tofu.state(AbortSignal.timeout(READ_STATE_MS)).catch(collect);
  const after = tofu.lastState ?? before;
  // What is left after a whole destroy is about to be removed anyway.
  const isEmptied = pass.workspace.metadata.deletionTimestamp && errors.length === 0 && after.resources.length === 0;
  if (unsaved && !(isEmptied && isDenied(unsaved))) collect(unsaved);
  if (unsaved && pass.shutdown.aborted) {
    const loss =
      'shutting down with a state that is only on this disk; if that goes with the pod, what this run made is made again';
    pass.log.error({ problem: pass.redactor.mask(messageOf(unsaved)), file: watchedState(pass)?.file }, loss);
  }
  saved.abort();
  await renewing;

  if (isUntouched) {
    await persist(pass, () => claim.refund());
    throw new NothingTouched(errors[0]);
  }
  const hasFailed = errors.length > 0;
  const results = [
    !isSetAside && bindAfterRun(asFound(pass, after), before),
    ...(hasFailed ? [onFailure?.(errors[0])] : onSuccess),
  ];
  const ended = hasFailed ? (isInterrupted ? 'interrupted' : 'failed') : undefined;
  await persist(pass, () => claim.release(ended, ...results)).catch(collect);
  if (errors.length > 0) throw errors[0];
  return after;
}

/**
 * Runs the command while its state is saved and the disk is watched. `hasGaps` says that its stream cannot be trusted.
 */
async function supervise(
  pass: Pass,
  claim: Claim,
  creates: string[],
  command: (control: RunControl) => Promise<void>,
): Promise<{ errors: unknown[]; hasGaps: boolean }> {
  const [stop, exited] = [new AbortController(), new AbortController()];
  stop.signal.addEventListener('abort', () => void claim.stop(stop.signal.reason));
  const unlink = forwardAbort(pass.applySignal, stop);
  const local = watchedState(pass);
  const saving = local && every(SAVE_INTERVAL_MS, exited.signal, () => local.saveIfTouched(claim.runId));
  const disk = new DiskWatch(pass.workdir, stop, () => claim.assumeBegun(creates));
  void every(SAVE_INTERVAL_MS, exited.signal, () => disk.look());
  const errors: unknown[] = [];
  await command({
    signal: claim.interrupted,
    kill: claim.killed,
    env: { [RUN_VARIABLE]: claim.runId },
    onMessage: (message) => claim.note(message),
  }).catch((error: unknown) => errors.push(error));
  if (errors.length > 0) await disk.look(errors[0]);
  unlink();
  exited.abort();
  await saving;
  return { errors, hasGaps: disk.hasGaps };
}

/** Waits out a restart of the API server. If that takes too long, the disk keeps the state for the next pass. */
async function persist<T>({ services, shutdown }: Pass, request: () => Promise<T>): Promise<T> {
  const startedAt = performance.now();
  for (;;) {
    try {
      return await request();
    } catch (error) {
      const patienceMs = shutdown.aborted ? SHUTDOWN_SAVE_MS : services.settings.claimTtlMs;
      if (!isOutage(error) || performance.now() - startedAt > patienceMs) throw error;
      await delay(SAVE_INTERVAL_MS);
    }
  }
}
