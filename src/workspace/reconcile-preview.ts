import { expiryOf } from '../api/preview.ts';
import { hasCode, wrapError } from '../common/errors.ts';
import { Failure } from '../crossplane/failure.ts';
import type { TofuClient } from '../runner/protocol/client.ts';
import type { Context } from './context.ts';
import { type ResolvedConfig, readConfig } from './inputs/config.ts';
import { gatherPreviewInputs } from './inputs/gather.ts';
import { inStage, inStatus, type Steps } from './model/findings.ts';
import type { Outcome } from './model/outcome.ts';
import { waitForMemory } from './module/prepare.ts';
import { ifAllowed } from './plan/policies.ts';
import { explainMissingToken, handleRunnerError, placeInPod } from './pod-steps.ts';
import { asRealRun, findLive, subjectOfPreview } from './preview/live.ts';
import { type Preview, planPreview } from './preview/plan.ts';

const NOBODY = '00000000-0000-0000-0000-000000000000';

/** One reconcile of a Workspace with `previewOf`. It has no record and no finalizer, and meets no guard and no gate. */
export async function* reconcilePreview(context: Context): Steps<Outcome> {
  const { client, peers, policies, host, directory } = context;
  const wakeAt = expiryOf(context.workspace);
  if (wakeAt !== undefined && wakeAt <= Date.now()) return yield* inStage('observe', expire(context));

  yield inStatus({ plan: undefined, preview: undefined, failedChecks: undefined });
  const live = yield* inStage('connect', findLive(context.workspace, peers));
  const workspace = asRealRun(context.workspace, live);
  const requirements = yield* inStage('connect', policies.current(subjectOfPreview(workspace, live)));
  const reading = wrapError('cannot get provider config', () => readConfig({ workspace, record: live.record }, client));
  const config = yield* inStage('connect', reading);
  const runner = host.pods.runnerFor(config.spec);

  const outcome = yield* ifAllowed(workspace, requirements.allowLists, context.redactor, async function* () {
    const preview = { workspace, live, requirements };
    if (!runner) {
      const session = await wrapError('cannot make tofu configuration directory', () => host.runner.open(directory));
      return session ? yield* plan(context, preview, config, context.use(session)) : { next: 'soon' };
    }
    try {
      const tofu = yield* inStage('connect', placeInPod(context, config, runner));
      return 'next' in tofu ? tofu : yield* plan(context, preview, config, tofu);
    } catch (error) {
      return yield* handleRunnerError(context, context, explainMissingToken(error, runner));
    }
  });
  return { ...outcome, wakeAt };
}

async function* plan(
  { client, peers, recorder }: Context,
  preview: Preview,
  config: ResolvedConfig,
  tofu: TofuClient,
): Steps<Outcome> {
  yield* inStage('connect', waitForMemory(tofu, 'preview'));
  const sources = { client, store: peers.store, session: tofu.session };
  const inputs = yield* inStage('connect', gatherPreviewInputs(preview.workspace, config, sources, tofu.redactor));
  return yield* planPreview(preview, tofu, inputs, recorder);
}

/** Crossplane gives a provider no right to delete its objects. The garbage collector deletes one whose owner is not there. */
async function expire({ editor, recorder, workspace: { apiVersion, kind, metadata } }: Context): Promise<Outcome> {
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: NOBODY }];
  try {
    await editor.editMetadata((latest) =>
      latest.metadata.ownerReferences?.[0]?.uid === NOBODY ? undefined : { ownerReferences },
    );
    return { next: 'stop' };
  } catch (error) {
    // Some clusters, OpenShift among them, take a change of owner for a deletion.
    if (!hasCode(error, 403)) throw error;
    await recorder.history.removeAll();
    const message =
      'this preview has expired, and the provider may not delete it. The next "kubectl tofu diff" here does';
    return { next: 'stop', synced: new Failure('observe', message) };
  }
}
