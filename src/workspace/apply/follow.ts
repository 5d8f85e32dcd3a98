import { findCause } from '../../common/errors.ts';
import { endsWithin } from '../../common/timers.ts';
import { conditionOf } from '../../crossplane/conditions.ts';
import { kubeTime } from '../../kube/objects.ts';
import type { TofuClient } from '../../runner/protocol/client.ts';
import type { Plan } from '../../runner/protocol/plan.ts';
import { RunnerLost } from '../../runner/protocol/pod.ts';
import { tofuProblemOf } from '../../runner/protocol/problem.ts';
import type { State } from '../../runner/protocol/state.ts';
import { inStatus, type Operation, publishable, type Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import type { Outcome, Verdict } from '../model/outcome.ts';
import type { StateLocation } from '../module/restore-state.ts';
import { type ClaimedRun, executeRun, RunFailed } from '../run/execute.ts';
import { describeFailure, VERBS } from '../run/goal.ts';
import type { RunHost } from '../run/host.ts';
import { lastApplyOf, type RunRecorder } from '../run/recorder.ts';
import { auditOf } from './audit.ts';
import { ProgressMeter } from './progress.ts';

const READINESS = { create: 'Creating', update: undefined, delete: 'Deleting' } as const;
const LIVE_LOG_INTERVAL_MS = 2000;
const PROGRESS_INTERVAL_MS = 10_000;
const SHOW_MS = 60_000;
const SHUTDOWN_SHOW_MS = 3000;

export interface ApplyTools {
  host: RunHost;
  recorder: RunRecorder;
}

interface Applied {
  operation: Operation;
  plan: Plan;
  /** The status says nothing of it unless it takes long. */
  isQuiet?: boolean | undefined;
}

/** Executes a claimed apply while people can follow it in the status and the log, and reports how it has ended. */
export async function* followApply(
  managed: Managed,
  module: StateLocation,
  tools: ApplyTools,
  applied: Applied,
  run: ClaimedRun,
): Steps<State | Outcome> {
  const startedAt = performance.now();
  try {
    const state = yield* runInView(managed, module, tools, applied, run);
    yield* conclude(module.tofu, tools, applied, startedAt);
    yield inStatus({ plan: undefined });
    return state;
  } catch (cause) {
    // It has not ended, as far as we know. Whoever attaches to it next goes on with its entry in the history.
    if (cause instanceof RunnerLost) throw cause;
    const error = new Error(describeFailure(applied.operation, cause), { cause });
    yield* conclude(module.tofu, tools, applied, startedAt, error);
    if (findCause(cause, RunFailed)?.isUntouched && !tofuProblemOf(cause)?.lock) return { next: 'retry' };
    throw error;
  }
}

async function* runInView(
  managed: Managed,
  module: StateLocation,
  { host, recorder }: ApplyTools,
  { operation, plan, isQuiet }: Applied,
  run: ClaimedRun,
): Steps<State> {
  const applying: Verdict = { ready: READINESS[operation], upToDate: { reason: 'Applying' } };
  // While a lock is held, saying so on every attempt would flip the status back and forth and fill the history.
  const wasLocked = conditionOf(managed.workspace, 'UpToDate')?.reason === 'StateLocked';
  yield { type: 'interim', verdict: wasLocked || isQuiet ? undefined : applying };
  // A controller that attaches goes on with this entry.
  if (module.tofu.session.inPod && !wasLocked) await recorder.flush();

  const meter = new ProgressMeter(plan);
  const running = executeRun(managed, module, host, run, (event) => meter.note(event));
  let progressAt = Number.NEGATIVE_INFINITY;
  while (!(await endsWithin(running, LIVE_LOG_INTERVAL_MS))) {
    if (wasLocked && !run.claim.hasBegun) continue;
    await recorder.flush();
    if (performance.now() - progressAt < PROGRESS_INTERVAL_MS) continue;
    const progress = meter.read((text) => module.tofu.redactor.mask(text));
    yield { type: 'interim', verdict: { ...applying, progress } };
    progressAt = performance.now();
  }
  return running;
}

async function* conclude(
  tofu: TofuClient,
  { host, recorder }: ApplyTools,
  { operation, plan }: Applied,
  startedAt: number,
  failure?: Error,
): Steps<void> {
  const error = failure && publishable(tofu.redactor, failure.message);
  const isUntouched = findCause(failure, RunFailed)?.isUntouched ?? false;
  const seconds = (performance.now() - startedAt) / 1000;
  yield {
    type: 'applied',
    operation,
    hasChanges: plan.hasChanges,
    seconds,
    error,
    isUntouched,
    audit: auditOf(recorder.facts ?? {}),
  };
  if (isUntouched) return recorder.abandon();
  const result = !failure ? 'Succeeded' : tofuProblemOf(failure) ? 'Failed' : 'Interrupted';
  // It has its own time, since the reconcile's may be what ran out.
  const renderPlan = (): Promise<string> =>
    tofu.showPlan(plan, AbortSignal.timeout(host.shutdown.aborted ? SHUTDOWN_SHOW_MS : SHOW_MS));
  const facts = { operation: VERBS[operation], result, error, finishedAt: kubeTime() };
  yield inStatus({ lastApply: lastApplyOf(recorder.note(facts, plan.savedAs ? renderPlan : undefined)) });
}
