import type { ImportRequest } from '../../api/annotations.ts';
import { countsOf, formatCounts } from '../../api/counts.ts';
import type { Approver } from '../../api/steering-schema.ts';
import { listSome } from '../../common/text.ts';
import type { KubeClient } from '../../kube/client.ts';
import { kubeTime } from '../../kube/objects.ts';
import { outlineOf, subjectsOf } from '../../runner/protocol/plan.ts';
import type { State } from '../../runner/protocol/state.ts';
import type { WorkspaceRecord } from '../../state/record/record.ts';
import type { AppliedHashes } from '../../state/transitions/applied.ts';
import { beginApply } from '../../state/transitions/applied.ts';
import { spendApproval, useToken } from '../../state/transitions/requests.ts';
import { approverOf } from '../gates/approver.ts';
import { type ApplyGates, isApproved } from '../gates/decide.ts';
import { type Finding, normalEvent, type Operation, type Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import type { Outcome } from '../model/outcome.ts';
import { storeInputs, waitForMemory } from '../module/prepare.ts';
import type { ReadyModule } from '../module/restore-state.ts';
import type { Proposal } from '../plan/proposal.ts';
import { beginImport } from '../requests/import.ts';
import type { OneTimeRequest } from '../requests/tokens.ts';
import { claimRun, ignoreDenialIfDeleting, isStillWanted, type RunRequest } from '../run/execute.ts';
import { VERBS } from '../run/goal.ts';
import { auditOf, describeAudit } from './audit.ts';
import { type ApplyTools, followApply } from './follow.ts';

/** A plan that has passed the guards and the gates. */
export interface ApplyJob {
  operation: Operation;
  proposal: Proposal;
  gates: ApplyGates;
  /** The request to replace that the plan answers. */
  replacing?: OneTimeRequest | undefined;
  importing?: ImportRequest | undefined;
  /** It only brings outputs up to date that change by themselves, which can happen at every poll. */
  isRefresh?: boolean;
}

/**
 * Applies a plan under a claim, and returns the new state once it is saved. If the object or the state has changed
 * since the plan was made, says how to go on instead.
 */
export async function* apply(
  managed: Managed,
  module: ReadyModule,
  tools: ApplyTools & { client: KubeClient },
  job: ApplyJob,
): Steps<State | Outcome> {
  const { workspace, record } = managed;
  yield* waitForMemory(module.tofu, 'apply');
  if (!(await isStillWanted(managed))) return { next: 'again' };
  const inputs = await storeInputs(record, module).catch(ignoreDenialIfDeleting(workspace));
  const { operation, proposal, gates, replacing, importing } = job;
  const approver = isApproved(gates) ? await approverOf(workspace, tools.client) : {};
  const { plan, state: before } = proposal;
  const { appliedInputsHash, configurationHash } = importing ? hashesAfterImport(record.value, module) : module;
  // A clean plan needs no provider to do anything, and planning again could find changes that nobody has decided on.
  const plansAgain = gates.rules.applyMode === 'Direct' && plan.hasChanges;
  const request: RunRequest = {
    goal: { operation, appliedInputsHash, configurationHash, attemptHash: gates.attemptHash },
    command: { type: 'apply', plan: plansAgain ? { ...plan, savedAs: undefined } : plan },
    before,
  };
  const spending = [
    inputs,
    beginApply(configurationHash),
    replacing && useToken(replacing),
    importing && beginImport(importing),
    isApproved(gates) && spendApproval(gates.planId),
  ];
  const run = await claimRun(managed, module, tools.host, request, ...spending);
  if ('next' in run) return run;
  yield* announce(managed, module, tools, job, { run: run.claim.runId, ...approver });
  return yield* followApply(managed, module, tools, { operation, plan, isQuiet: job.isRefresh }, run);
}

/** An import applies only a part of the module, so the rest is no more applied than it was. */
function hashesAfterImport(
  { appliedInputsHash = '', configurationHash }: WorkspaceRecord,
  module: ReadyModule,
): AppliedHashes {
  return {
    appliedInputsHash,
    configurationHash: configurationHash === module.configurationHash ? configurationHash : '',
  };
}

function* announce(
  { workspace }: Managed,
  { revision }: ReadyModule,
  { host, recorder }: ApplyTools,
  { operation, proposal: { plan, status }, gates, isRefresh }: ApplyJob,
  { run, ...approver }: { run: string } & Approver,
): Generator<Finding> {
  const { planId, failures, attemptHash } = gates;
  const verb = VERBS[operation];
  // The first failure has an entry of its own, and the retries share the next.
  const series = failures ? attemptHash : isRefresh ? `${attemptHash} outputs` : undefined;
  const facts = { planId, generation: workspace.metadata.generation, revision, ...approver, ...countsOf(status ?? {}) };
  recorder.begin({ ...facts, series, run, operation: verb, result: 'Running', startedAt: kubeTime() }, outlineOf(plan));
  const summary = formatCounts(status ?? {});
  const subjects = listSome(subjectsOf(plan), 10) || 'only the state';
  yield normalEvent('ApplyStarted', `Starting to ${verb} ${summary}: ${subjects}${describeAudit(facts)}`);
  host.log.info({ operation, plan: summary, ...auditOf(facts) }, 'applying');
}
