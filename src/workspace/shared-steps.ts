import { wrapError } from '../common/errors.ts';
import { ignoreUnlessOutage } from '../kube/client.ts';
import type { AllowLists } from '../policy/engine/allow-lists.ts';
import type { TofuClient } from '../runner/protocol/client.ts';
import { hasState } from '../state/record/record.ts';
import { dropRecorded } from '../state/transitions/runs.ts';
import { forgetIfAsked } from './apply/forget.ts';
import type { Context } from './context.ts';
import { requireKnownState } from './guards/known-state.ts';
import { type ResolvedConfig, readConfig } from './inputs/config.ts';
import { gatherInputs } from './inputs/gather.ts';
import { inStage, inStatus, type Steps } from './model/findings.ts';
import { isOvertaken } from './model/last-state.ts';
import type { Managed } from './model/managed.ts';
import type { Outcome, Verdict } from './model/outcome.ts';
import { isSettled } from './model/predicates.ts';
import { flushState } from './module/flush-state.ts';
import { type PreparedModule, prepareModule, waitForMemory } from './module/prepare.ts';
import { foundIn, type ReadyModule, restoreState } from './module/restore-state.ts';
import { ifAllowed, subjectOf } from './plan/policies.ts';
import { attachInPod, explainMissingToken, handleRunnerError, openInPod, requireLastingState } from './pod-steps.ts';
import { isStillWanted } from './run/execute.ts';
import { recordedIn } from './run/journal.ts';
import { explainInitLock, handleLockError } from './run/locks.ts';
import { isOverwritten } from './run/overwrite.ts';
import type { RunRecorder } from './run/recorder.ts';
import { closeEndedRun, reviewLosses } from './run/recovery.ts';
import { waitForRun } from './run/takeover.ts';

// What a reconcile and a deletion share. Each step gives the value that the next one needs, which fixes their order.

/** A Workspace that has no run going, and whose record has all that its directory has. */
export interface Recovered {
  managed: Managed;
  tofu: TofuClient;
}

/** What administrators have set for a module. */
interface Setting {
  config: ResolvedConfig;
  allowLists: AllowLists[];
}

type Work = (module: ReadyModule) => Steps<Outcome>;

/** Saves what an earlier run left on disk. While that run may still be going, says how to wait instead. */
export async function* recoverPreviousRun(context: Context): Steps<Recovered | Outcome> {
  const { host, directory } = context;
  // First, so that the record which we read is no older than the directory.
  const opening = wrapError('cannot make tofu configuration directory', () => host.runner.open(directory)).then(
    (session) => session && context.use(session),
  );
  // Trouble with this disk must not keep us from seeing another pod's run.
  await opening.catch(() => {});
  const managed = await context.load();
  const busy = yield* finishRun(context, managed);
  if (busy) return busy;
  const tofu = await opening;
  if (!tofu) return { next: 'soon' };
  return (yield* flush(managed, tofu)) ?? { managed, tofu };
}

/**
 * Ends the reconciles of a Workspace that may do nothing, once no pod is applying: people begin to work by hand when a
 * pause is confirmed, and a runner Pod keeps its state until someone attaches. If the record is damaged, no pod can be
 * running it, and the verdict is given so that someone can repair it.
 */
export async function* stopAfterRun(context: Context, verdict: Verdict): Steps<Outcome> {
  const managed = yield* inStage('connect', context.load().catch(ignoreUnlessOutage));
  const busy = managed && (yield* inStage('connect', finishRun(context, managed)));
  return busy ?? { ...verdict, next: 'stop' };
}

/** Follows a run that is going on in a runner Pod, or says how to wait for any other. Gives nothing if there is none. */
async function* finishRun(context: Context, managed: Managed): Steps<Outcome | undefined> {
  return (yield* attachInPod(context, managed)) ?? (yield* waitForRun(managed, context.host, context.cache));
}

async function* flush(managed: Managed, { session }: TofuClient): Steps<Outcome | undefined> {
  // A record that lacks the state on this disk is filled from it, as if it had been lost. But another pod may have
  // destroyed that state since the object was read.
  const isStateGone = !hasState(managed.record.value) && (await session.localStateNote())?.base;
  if (isStateGone && !(await isStillWanted(managed))) return { next: 'again' };
  // These two stay in the status only if this reconcile sets them again.
  yield inStatus({ plan: undefined, progress: undefined });
  await flushState(managed.record, session);
  return undefined;
}

/** Runs `work` on the module, in the controller or in a runner Pod, as its config says. */
export async function* withModule(context: Context, recovered: Recovered, work: Work): Steps<Outcome> {
  const { workspace, policies, cache } = context;
  // A drift check asks the API server nothing here. Whatever it finds to change is judged by the current policies.
  const isCheck = isSettled(workspace) && cache.failures === 0;
  const subject = subjectOf(workspace);
  const { allowLists } = yield* inStage('connect', isCheck ? policies.lastSeen(subject) : policies.current(subject));
  return yield* ifAllowed(workspace, allowLists, recovered.tofu.redactor, () =>
    inPlace(context, recovered, (placed, config) => runModule(context, placed, { config, allowLists }, work)),
  );
}

async function* inPlace(
  context: Context,
  { managed, tofu }: Recovered,
  run: (placed: Recovered, config: ResolvedConfig) => Steps<Outcome>,
): Steps<Outcome> {
  const reading = wrapError('cannot get provider config', () => readConfig(managed, context.client));
  const config = yield* inStage('connect', reading);
  const runner = context.host.pods.runnerFor(config.spec);
  if (!runner) {
    yield inStatus({ runner: undefined });
    return yield* run({ managed, tofu }, config);
  }
  try {
    const inPod = yield* inStage('connect', openInPod(context, config, runner));
    if ('next' in inPod) return inPod;
    return (yield* inStage('connect', flush(managed, inPod))) ?? (yield* run({ managed, tofu: inPod }, config));
  } catch (error) {
    return yield* handleRunnerError(context, tofu, error);
  }
}

/** Gets the module and its state ready, deals with what a failed run left and with a forget, and then runs `work`. */
async function* runModule(context: Context, recovered: Recovered, setting: Setting, work: Work): Steps<Outcome> {
  const { managed, tofu } = recovered;
  const prepared = yield* inStage('connect', prepare(context, recovered, setting));
  if (isOvertaken(managed.workspace, managed.editor.latest)) return { next: 'again' };
  try {
    const module = yield* inStage('connect', restoreState(managed, prepared));
    const { run } = managed.record.value;
    // Another pod may have begun one during init.
    if (run && !run.ended) return { next: 'soon' };
    yield* findLosses(managed, module, context.recorder);
    yield* reviewLosses(managed, tofu.redactor);
    return (yield* forgetIfAsked(managed, module, context)) ?? (yield* work(module));
  } catch (error) {
    return yield* handleLockError(managed, tofu, error);
  }
}

async function* prepare(
  { client, peers, host }: Context,
  { managed, tofu }: Recovered,
  { config, allowLists }: Setting,
): Steps<PreparedModule> {
  const { session, redactor } = tofu;
  yield* waitForMemory(tofu, 'plan');
  const inputs = await gatherInputs(managed, config, { client, store: peers.store, session }, redactor, host.log);
  let prepared: PreparedModule;
  try {
    prepared = yield* prepareModule(managed, tofu, inputs, allowLists);
  } catch (error) {
    throw explainInitLock(session.inPod ? explainMissingToken(error, config.spec.runner) : error);
  }
  if (session.inPod) requireLastingState(prepared, config.spec.runner);
  return prepared;
}

/** Brings the list of unrecorded resources in line with the state, and closes the last run if that is still to do. */
async function* findLosses(managed: Managed, module: ReadyModule, recorder: RunRecorder): Steps<void> {
  const { run, unrecorded } = managed.record.value;
  if (!run && !unrecorded.some(({ id }) => id)) return;
  const found = foundIn(module, await module.tofu.readState());
  if (run) {
    // Against the wrong state, all that the run made would look unrecorded.
    if (!managed.permissions.observeOnly) await requireKnownState(managed, found, false);
    yield* closeEndedRun(managed, run, found, recorder);
  }
  // A person may yet replace such a state with the one that it was written over.
  if (!isOverwritten(managed.record.value, found.state))
    await managed.record.update(dropRecorded(recordedIn(found.state)));
}
