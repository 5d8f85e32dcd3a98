import { isPreview } from '../api/preview.ts';
import { Failure } from '../crossplane/failure.ts';
import { exists } from '../runner/protocol/state.ts';
import { markAdmitted } from './apply/annotations.ts';
import { converge, settle } from './apply/converge.ts';
import { publishOutputs } from './apply/outputs.ts';
import { listResources } from './apply/resources.ts';
import type { Context } from './context.ts';
import { finalize } from './finalize.ts';
import { decide } from './gates/decide.ts';
import { type Wait, waitForUpstream } from './gates/dependencies.ts';
import { gatherDecisionInput, holdProposal } from './gates/gather.ts';
import { nextOpening } from './gates/windows.ts';
import { admit } from './guards/admit.ts';
import { inStage, inStatus, type Steps } from './model/findings.ts';
import { requireValidMoves } from './model/identity.ts';
import { isOvertaken } from './model/last-state.ts';
import type { Managed } from './model/managed.ts';
import { type Outcome, waiting } from './model/outcome.ts';
import { foundIn, type ReadyModule } from './module/restore-state.ts';
import { accountForMove, defaultExternalName, endPendingMove, receiveState } from './moves/receive.ts';
import { noteMoves, requireNotMoved } from './moves/successors.ts';
import { observe } from './plan/observe.ts';
import { keepProposal, proposePlan } from './plan/proposal.ts';
import { reconcilePreview } from './reconcile-preview.ts';
import { recoverPreviousRun, stopAfterRun, withModule } from './shared-steps.ts';

/** One reconcile of a Workspace. */
export async function* reconcile(context: Context): Steps<Outcome> {
  const { workspace, permissions, peers } = context;
  if (permissions.paused) return yield* stopAfterRun(context, { synced: 'paused' });
  if (isPreview(workspace))
    return yield* workspace.metadata.deletionTimestamp ? finalize(context) : reconcilePreview(context);
  if (permissions.problem)
    return yield* stopAfterRun(context, { synced: new Failure('policies', permissions.problem) });
  if (workspace.metadata.deletionTimestamp) return yield* finalize(context);

  const recovered = yield* inStage('connect', recoverPreviousRun(context));
  if ('next' in recovered) return recovered;
  const { managed } = recovered;
  if (!(yield* inStage('initialize', defaultExternalName(managed)))) return { next: 'again' };
  const moving = yield* inStage('connect', followMoves(managed, context));
  if (moving) return moving;
  // A bad schedule is reported now, and not first when there is something urgent to apply.
  yield* inStage('connect', () => nextOpening(workspace.spec.forProvider.applyWindows, Date.now()));
  const wait = yield* inStage('connect', waitForUpstream(workspace, peers));
  if (wait && !wait.canPlan) return waiting(wait.message, [wait.key]);
  return yield* withModule(context, recovered, (module) => keepApplied(context, managed, module, wait));
}

/** Plans, puts the plan to the guards and the gates, and does what those allow. */
async function* keepApplied(
  context: Context,
  managed: Managed,
  module: ReadyModule,
  waitingFor: Wait | undefined,
): Steps<Outcome> {
  const { peers, client, recorder, policies } = context;
  const observation = yield* observe(managed, module, context);
  const { check, plan, state, replacing, importing, failedChecks } = observation;
  if (isOvertaken(managed.workspace, managed.editor.latest)) return { next: 'again' };
  // The message of a check can quote a state that the guards deny this Workspace.
  yield inStatus({ failedChecks: undefined });
  await admit(managed, peers, { found: foundIn(module, state), hasWork: check.hasChanges, plan });
  yield inStatus({ failedChecks });
  yield* accountForMove(managed, peers);
  yield* inStage('annotate', markAdmitted(managed, state));

  const proposal = yield* proposePlan(managed, module, policies, observation);
  if ('next' in proposal) return proposal;
  const input = yield* gatherDecisionInput(managed, module, { observation, proposal, waitingFor }, context);
  const action = decide(input);
  if (action.type !== 'apply' || exists(state)) await listResources(managed, module, context, state);
  switch (action.type) {
    case 'absent':
      await keepProposal(managed, module, recorder, proposal);
      return { next: 'poll', synced: new Failure('observe', 'external resource does not exist') };
    case 'settle':
      yield* publishOutputs(managed, client, state);
      return settle(managed, module, state);
    case 'hold':
      yield* publishOutputs(managed, client, state);
      return holdProposal(managed, module, recorder, proposal, action);
    case 'apply':
      return yield* converge(managed, module, context, {
        operation: action.operation,
        proposal,
        gates: input,
        replacing,
        importing,
      });
  }
}

async function* followMoves(managed: Managed, { peers, host }: Context): Steps<Outcome | undefined> {
  requireValidMoves(managed.workspace);
  await noteMoves(managed);
  requireNotMoved(managed.record.value);
  yield* endPendingMove(managed.record, peers);
  return yield* receiveState(managed, peers, host);
}
