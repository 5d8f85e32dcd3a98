import { APPROVE, FORGET } from '../../api/annotations.ts';
import type { UpToDateReason } from '../../api/reasons.ts';
import type { ViolationStatus } from '../../api/steering-schema.ts';
import type { ForProvider } from '../../api/workspace-schema.ts';
import { listSome } from '../../common/text.ts';
import { RECONCILE_REQUESTED } from '../../crossplane/annotations.ts';
import type { Permissions } from '../../crossplane/policies.ts';
import { kubeTime } from '../../kube/objects.ts';
import { changesOnlyOutputs, deletedBy, type Plan, subjectsOf } from '../../runner/protocol/plan.ts';
import { applyBackoffMs } from '../../scheduler/timing.ts';
import type { Unsettled } from '../model/cache.ts';
import type { HoldDetails, UpToDate } from '../model/outcome.ts';
import type { Drift } from '../plan/drift.ts';
import { denialOf, describeViolations, withEffect } from '../plan/policies.ts';
import type { Wait } from './dependencies.ts';
import { nextOpening } from './windows.ts';

/** What decides whether any plan, a destroy included, may be applied now. */
export interface ApplyGates {
  rules: Pick<ForProvider, 'requireApproval' | 'driftPolicy' | 'applyWindows' | 'applyMode' | 'maxApplyAttempts'>;
  planOnly: boolean;
  /** Made with `applyArgs` or `destroyArgs`. It is what would be applied. */
  plan: Plan;
  planId: string | undefined;
  /** What policies say against it. */
  violations: ViolationStatus[] | undefined;
  /** The spec may rely on a forget that did not happen, so what the apply deletes may not be meant. */
  isForgetRefused: boolean;
  /** The approve annotation, and whether it has been acted on before. */
  approval: { id: string; isUsed: boolean } | undefined;
  /** Hash of what is being asked for. Whatever changes it starts the count of failed attempts again. */
  attemptHash: string;
  failures: { count: number; lastAt: number } | undefined;
  pollMs: number;
  now: number;
}

export interface DecisionInput extends ApplyGates, Drift {
  permissions: Permissions;
  /** Whether the state has a resource or an output. */
  exists: boolean;
  /** Made with `planArgs`. It decides whether anything is to be done. */
  check: Plan;
  /** Only if it is about the current inputs. */
  unsettled: Unsettled | undefined;
  /** Why a Workspace that this one depends on is not ready to be built on. */
  waitingFor: Wait | undefined;
  /** Whether even a clean plan is to be applied, in order to write the state again. */
  isRewriteDue: boolean;
}

export interface Hold extends UpToDate {
  type: 'hold';
  until?: number;
}

export type Action = { type: 'settle' } | { type: 'absent' } | Hold | { type: 'apply'; operation: 'create' | 'update' };

/** Some modules need a second apply to settle. A third would be a loop. */
const APPLIES_TO_SETTLE = 2;
/** What looked like a change that never settles may have been drift that came right after each apply. */
const UNSETTLED_RETRY_MS = 3_600_000;

const MAX_CLOCK_SKEW_MS = 60_000;

const hold = (reason: UpToDateReason, message: string, details?: HoldDetails): Hold => ({
  type: 'hold',
  reason,
  message,
  hold: details,
});
const named = (plan: Plan): string => listSome(subjectsOf(plan)) || (plan.isUnknown ? 'something' : 'the state');
const effectOf = (plan: Plan): string =>
  plan.hasChanges
    ? `the plan changes ${named(plan)}`
    : 'no resource has to change, but the state has to be written again';

/** What to do about the plan of a Workspace that is not being deleted. */
export function decide(input: DecisionInput): Action {
  const { permissions, check, plan, waitingFor } = input;
  if (!check.hasChanges && !input.isRewriteDue) return { type: 'settle' };
  // Writing a state again is an update, even if the state is empty.
  const exists = input.exists || !check.hasChanges;
  if (!exists && permissions.observeOnly) return { type: 'absent' };
  if (!exists && !permissions.create)
    return hold('PlanOnly', `managementPolicies do not allow Create; the plan makes ${named(check)}`);
  if (exists && !permissions.update)
    return hold('Drifted', `managementPolicies do not allow Update; ${effectOf(check)}`);
  const waiting = waitingFor && hold('WaitingForDependency', waitingFor.message, { workspaces: [waitingFor.key] });
  const held = plan.hasChanges || check.hasChanges ? (holdForLoop(input) ?? waiting ?? holdForDrift(input)) : waiting;
  // Nobody is asked to approve what cannot be applied.
  return (
    (waiting ? undefined : holdForDenial(input)) ??
    held ??
    holdForGates(input) ?? { type: 'apply', operation: exists ? 'update' : 'create' }
  );
}

/** The gate for every apply and destroy. */
export function holdForGates(gates: ApplyGates): Hold | undefined {
  const { rules, planOnly, plan, failures } = gates;
  if (planOnly) return hold('PlanOnly', `the provider runs with --plan-only; ${effectOf(plan)}`);
  const denied = holdForDenial(gates);
  if (denied) return denied;
  if (plan.isUnknown && plan.purpose !== 'destroy' && rules.applyMode !== 'Direct') {
    const problem = 'the plan has changes, but the backend runs remotely and does not say which';
    return hold('PlanOnly', `${problem}. To apply such plans unseen, set applyMode: Direct`);
  }
  if (failures && failures.count >= (rules.maxApplyAttempts ?? Number.POSITIVE_INFINITY)) {
    const remedy = `Change the spec or an input, or give the annotation ${RECONCILE_REQUESTED} a new value`;
    return hold(
      'RetriesExhausted',
      `${failedAttempts(failures.count)}, which is all that maxApplyAttempts allows. ${remedy}`,
    );
  }
  return (plan.hasChanges ? holdForApproval(gates) : undefined) ?? holdForWindow(gates) ?? holdForBackoff(gates);
}

/** The only gate for a forget. */
export function holdForPolicies(gates: ApplyGates): Hold | undefined {
  return holdForDenial(gates) ?? holdForPolicyApproval(gates);
}

function holdForPolicyApproval(gates: ApplyGates): Hold | undefined {
  const asking = withEffect(gates.violations, 'RequireApproval');
  if (asking.length === 0 || isApproved(gates)) return undefined;
  return askForApproval('AwaitingApproval', `a policy asks for approval: ${describeViolations(asking)}`, gates);
}

function holdForDenial({ violations }: ApplyGates): Hold | undefined {
  const denial = denialOf(violations);
  return denial && { type: 'hold', ...denial };
}

function holdForApproval(gates: ApplyGates): Hold | undefined {
  const { rules, plan, isForgetRefused } = gates;
  if (isForgetRefused && rules.applyMode === 'Direct') {
    const problem = `${FORGET} was refused, and under applyMode: Direct nobody can tell beforehand whether the apply deletes what it was meant to spare`;
    return hold('PlanOnly', `${problem}. Ask again with a new token, or remove that annotation`);
  }
  const doomed = deletedBy(plan);
  const needsApproval =
    rules.requireApproval === 'Always' ||
    // Whoever imports something does not expect it to be replaced.
    ((rules.requireApproval === 'Destructive' || isForgetRefused || plan.importing) && doomed.length > 0);
  if (!needsApproval || isApproved(gates)) return holdForPolicyApproval(gates);
  const what = doomed.length > 0 ? `deletes or replaces ${listSome(doomed)}` : `changes ${named(plan)}`;
  return askForApproval(
    'AwaitingApproval',
    `the plan ${what}${isForgetRefused ? `, and ${FORGET} was refused` : ''}`,
    gates,
  );
}

function holdForWindow({ rules, plan, now }: ApplyGates): Hold | undefined {
  return holdUntil(
    nextOpening(rules.applyWindows, now),
    now,
    'OutsideWindow',
    `${effectOf(plan)}; the next window opens`,
  );
}

/** Each attempt can destroy and make things again, so the wait is in the record, where no restart or wake shortens it. */
function holdForBackoff({ failures, pollMs, now }: ApplyGates): Hold | undefined {
  // An attempt that lies ahead was made before the clock was set back.
  if (!failures || failures.lastAt > now + MAX_CLOCK_SKEW_MS) return undefined;
  const { count, lastAt } = failures;
  return holdUntil(lastAt + applyBackoffMs(count, pollMs), now, 'ApplyFailed', `${failedAttempts(count)}; the next is`);
}

function holdUntil(until: number, now: number, reason: UpToDateReason, event: string): Hold | undefined {
  if (until <= now) return undefined;
  const time = kubeTime(new Date(until));
  return { ...hold(reason, `${event} at ${time}`, { until: time }), until };
}

function failedAttempts(count: number): string {
  return count === 1 ? 'one attempt has failed' : `${count} attempts in a row have failed`;
}

function holdForLoop(input: DecisionInput): Hold | undefined {
  const { check, plan, unsettled, now } = input;
  if (!plan.hasChanges) {
    const message = `the check with planArgs finds changes to ${named(check)}, but the plan with applyArgs has none`;
    return hold('NotConverging', message);
  }
  // An output may differ at each read, as a token does. Applying it touches nothing, and happens once a poll.
  if (changesOnlyOutputs(check) || isApproved(input)) return undefined;
  if (!unsettled || !survivedItsApplies(unsettled, subjectsOf(check), now)) return undefined;
  const again = 'it is applied again when an input changes, or once an hour';
  return hold('NotConverging', `the plan still changes ${named(check)} after being applied; ${again}`);
}

function holdForDrift(input: DecisionInput): Hold | undefined {
  const { rules, exists, plan, inputsChanged, reverted, unsettled } = input;
  if (rules.driftPolicy !== 'Report' || !exists || isApproved(input)) return undefined;
  if (reverted.length === 0 && (inputsChanged || unsettled)) return undefined;
  const problem = inputsChanged
    ? `applying the new inputs would also revert outside changes to ${listSome(reverted)}`
    : `something outside has changed, and the plan would change ${named(plan)}`;
  const reverts = reverted.length > 0 ? reverted : subjectsOf(plan);
  return askForApproval(inputsChanged ? 'AwaitingApproval' : 'Drifted', problem, input, reverts);
}

function askForApproval(reason: UpToDateReason, problem: string, gates: ApplyGates, reverts?: string[]): Hold {
  return hold(reason, `${problem}. ${howToApprove(gates)}`, { planId: gates.planId, reverts });
}

export function isApproved({ approval, planId }: ApplyGates): boolean {
  return planId !== undefined && approval?.id === planId;
}

function howToApprove({ approval, planId }: ApplyGates): string {
  if (!planId) return 'It cannot be approved, because the backend cannot save a plan';
  const how = `To apply it, annotate the Workspace with ${APPROVE}=${planId}`;
  if (!approval) return how;
  const why = approval.isUsed
    ? 'has been used'
    : 'is for another plan: the changes, the variables or the state differ now';
  return `${how}. The approval ${approval.id.slice(0, 64)} ${why}`;
}

function survivedItsApplies({ applies, subjects, lastAt }: Unsettled, pending: string[], now: number): boolean {
  const known = new Set(subjects);
  return applies >= APPLIES_TO_SETTLE && now - lastAt < UNSETTLED_RETRY_MS && pending.every((one) => known.has(one));
}

/** A module that finds something new to change after every apply must not be applied in a tight loop either. */
export function shouldVerify({ applies }: Unsettled): boolean {
  return applies <= APPLIES_TO_SETTLE;
}
