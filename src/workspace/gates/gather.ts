import { APPROVE, IMPORT, REPLACE } from '../../api/annotations.ts';
import { fingerprint } from '../../common/digest.ts';
import { annotation, RECONCILE_REQUESTED } from '../../crossplane/annotations.ts';
import { deletedBy } from '../../runner/protocol/plan.ts';
import { exists } from '../../runner/protocol/state.ts';
import { failureOf } from '../../state/record/record.ts';
import type { WorkspaceCache } from '../model/cache.ts';
import type { Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import type { Outcome } from '../model/outcome.ts';
import { reconcileTriggerHash } from '../model/predicates.ts';
import type { PreparedModule } from '../module/prepare.ts';
import type { ReadyModule } from '../module/restore-state.ts';
import { assessDrift } from '../plan/drift.ts';
import type { Observation } from '../plan/observe.ts';
import { keepProposal, type Proposal } from '../plan/proposal.ts';
import { isRewriteDue } from '../plan/rewrite.ts';
import { isForgetRefused } from '../requests/tokens.ts';
import type { RunRecorder } from '../run/recorder.ts';
import type { ApplyGates, DecisionInput, Hold } from './decide.ts';
import type { Wait } from './dependencies.ts';

/** Gathers what decides whether a plan may be applied. */
export function gatesFor(managed: Managed, module: PreparedModule, proposal: Proposal, pollMs: number): ApplyGates {
  const { workspace, record, permissions } = managed;
  const { plan, state, status } = proposal;
  const { uid, generation } = workspace.metadata;
  const rules = workspace.spec.forProvider;
  const id = annotation(workspace, APPROVE)?.trim();
  const requests = [RECONCILE_REQUESTED, APPROVE, REPLACE].map((name) => annotation(workspace, name));
  // Records have this hash, so an import is in it only where there is one.
  const importing = plan.importing ? [annotation(workspace, IMPORT)] : [];
  const attemptHash = fingerprint(uid, generation, module.appliedInputsHash, requests, plan.hasChanges, ...importing);
  const attempts = failureOf(record.value)?.attempts;
  return {
    rules,
    planOnly: permissions.planOnly,
    plan,
    planId: status?.id,
    violations: status?.violations,
    approval: id ? { id, isUsed: id === record.value.approvals?.last } : undefined,
    // An apply that plans again may delete anything.
    isForgetRefused: isForgetRefused(managed, rules.applyMode === 'Direct' ? state.resources : deletedBy(plan)),
    attemptHash,
    failures:
      attempts?.request === attemptHash ? { count: attempts.count, lastAt: Date.parse(attempts.lastAt) } : undefined,
    pollMs,
    now: Date.now(),
  };
}

/** Gathers what `decide` goes by. */
export async function* gatherDecisionInput(
  managed: Managed,
  module: ReadyModule,
  { observation, proposal, waitingFor }: { observation: Observation; proposal: Proposal; waitingFor: Wait | undefined },
  { cache, pollMs }: { cache: Pick<WorkspaceCache, 'unsettled'>; pollMs: number },
): Steps<DecisionInput> {
  const { workspace, record, permissions } = managed;
  const { check, state } = observation;
  const isSameRequest =
    cache.unsettled?.appliedInputsHash === module.appliedInputsHash &&
    cache.unsettled.reconcileTriggerHash === reconcileTriggerHash(workspace);
  if (!check.hasChanges || !isSameRequest) cache.unsettled = undefined;
  const { unsettled } = cache;
  return {
    ...gatesFor(managed, module, proposal, pollMs),
    ...(yield* assessDrift(managed, module, observation, { planId: proposal.status?.id, unsettled })),
    permissions,
    exists: exists(state),
    check,
    unsettled,
    waitingFor,
    isRewriteDue: check.savedAs !== undefined && isRewriteDue(record.value, module, permissions, state),
  };
}

export async function holdProposal(
  managed: Managed,
  module: ReadyModule,
  recorder: RunRecorder,
  proposal: Proposal,
  { reason, message, hold, until }: Hold,
): Promise<Outcome> {
  await keepProposal(managed, module, recorder, proposal);
  return { next: 'poll', synced: true, upToDate: { reason, message, hold }, wakeAt: until };
}
