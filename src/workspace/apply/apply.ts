import { countsOf, formatCounts } from '../../api/counts.ts';
import { findCause, messageOf } from '../../common/errors.ts';
import { Interruption } from '../../common/interruption.ts';
import { listSome } from '../../common/text.ts';
import { endsWithin } from '../../common/timers.ts';
import { conditionOf } from '../../crossplane/conditions.ts';
import { kubeTime } from '../../kube/objects.ts';
import { outlineOf, subjectsOf } from '../../runner/protocol/plan.ts';
import { tofuProblemOf } from '../../runner/protocol/problem.ts';
import type { State } from '../../runner/protocol/state.ts';
import { beginApply, noteApplied } from '../../state/transitions/applied.ts';
import { spendApproval, useToken } from '../../state/transitions/requests.ts';
import { noteFailure } from '../../state/transitions/runs.ts';
import type { Transition } from '../../state/transitions/transition.ts';
import { type ApplyGates, isApproved } from '../gates/decide.ts';
import { inStatus, normalEvent, type Operation, publishable, type Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import type { Outcome, Verdict } from '../model/outcome.ts';
import { storeInputs, waitForMemory } from '../module/prepare.ts';
import type { ReadyModule } from '../module/restore-state.ts';
import type { Proposal } from '../plan/proposal.ts';
import type { OneTimeRequest } from '../requests/tokens.ts';
import {
  type ClaimedRun,
  claimRun,
  executeRun,
  ignoreDenialIfDeleting,
  isStillWanted,
  RunFailed,
  type RunRequest,
} from '../run/execute.ts';
import type { RunHost } from '../run/host.ts';
import { lastApplyOf, type RunRecorder } from '../run/recorder.ts';
import { ProgressMeter } from './progress.ts';

const OPERATIONS = {
  create: { ready: 'Creating', verb: 'apply' },
  update: { ready: undefined, verb: 'apply' },
  delete: { ready: 'Deleting', verb: 'destroy' },
} as const;

const LIVE_LOG_INTERVAL_MS = 2000;
const PROGRESS_INTERVAL_MS = 10_000;
const SHOW_MS = 60_000;
const SHUTDOWN_SHOW_MS = 3000;

/** A plan that has passed the guards and the gates. */
export interface ApplyJob {
  operation: Operation;
  proposal: Proposal;
  gates: ApplyGates;
  /** The request to replace that the plan answers. */
  replacing?: OneTimeRequest | undefined;
  /** It only brings outputs up to date that change by themselves, which can happen at every poll. */
  isRefresh?: boolean;
}

export interface ApplyTools {
  host: RunHost;
  recorder: RunRecorder;
}

/**
 * Applies a plan under a claim, and returns the new state once it is saved. If the object or the state has changed
 * since the plan was made, says how to go on instead.
 */
export async function* apply(
  managed: Managed,
  module: ReadyModule,
  tools: ApplyTools,
  job: ApplyJob,
): Steps<State | Outcome> {
  const { workspace, record } = managed;
  yield* waitForMemory(module.tofu, 'apply');
  if (!(await isStillWanted(managed))) return { next: 'again' };
  const inputs = await storeInputs(record, module).catch(ignoreDenialIfDeleting(workspace));
  const run = await claimRun(managed, module, tools.host, runRequestFor(module, job, inputs));
  if ('next' in run) return run;

  const startedAt = performance.now();
  try {
    const state = yield* runInView(managed, module, tools, job, run);
    yield* conclude(module, tools, job, startedAt);
    yield inStatus({ plan: undefined });
    return state;
  } catch (cause) {
    const error = new Error(describeFailure(job, cause), { cause });
    yield* conclude(module, tools, job, startedAt, error);
    if (findCause(cause, RunFailed)?.isUntouched && !tofuProblemOf(cause)?.lock) return { next: 'retry' };
    throw error;
  }
}

function describeFailure({ operation }: ApplyJob, error: unknown): string {
  return `cannot ${OPERATIONS[operation].verb} tofu configuration: ${messageOf(error)}`;
}

function runRequestFor(module: ReadyModule, job: ApplyJob, inputs: Transition | undefined): RunRequest {
  const { operation, proposal, gates, replacing } = job;
  const { plan, state } = proposal;
  // A clean plan needs no provider to do anything, and planning again could find changes that nobody has decided on.
  const plansAgain = gates.rules.applyMode === 'Direct' && plan.hasChanges;
  return {
    operation: OPERATIONS[operation].verb,
    command: { type: 'apply', plan: plansAgain ? { ...plan, savedAs: undefined } : plan },
    before: state,
    spending: [
      inputs,
      beginApply(module.configurationHash),
      replacing && useToken(replacing),
      isApproved(gates) && spendApproval(gates.planId),
    ],
    onSuccess: [noteApplied(module)],
    onFailure: (error, run) => {
      const message = publishable(module.tofu.redactor, describeFailure(job, error));
      // A run that a person or the pod's own trouble has stopped says nothing about the module.
      const isAttempt = ['timeout', 'memory'].includes(findCause(error, Interruption)?.kind ?? 'timeout');
      return noteFailure({ run, operation, message }, isAttempt ? gates.attemptHash : undefined);
    },
  };
}

/** Executes the run while people can follow it in the status and the log. */
async function* runInView(
  managed: Managed,
  module: ReadyModule,
  { host, recorder }: ApplyTools,
  { operation, proposal: { plan, status }, gates, isRefresh }: ApplyJob,
  run: ClaimedRun,
): Steps<State> {
  const { workspace } = managed;
  const { planId, failures, attemptHash } = gates;
  const { ready, verb } = OPERATIONS[operation];
  // The first failure has an entry of its own, and the retries share the next.
  const series = failures ? attemptHash : isRefresh ? `${attemptHash} outputs` : undefined;
  const facts = {
    planId,
    generation: workspace.metadata.generation,
    revision: module.revision,
    ...countsOf(status ?? {}),
  };
  const entry = { ...facts, series, run: run.claim.runId, operation: verb, result: 'Running', startedAt: kubeTime() };
  recorder.begin(entry, outlineOf(plan));
  const summary = formatCounts(status ?? {});
  yield normalEvent(
    'ApplyStarted',
    `Starting to ${verb} ${summary}: ${listSome(subjectsOf(plan), 10) || 'only the state'}`,
  );
  const applying: Verdict = { ready, upToDate: { reason: 'Applying' } };
  // While a lock is held, saying so on every attempt would flip the status back and forth and fill the history.
  const wasLocked = conditionOf(workspace, 'UpToDate')?.reason === 'StateLocked';
  yield { type: 'interim', verdict: wasLocked || isRefresh ? undefined : applying };
  host.log.info({ operation, plan: summary, planId }, 'applying');

  const meter = new ProgressMeter(plan);
  const running = executeRun(managed, module, host, run, (event) => meter.note(event));
  let progressAt = Number.NEGATIVE_INFINITY;
  while (!(await endsWithin(running, LIVE_LOG_INTERVAL_MS))) {
    if (wasLocked && !run.claim.hasBegun) continue;
    await recorder.flush();
    if (performance.now() - progressAt < PROGRESS_INTERVAL_MS) continue;
    yield {
      type: 'interim',
      verdict: { ...applying, progress: meter.read((text) => module.tofu.redactor.mask(text)) },
    };
    progressAt = performance.now();
  }
  return running;
}

async function* conclude(
  { tofu }: ReadyModule,
  { host, recorder }: ApplyTools,
  { operation, proposal: { plan } }: ApplyJob,
  startedAt: number,
  failure?: Error,
): Steps<void> {
  const error = failure && publishable(tofu.redactor, failure.message);
  const isUntouched = findCause(failure, RunFailed)?.isUntouched ?? false;
  const seconds = (performance.now() - startedAt) / 1000;
  yield { type: 'applied', operation, hasChanges: plan.hasChanges, seconds, error, isUntouched };
  if (isUntouched) return recorder.abandon();
  const result = !failure ? 'Succeeded' : tofuProblemOf(failure) ? 'Failed' : 'Interrupted';
  // It has its own time, since the reconcile's may be what ran out.
  const renderPlan = (): Promise<string> =>
    tofu.showPlan(plan, AbortSignal.timeout(host.shutdown.aborted ? SHUTDOWN_SHOW_MS : SHOW_MS));
  const facts = { operation: OPERATIONS[operation].verb, result, error, finishedAt: kubeTime() };
  yield inStatus({ lastApply: lastApplyOf(recorder.note(facts, plan.savedAs ? renderPlan : undefined)) });
}
