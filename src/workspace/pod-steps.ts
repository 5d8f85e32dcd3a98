import { isPreview } from '../api/preview.ts';
import type { RunnerSpec } from '../api/runner-schema.ts';
import { findCause, messageOf } from '../common/errors.ts';
import { Failure } from '../crossplane/failure.ts';
import { NoRunner } from '../pods/pool.ts';
import type { Unavailable } from '../pods/team.ts';
import { outlastsPod } from '../pods/template.ts';
import type { TofuClient } from '../runner/protocol/client.ts';
import type { ModuleInfo } from '../runner/protocol/module.ts';
import { RunnerLost } from '../runner/protocol/pod.ts';
import { attachToRun } from './apply/attach.ts';
import type { Context } from './context.ts';
import type { ResolvedConfig } from './inputs/config.ts';
import { inStatus, type Steps, warningEvent } from './model/findings.ts';
import type { Managed } from './model/managed.ts';
import type { Outcome } from './model/outcome.ts';
import { hasVerdict, isSettled } from './model/predicates.ts';
import { flushChangedState } from './module/flush-state.ts';
import { collectLateRun } from './run/late-run.ts';

// The steps of a Workspace whose tofu runs in a runner Pod.

const TOKEN_FILE = '/var/run/secrets/kubernetes.io/serviceaccount/token';

/** Opens the Workspace's directory in a Pod of its team, or says how to wait for one. */
export async function* placeInPod(
  context: Context,
  { kind, metadata: { name } }: ResolvedConfig,
  runner: RunnerSpec,
): Steps<TofuClient | Outcome> {
  const { workspace, directory, host, cache } = context;
  context.leaveSlot();
  const urgency = isSettled(workspace) ? 'check' : cache.failures > 0 ? 'retry' : 'change';
  const preferred = workspace.status?.atProvider?.runner;
  const session = await host.pods.open({
    directory,
    config: { kind, name },
    isPreview: isPreview(workspace),
    runner,
    urgency,
    preferred,
  });
  if (!session) return { next: 'soon' };
  if ('isProblem' in session) return yield* waitForTurn(context, session);
  const tofu = context.use(session);
  yield inStatus({ runner: session.inPod?.pod.name });
  return tofu;
}

/** The same, for a Workspace that may have left a run in that Pod. */
export async function* openInPod(
  context: Context,
  config: ResolvedConfig,
  runner: RunnerSpec,
): Steps<TofuClient | Outcome> {
  const tofu = yield* placeInPod(context, config, runner);
  if ('next' in tofu) return tofu;
  const { session } = tofu;
  // Again, so that the record is no older than the directory.
  const { record } = await context.load();
  if (record.value.run && !record.value.run.ended) return { next: 'soon' };
  if (!(await collectLateRun(record, session))) return tofu;
  await flushChangedState(record, session);
  return { next: 'soon' };
}

export function requireLastingState({ stateFile }: ModuleInfo, runner: RunnerSpec | undefined): void {
  if (stateFile && !outlastsPod(stateFile, runner))
    throw new Error(
      `with backend "local" the state would go with the runner Pod, since ${stateFile} is on no volume of spec.runner that lasts. Remove the block, and the provider keeps the state, or set its path and workspace_dir`,
    );
}

/** tofu names only the file that `in_cluster_config` lacks. */
export function explainMissingToken(error: unknown, runner: RunnerSpec | undefined): unknown {
  const message = messageOf(error);
  if (runner?.serviceAccountName || !message.includes(TOKEN_FILE)) return error;
  const remedy = 'A runner Pod has a token only if a cluster-scoped config sets spec.runner.serviceAccountName';
  return new Error(`${message}. ${remedy}`, { cause: error });
}

/** Like a wait for a slot, that of a drift check or a retry shows only if it is more than a queue. */
async function* waitForTurn({ workspace }: Context, { message, isProblem }: Unavailable): Steps<Outcome> {
  if (isProblem) return withoutRunner('turn', message);
  if (!hasVerdict(workspace)) yield { type: 'interim', verdict: { upToDate: { reason: 'WaitingForRunner', message } } };
  return { next: 'turn' };
}

/** Finishes the run that the record has open in a Pod. Gives nothing if there is none, or its Pod is not to be had. */
export async function* attachInPod(context: Context, managed: Managed): Steps<Outcome | undefined> {
  const { run } = managed.record.value;
  if (!run?.inPod || run.ended) return undefined;
  context.leaveSlot();
  // An earlier Workspace of this name may have begun it, and the cleanup of that one's directory sees to it.
  if (run.inPod.directory !== context.directory.uid) return undefined;
  const session = await context.host.pods.openIn(run.inPod.pod, context.directory).catch((error: unknown) => {
    if (!(error instanceof RunnerLost)) throw error;
  });
  if (!session) return undefined;
  const tofu = context.use(session);
  const { run: open } = (await context.load()).record.value;
  if (open?.id !== run.id || open.ended) return { next: 'again' };
  try {
    // The session has to be given up before the Workspace can have another.
    return (yield* attachToRun(managed, tofu, context, open, run.inPod)) ?? { next: 'again' };
  } catch (error) {
    return yield* handleRunnerError(context, tofu, error);
  }
}

/** For a `catch`. A Pod may go at any time, so only a loss that comes after another failure shows in the conditions. */
export async function* handleRunnerError(
  { cache }: Context,
  { signals }: Pick<TofuClient, 'signals'>,
  error: unknown,
): Steps<Outcome> {
  const missing = findCause(error, NoRunner);
  if (missing) return withoutRunner('retry', missing.message);
  const loss = findCause(error, RunnerLost);
  if (!loss) throw error;
  if (['shutdown', 'handover'].includes(signals.plans.reason?.kind)) return { next: 'stop' };
  const { message } = loss;
  yield warningEvent('RunnerLost', message);
  return cache.failures === 0 ? { next: 'retry' } : withoutRunner('retry', message);
}

function withoutRunner(next: Outcome['next'], message: string): Outcome {
  return { next, synced: new Failure('connect', message), upToDate: { reason: 'WaitingForRunner', message } };
}
