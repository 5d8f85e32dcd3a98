import { countsOf } from '../../api/counts.ts';
import { kubeTime } from '../../kube/objects.ts';
import type { TofuClient } from '../../runner/protocol/client.ts';
import { outlineOf } from '../../runner/protocol/plan.ts';
import { type PodRun, placeOf, type Run } from '../../state/record/record.ts';
import { inStage, inStatus, normalEvent, type Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import type { Outcome } from '../model/outcome.ts';
import { LocalState } from '../module/local-state.ts';
import { summarizePlan } from '../plan/proposal.ts';
import { acceptCancel, cancelRequest } from '../requests/tokens.ts';
import { claimOn } from '../run/execute.ts';
import { markDead } from '../run/takeover.ts';
import { type ApplyTools, followApply } from './follow.ts';
import { followForget } from './forget.ts';

/**
 * Takes over a run that another reconcile began in a runner Pod, and follows it to its end. `tofu` has the session in
 * that Pod, and the record was read since. Gives nothing if there is no run to follow any more.
 */
export async function* attachToRun(
  managed: Managed,
  tofu: TofuClient,
  tools: ApplyTools,
  run: Run,
  { pod, goal, tofuWorkspace, backend }: PodRun,
): Steps<Outcome | undefined> {
  const { workspace, record } = managed;
  const { session, redactor } = tofu;
  const detached = session.inPod?.detached;
  // Only the holder of the session can start the execution, so one that is not there never will be.
  if (detached?.runId !== run.id) return void (await markDead(record, run));
  const { command, before, secrets } = detached;
  redactor.add(secrets);
  await redactor.catchUp();

  const localState = backend
    ? undefined
    : new LocalState(record, session, (await session.localStateNote()) ?? { tofuWorkspace });
  const module = { tofu, tofuWorkspace, backend, localState };
  const cancel = cancelRequest(workspace);
  if (cancel) await acceptCancel(record, cancel.token);
  const claimed = { goal, command, before, claim: claimOn(run, record, module, tools.host, before) };
  if (!(await claimed.claim.adopt())) return { next: 'soon' };
  tools.host.log.info({ run: run.id, pod: pod.name }, 'attached to a run');
  yield inStatus({ runner: pod.name });
  yield normalEvent(
    'RunAttached',
    `Going on with the ${run.operation} that began at ${run.startedAt} on ${placeOf(run)}`,
  );

  if (goal.operation === 'forget' || command.type === 'forget') {
    const addresses = command.type === 'forget' ? command.addresses : [];
    return yield* inStage('update', followForget(managed, module, tools, addresses, claimed));
  }
  const { plan } = command;
  const facts = {
    run: run.id,
    operation: run.operation,
    result: 'Running',
    startedAt: kubeTime(new Date(run.startedAt)),
  };
  await tools.recorder.resume(
    { ...facts, ...countsOf(summarizePlan(plan, (text) => redactor.mask(text))) },
    outlineOf(plan),
  );
  const result = yield* inStage(
    goal.operation,
    followApply(managed, module, tools, { operation: goal.operation, plan }, claimed),
  );
  if ('next' in result) return result;
  // The reconcile that follows checks the result, and publishes the outputs.
  yield inStatus({ progress: undefined });
  yield { type: 'interim', verdict: { upToDate: { reason: 'Applying' } } };
  return { next: 'again' };
}
