import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import type { Workspace } from '../../api/model.ts';
import { findCause, messageOf, wrapError } from '../../common/errors.ts';
import { forwardAbort, Interruption } from '../../common/interruption.ts';
import { every } from '../../common/timers.ts';
import { isDenied, isOutage } from '../../kube/client.ts';
import type { RunnerEvent } from '../../runner/protocol/events.ts';
import { createdBy } from '../../runner/protocol/plan.ts';
import { RunnerLost } from '../../runner/protocol/pod.ts';
import { type Problem, RunnerError } from '../../runner/protocol/problem.ts';
import type { ClaimTerms, ExecutionResult, StateCommand } from '../../runner/protocol/run.ts';
import type { State } from '../../runner/protocol/state.ts';
import type { Goal, Reserve, WorkspaceRecord } from '../../state/record/record.ts';
import { versionOf } from '../../state/record/versions.ts';
import type { StoredRecord } from '../../state/store.ts';
import { bindAfterRun } from '../../state/transitions/ownership.ts';
import { useToken } from '../../state/transitions/requests.ts';
import type { Transitions } from '../../state/transitions/transition.ts';
import type { Managed } from '../model/managed.ts';
import type { Outcome } from '../model/outcome.ts';
import { asksTheSame } from '../model/predicates.ts';
import { saveErroredState } from '../module/flush-state.ts';
import { foundIn, isStateCurrent, type ReadyModule, type StateLocation } from '../module/restore-state.ts';
import { cancelRequest } from '../requests/tokens.ts';
import { RunClaim, type RunFacts, TAKEN_OVER } from './claim.ts';
import { onFailure, onSuccess, VERBS } from './goal.ts';
import type { RunHost } from './host.ts';

// A run of this pod, from taking its claim to ending it. docs/explanation/architecture.md has the state diagram.

const SAVE_INTERVAL_MS = 500;
/** Kubernetes is about to kill a pod that is shutting down. */
const SHUTDOWN_SAVE_MS = 3000;
/** A success must not count as interrupted because the reconcile's time ran out just before its state was read. */
const READ_STATE_MS = 60_000;

export interface RunRequest {
  goal: Goal;
  command: StateCommand;
  /** The state that the command was decided on. */
  before: State;
}

/** A run that has its claim, and must be executed, since nothing else ends the claim before it expires. */
export interface ClaimedRun extends RunRequest {
  claim: RunClaim;
}

export class RunFailed extends Error {
  /** The last state that could be read. */
  readonly state: State;
  /** tofu refused to start, because of a lock or a stale plan, so the run was refunded. */
  readonly isUntouched: boolean;

  constructor(cause: unknown, state: State, isUntouched: boolean) {
    super(messageOf(cause), { cause });
    this.state = state;
    this.isUntouched = isUntouched;
  }
}

/** Someone may have paused, deleted or corrected the Workspace while it was being planned. */
export async function isStillWanted({ editor, workspace }: Managed): Promise<boolean> {
  return asksTheSame(workspace, await editor.refresh());
}

/**
 * Gives `retry` if another pod has come between, so that the state may be out of date, and `again` if a person has.
 * `spending` goes into the write that takes the claim. A run that touches nothing gets its approval and its tokens back.
 */
export async function claimRun(
  managed: Managed,
  module: ReadyModule,
  host: RunHost,
  request: RunRequest,
  ...spending: Transitions
): Promise<ClaimedRun | Outcome> {
  const { workspace, record } = managed;
  const { tofu, tofuWorkspace, backend, lockSignatures: who } = module;
  const { goal, before } = request;
  tofu.signals.plans.throwIfAborted();
  const reserve = await reserveRoom(record, module).catch(ignoreDenialIfDeleting(workspace));
  const inPod = tofu.session.inPod && {
    pod: tofu.session.inPod.pod,
    directory: workspace.metadata.uid,
    goal,
    tofuWorkspace,
    backend,
  };
  const run = {
    id: randomUUID(),
    operation: VERBS[goal.operation],
    who,
    startedAt: new Date().toISOString(),
    reserve,
    inPod,
  };
  const claim = claimOn(run, record, module, host, before);
  const requestsIn = ({ uid, approvals, usedTokens, cancelled }: WorkspaceRecord): string =>
    JSON.stringify([uid, approvals, usedTokens, cancelled]);
  const planned = requestsIn(record.value);
  const isCurrent = (value: WorkspaceRecord): boolean => requestsIn(value) === planned && isStateCurrent(module, value);
  // Marked as used, so that any pod can tell a cancel of this run from an old one.
  const cancel = cancelRequest(workspace);
  if (!(await claim.acquire(isCurrent, cancel && useToken(cancel), ...spending))) {
    if (reserve) await record.blobs.discard(reserve);
    return { next: 'retry' };
  }

  let isWanted = false;
  try {
    // After the claim is written, so that a pod which acts on any later pause or deletion finds the claim.
    isWanted = await retryDuringOutage(host, () => isStillWanted(managed));
  } finally {
    if (!isWanted) await retryDuringOutage(host, () => claim.refund());
  }
  return isWanted ? { ...request, claim } : { next: 'again' };
}

/** A claim that is yet to be acquired or adopted. */
export function claimOn(
  run: RunFacts,
  record: StoredRecord,
  { tofu, localState }: StateLocation,
  { process, claimTtlMs: ttlMs }: RunHost,
  state: State,
): RunClaim {
  // If the session breaks, the call that follows the execution says so.
  const onRenewed = (terms: ClaimTerms): void => void tofu.session.inPod?.extendClaim(terms).catch(() => {});
  return new RunClaim(run, { record, process, ttlMs, state, hasBackend: !localState, onRenewed });
}

/** No run may start whose state could not be saved. */
async function reserveRoom(record: StoredRecord, module: ReadyModule): Promise<Reserve | undefined> {
  if (!module.localState) return undefined;
  const bytes = versionOf(record.value, 'current', module.tofuWorkspace)?.blob.bytes ?? 0;
  return wrapError('not starting, because the state could not be saved afterwards', () => record.blobs.reserve(bytes));
}

/** For a `catch`. A destroy is what makes room in a full quota, so it goes on without further Secrets. */
export function ignoreDenialIfDeleting(workspace: Workspace): (error: unknown) => undefined {
  return (error) => {
    if (!workspace.metadata.deletionTimestamp || !isDenied(error)) throw error;
  };
}

/**
 * Returns the new state once it is saved and the claim is released. After a `RunnerLost` the claim stays, since the run
 * may be going on in its Pod.
 */
export async function executeRun(
  managed: Managed,
  module: StateLocation,
  host: RunHost,
  run: ClaimedRun,
  onEvent?: (event: RunnerEvent) => void,
): Promise<State> {
  const { claim, before, goal } = run;
  const { problem, hasGaps, after, isSetAside, errors } = await whileClaimed(claim, async () => {
    const result = await supervise(module, run, onEvent);
    const saved = await saveResult(managed, module, host, claim, result.problem, result.state ?? before);
    // This also fails if the session broke while the state was saved.
    await module.tofu.session.inPod?.acknowledge();
    return { ...result, ...saved };
  });

  if (!claim.hasBegun && (problem?.tofu?.lock || problem?.tofu?.refused === 'stalePlan')) {
    const wasOpen = await retryDuringOutage(host, () => claim.refund());
    // A lock that was met before a takeover may be long gone, so nobody is asked to release it.
    throw new RunFailed(wasOpen ? errors[0] : new Error(TAKEN_OVER), after, true);
  }
  const isInterrupted = hasGaps || (problem && !problem.tofu);
  const ended = errors.length === 0 ? undefined : isInterrupted ? 'interrupted' : 'failed';
  const results = [
    !isSetAside && bindAfterRun(foundIn(module, after), before),
    ended ? onFailure(goal, claim.runId, errors[0], module.tofu.redactor) : onSuccess(goal),
  ];
  await retryDuringOutage(host, () => claim.release(ended, ...results)).catch((error: unknown) => errors.push(error));
  if (errors.length > 0) throw new RunFailed(errors[0], after, false);
  return after;
}

async function whileClaimed<T>(claim: RunClaim, work: () => Promise<T>): Promise<T> {
  const done = new AbortController();
  const renewing = claim.renewUntil(done.signal);
  try {
    return await work().finally(() => {
      done.abort();
      return renewing;
    });
  } catch (error) {
    await claim.abandon().catch(() => {});
    throw error;
  }
}

/** Runs the command, while its events go into the journal and its state is saved. With gaps, events are missing. */
async function supervise(
  { tofu, localState }: StateLocation,
  { claim, command, before }: ClaimedRun,
  onEvent: ((event: RunnerEvent) => void) | undefined,
): Promise<ExecutionResult & { hasGaps: boolean }> {
  const [stop, exited] = [new AbortController(), new AbortController()];
  stop.signal.addEventListener('abort', () => void claim.stop(stop.signal.reason));
  const unlink = forwardAbort(tofu.signals.applies, stop);
  const { plans } = tofu.signals;
  const detach = new AbortController();
  const onPlansStopped = (): void => {
    if (['shutdown', 'handover'].includes(plans.reason?.kind)) detach.abort(plans.reason);
  };
  plans.addEventListener('abort', onPlansStopped, { signal: exited.signal });
  onPlansStopped();
  let [writes, savedWrites, hasGaps] = [0, 0, false];
  const saving = every(SAVE_INTERVAL_MS, exited.signal, async () => {
    const seen = writes;
    if (seen !== savedWrites) await localState?.saveDuring(claim.runId);
    savedWrites = seen;
  });
  const follow = (event: RunnerEvent): void => {
    claim.note(event);
    onEvent?.(event);
    if (event.type === 'stateChanged') writes++;
    if (event.type === 'mustStop')
      stop.abort(new Interruption(event.reason.kind, event.reason.message, event.reason.graceMs));
    if (event.type !== 'gaps') return;
    hasGaps = true;
    if (command.type === 'apply') claim.assumeBegun(createdBy(command.plan));
  };
  try {
    const execution = { runId: claim.runId, command, before, claim: claim.terms };
    const result = await tofu.execute(execution, { ...claim.signals, detach: detach.signal }, follow);
    return { ...result, hasGaps };
  } catch (error) {
    if (error instanceof RunnerLost) throw error;
    return { problem: findCause(error, RunnerError)?.problem ?? { message: messageOf(error) }, hasGaps };
  } finally {
    unlink();
    exited.abort();
    await saving;
  }
}

/** Saves the state that the command has left, and reads it. The errors are in the order in which they happened. */
async function saveResult(
  { workspace, record }: Managed,
  { tofu, localState }: StateLocation,
  host: RunHost,
  { runId }: RunClaim,
  problem: Problem | undefined,
  lastKnown: State,
): Promise<{ after: State; isSetAside: boolean; errors: unknown[] }> {
  const errors: unknown[] = problem ? [new RunnerError(problem)] : [];
  const collect = (error: unknown): undefined => void errors.push(error);
  const unsaved = await retryDuringOutage(host, async () => {
    await localState?.save(runId);
    await saveErroredState(record, tofu.session);
  }).catch((error: unknown) => error);
  const isSetAside = !unsaved && localState?.isCurrentIn(record.value) === false;
  if (isSetAside) collect(new Error('another pod has taken over, so the state of this run is not the current one'));
  const read =
    errors.length === 0 ? await tofu.readState(AbortSignal.timeout(READ_STATE_MS)).catch(collect) : undefined;
  // What is left after a whole destroy is about to be removed anyway.
  const isEmptied = workspace.metadata.deletionTimestamp && read?.resources.length === 0;
  if (unsaved && !(isEmptied && isDenied(unsaved))) collect(unsaved);
  await tofu.redactor.catchUp();
  if (unsaved && host.shutdown.aborted && !tofu.session.inPod) {
    const loss =
      'shutting down with a state that is only on this disk; if that goes with the pod, what this run made is made again';
    host.log.error({ problem: tofu.redactor.mask(messageOf(unsaved)) }, loss);
  }
  return { after: read ?? lastKnown, isSetAside, errors };
}

/** Waits out a restart of the API server. If that takes too long, the disk keeps the state for the next reconcile. */
async function retryDuringOutage<T>({ claimTtlMs, shutdown }: RunHost, request: () => Promise<T>): Promise<T> {
  const startedAt = performance.now();
  for (;;) {
    try {
      return await request();
    } catch (error) {
      const patienceMs = shutdown.aborted ? SHUTDOWN_SAVE_MS : claimTtlMs;
      if (!isOutage(error) || performance.now() - startedAt > patienceMs) throw error;
      await delay(SAVE_INTERVAL_MS);
    }
  }
}
