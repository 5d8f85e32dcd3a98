import { FORGET } from '../../api/annotations.ts';
import { countsOf } from '../../api/counts.ts';
import { wrapError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import type { KubeClient } from '../../kube/client.ts';
import { kubeTime } from '../../kube/objects.ts';
import type { Policies } from '../../policy/policies.ts';
import { covers, NO_STATE } from '../../runner/protocol/state.ts';
import { spendApproval } from '../../state/transitions/requests.ts';
import { approverOf } from '../gates/approver.ts';
import { holdForPolicies, isApproved } from '../gates/decide.ts';
import { gatesFor, holdProposal } from '../gates/gather.ts';
import { requireKnownState } from '../guards/known-state.ts';
import { requireNoStateConflict } from '../guards/state-conflicts.ts';
import type { Audit } from '../model/findings.ts';
import { inStage, inStatus, normalEvent, type Steps } from '../model/findings.ts';
import type { Managed, Peers } from '../model/managed.ts';
import type { Outcome } from '../model/outcome.ts';
import { waitForMemory } from '../module/prepare.ts';
import { foundIn, type ReadyModule, type StateLocation } from '../module/restore-state.ts';
import { proposeForget } from '../plan/proposal.ts';
import { type OneTimeRequest, pendingRequest } from '../requests/tokens.ts';
import { type ClaimedRun, claimRun, executeRun } from '../run/execute.ts';
import { lastApplyOf } from '../run/recorder.ts';
import { describeAudit } from './audit.ts';
import type { ApplyTools } from './follow.ts';

interface ForgetTools extends ApplyTools {
  peers: Peers;
  policies: Policies;
  client: KubeClient;
  pollMs: number;
}

/** Drops resources from the state if the annotation asks for it. It needs no plan, since it is often the way to get one. */
export async function* forgetIfAsked(
  managed: Managed,
  module: ReadyModule,
  { host, recorder, peers, policies, client, pollMs }: ForgetTools,
): Steps<Outcome | undefined> {
  const { permissions, workspace } = managed;
  let state = NO_STATE;
  const request = await pendingRequest(managed, FORGET, async () => {
    state = await module.tofu.readState();
    return state;
  });
  if (!request) return undefined;
  if (permissions.planOnly || !(permissions.update || workspace.metadata.deletionTimestamp)) {
    const message = `${FORGET} waits, since managementPolicies or --plan-only allow no change to the state`;
    yield { type: 'notice', message, hold: { requests: [{ annotation: FORGET, state: 'Waiting', message }] } };
    return undefined;
  }
  return yield* inStage('update', forget(request));

  async function* forget({ annotation, token, addresses }: OneTimeRequest): Steps<Outcome> {
    await requireKnownState(managed, foundIn(module, state), true);
    await requireNoStateConflict(managed, peers, foundIn(module, state), true);
    const proposal = yield* proposeForget(managed, module, policies, { addresses, state });
    const gates = proposal && gatesFor(managed, module, proposal, pollMs);
    const hold = gates && holdForPolicies(gates);
    // All else waits with it, since a plan would delete what was meant to be spared.
    if (hold) return holdProposal(managed, module, recorder, proposal, hold);
    const approval = gates &&
      isApproved(gates) && {
        planId: gates.planId,
        revision: module.revision,
        ...(await approverOf(workspace, client)),
      };
    yield* waitForMemory(module.tofu, 'apply');
    const run = await claimRun(
      managed,
      module,
      host,
      { goal: { operation: 'forget', annotation, token }, command: { type: 'forget', addresses }, before: state },
      approval && spendApproval(approval.planId),
    );
    return 'next' in run
      ? run
      : yield* followForget(managed, module, { host, recorder }, addresses, run, approval || {});
  }
}

export async function* followForget(
  managed: Managed,
  module: StateLocation,
  { host, recorder }: ApplyTools,
  addresses: string[],
  run: ClaimedRun,
  audit: Audit = {},
): Steps<Outcome> {
  const dropped = run.before.resources.filter((resource) => addresses.some((address) => covers(address, resource)));
  host.log.info({ resources: dropped.length, ...audit }, 'dropping from the state');
  await wrapError(`cannot forget ${listSome(addresses)}`, () => executeRun(managed, module, host, run));
  recorder.transcript.add(`Dropped from the state: ${addresses.join(', ')}`);
  const facts = recorder.note({
    operation: 'forget',
    result: 'Succeeded',
    ...audit,
    ...countsOf({ forget: dropped.length }),
  });
  if (audit.planId) yield inStatus({ lastApply: lastApplyOf({ ...facts, finishedAt: kubeTime() }) });
  yield normalEvent('Forgotten', `Dropped ${listSome(addresses)} from the state${describeAudit(audit)}`);
  return { next: 'again' };
}
