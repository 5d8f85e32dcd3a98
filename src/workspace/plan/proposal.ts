import { createHmac } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { APPROVE } from '../../api/annotations.ts';
import { countsOf, formatCounts } from '../../api/counts.ts';
import type { PlanStatus } from '../../api/steering-schema.ts';
import type { ForProvider } from '../../api/workspace-schema.ts';
import { fingerprint } from '../../common/digest.ts';
import { wrapError } from '../../common/errors.ts';
import type { Redactor } from '../../common/masking/redactor.ts';
import { truncate } from '../../common/text.ts';
import { annotation } from '../../crossplane/annotations.ts';
import type { Violation } from '../../policy/engine/rules.ts';
import type { Policies } from '../../policy/policies.ts';
import type { MarkedPlan, Plan, PlanKey } from '../../runner/protocol/plan.ts';
import { emptyPlan, outlineOf } from '../../runner/protocol/plan.ts';
import type { State } from '../../runner/protocol/state.ts';
import { covers } from '../../runner/protocol/state.ts';
import type { WorkspaceRecord } from '../../state/record/record.ts';
import { ensurePlanKey } from '../../state/transitions/requests.ts';
import { inStatus, type Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import type { Outcome } from '../model/outcome.ts';
import type { PreparedModule } from '../module/prepare.ts';
import type { ReadyModule } from '../module/restore-state.ts';
import type { RunRecorder } from '../run/recorder.ts';
import { asInStatus, describeViolations, judgeForget, judgePlan, subjectOf, withEffect } from './policies.ts';

const MAX_LISTED = 50;
const MAX_ADDRESS_LENGTH = 300;
/** What an approver must not miss comes first. */
const ACTION_ORDER = ['delete', 'replace', 'remove', 'update', 'create', 'import', 'move', 'read'];

/** A plan as people see it, and can approve it by its ID. */
export interface Proposal {
  plan: Plan;
  /** The state that it was made against. */
  state: State;
  /** Absent if it has no changes. It has no ID if the backend cannot save a plan. */
  status: PlanStatus | undefined;
}

/**
 * Gives the approved plan in place of `fresh` if the two differ only in values that change each time. If the policies
 * have come to allow other sources or providers than those that were checked, says to start again instead.
 */
export async function* proposePlan(
  managed: Managed,
  module: ReadyModule,
  policies: Pick<Policies, 'current'>,
  { plan: fresh, state }: Pick<Proposal, 'plan' | 'state'>,
): Steps<Proposal | Outcome> {
  const { workspace, record } = managed;
  const { tofu } = module;
  requireUsableRules(workspace.spec.forProvider, fresh);
  if (!fresh.hasChanges) return { plan: fresh, state, status: undefined };
  const freshId = await wrapError('cannot identify the plan', () => identify(managed, fresh, state));
  const approvedId = annotation(workspace, APPROVE)?.trim();
  const kept =
    approvedId && approvedId !== freshId
      ? await tofu.findKeptPlan(fresh, planKeyOf(record.value, module, state, approvedId))
      : undefined;
  const plan = kept ?? fresh;
  const requirements = await policies.current(subjectOf(workspace));
  if (!isDeepStrictEqual(requirements.allowLists, module.allowLists)) return { next: 'retry' };
  const violations = await judgePlan(tofu, requirements, plan, workspace.spec.forProvider.applyMode === 'Direct');
  return { plan, state, status: yield* showPlan(tofu.redactor, plan, kept ? approvedId : freshId, violations) };
}

/** A forget as the plan that a `removed` block would give. Undefined if no policy has anything against it. */
export async function* proposeForget(
  managed: Managed,
  { tofu }: ReadyModule,
  policies: Pick<Policies, 'current'>,
  { addresses, state }: { addresses: string[]; state: State },
): Steps<Proposal | undefined> {
  const violations = await judgeForget(tofu, await policies.current(subjectOf(managed.workspace)), addresses);
  if (violations.length === 0) return undefined;
  const dropped = state.resources.filter((resource) => addresses.some((address) => covers(address, resource)));
  const plan: Plan = {
    ...emptyPlan({ purpose: 'apply', savedAs: undefined, replacements: [] }),
    hasChanges: true,
    changes: dropped.map((address) => ({ address, action: 'remove' })),
    digests: dropped.map((address) => `forget ${address}`),
  };
  return {
    plan,
    state,
    status: yield* showPlan(tofu.redactor, plan, await identify(managed, plan, state), violations),
  };
}

/** Puts a plan into the status, with what the policies say against it. */
export async function* showPlan(
  redactor: Redactor,
  plan: Plan,
  id: string | undefined,
  found: Violation[],
): Steps<PlanStatus> {
  await redactor.catchUp();
  const violations = asInStatus(found, redactor);
  const status = { id, ...summarizePlan(plan, (text) => redactor.mask(text)), violations };
  yield inStatus({ plan: status });
  const warnings = withEffect(violations, 'Warn');
  if (warnings.length > 0)
    yield { type: 'notice', message: `A policy warns: ${describeViolations(warnings)}`, warning: 'PolicyWarning' };
  return status;
}

/** Keeps a plan that is not applied now, and its text, before the status tells people to look at it. */
export async function keepProposal(
  { workspace, record, permissions }: Managed,
  module: ReadyModule,
  recorder: RunRecorder,
  { plan, state, status }: Proposal,
): Promise<void> {
  const { tofu, revision } = module;
  if (!status?.id) return;
  const key = planKeyOf(record.value, module, state, status.id);
  if (!permissions.observeOnly) await recorder.bestEffort(() => tofu.session.keepPlan(plan, key));
  const operation = plan.purpose === 'destroy' ? 'destroy' : 'apply';
  const facts = { planId: status.id, generation: workspace.metadata.generation, revision, ...countsOf(status) };
  const render = async (): Promise<string> => (plan.savedAs ? tofu.showPlan(plan) : outlineOf(plan));
  const renderJson = async (): Promise<MarkedPlan | undefined> => (plan.savedAs ? tofu.showPlanJson(plan) : undefined);
  await recorder.showPending({ operation, result: 'Pending', ...facts }, render, renderJson);
}

function requireUsableRules({ requireApproval = 'Never', applyMode, driftPolicy }: ForProvider, plan: Plan): void {
  if (!plan.savedAs && plan.hasChanges && requireApproval !== 'Never')
    throw new Error(
      'requireApproval cannot be used here, because the backend runs remotely and gives no plan to approve',
    );
  const conflict = requireApproval !== 'Never' ? 'requireApproval' : driftPolicy === 'Report' && 'driftPolicy: Report';
  if (applyMode === 'Direct' && conflict)
    throw new Error(
      `applyMode: Direct cannot be used with ${conflict}, because it applies a plan that nobody has seen`,
    );
}

/** Keyed with a secret of the record, so that the ID is no way to test guesses at a sensitive value. */
async function identify({ record, workspace }: Managed, { digests }: Plan, state: State): Promise<string | undefined> {
  if (!digests) return undefined;
  await record.update(ensurePlanKey);
  const { planKey = '', approvals } = record.value;
  // With the count of approvals in it, an approval whose apply failed does not fit the same changes again.
  const subject = [workspace.metadata.uid, approvals?.count ?? 0, state.lineage, state.serial, digests.toSorted()];
  return createHmac('sha256', planKey).update(JSON.stringify(subject)).digest('hex').slice(0, 16);
}

function planKeyOf({ approvals }: WorkspaceRecord, module: PreparedModule, state: State, id: string): PlanKey {
  return { id, inputs: fingerprint(module.appliedInputsHash, state.lineage, state.serial, approvals?.count) };
}

export function summarizePlan(
  { changes, changedOutputs, isUnknown }: Plan,
  mask: (address: string) => string,
): Omit<PlanStatus, 'id'> {
  const having = (...actions: string[]): number => changes.filter(({ action }) => actions.includes(action)).length;
  const counts = countsOf({
    add: having('create', 'replace'),
    change: having('update'),
    destroy: having('delete', 'replace'),
    import: changes.filter(({ importing }) => importing).length,
    move: changes.filter(({ moving }) => moving).length,
    forget: having('remove'),
  });
  const rank = (action: string): number =>
    ACTION_ORDER.includes(action) ? ACTION_ORDER.indexOf(action) : ACTION_ORDER.length;
  const all = [
    ...changes.toSorted((a, b) => rank(a.action) - rank(b.action) || (a.address < b.address ? -1 : 1)),
    ...changedOutputs.toSorted().map((name) => ({ address: `output.${name}`, action: 'output' })),
  ];
  const resources = all
    .slice(0, MAX_LISTED)
    .map(({ address, action }) => ({ address: truncate(mask(address), MAX_ADDRESS_LENGTH), action }));
  const omitted = all.length - resources.length;
  return {
    summary: isUnknown && changes.length === 0 ? 'unknown' : formatCounts(counts),
    ...counts,
    import: counts.import ?? 0,
    resources,
    omitted,
  };
}
