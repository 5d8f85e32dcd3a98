import type { Workspace } from '../../api/model.ts';
import type { ViolationStatus } from '../../api/steering-schema.ts';
import { findCause, wrapError } from '../../common/errors.ts';
import type { Redactor } from '../../common/masking/redactor.ts';
import { listSome, truncate } from '../../common/text.ts';
import { keyOf } from '../../kube/objects.ts';
import { type AllowLists, checkAddress, checkSource } from '../../policy/engine/allow-lists.ts';
import {
  canHold,
  describeViolation,
  looksAt,
  type Rule,
  strictestFirst,
  type Violation,
} from '../../policy/engine/rules.ts';
import type { PolicySubject, Requirements } from '../../policy/match.ts';
import type { TofuClient } from '../../runner/protocol/client.ts';
import type { Plan, PlannedChange } from '../../runner/protocol/plan.ts';
import { RunnerError } from '../../runner/protocol/problem.ts';
import { resourceTypeOf } from '../../runner/protocol/state.ts';
import { fluxReference } from '../inputs/flux.ts';
import { inStage, type Steps } from '../model/findings.ts';
import type { Outcome, UpToDate } from '../model/outcome.ts';

// What PlanPolicies say of a Workspace's source, its plans and its forgets.

const MAX_LISTED = 20;
const MAX_NAMED = 3;
const MAX_TEXT_LENGTH = 500;

/** The actions in tofu's JSON plan that each word of its stream may stand for. */
const ACTIONS: Record<string, string[]> = { replace: ['create', 'delete', 'forget'], remove: ['forget'] };

export function subjectOf({ metadata: { name, namespace, labels = {} }, spec }: Workspace): PolicySubject {
  return { name, namespace, labels, configs: [spec.providerConfigRef] };
}

/** Runs `work`, unless the module's source is denied, or it comes upon a nested source or a provider that is. */
export async function* ifAllowed(
  workspace: Workspace,
  lists: AllowLists[],
  redactor: Redactor,
  work: () => Steps<Outcome>,
): Steps<Outcome> {
  const denied = (violations: Violation[] = []): Outcome | undefined => {
    const upToDate = denialOf(asInStatus(violations, redactor));
    return upToDate && { next: 'poll', synced: true, upToDate };
  };
  try {
    return denied(yield* inStage('connect', () => judgeSource(workspace, lists))) ?? (yield* work());
  } catch (error) {
    const outcome = denied(findCause(error, RunnerError)?.problem.violations);
    if (!outcome) throw error;
    return outcome;
  }
}

function judgeSource({ metadata, spec }: Workspace, lists: AllowLists[]): Violation[] {
  const { source, module } = spec.forProvider;
  if (source === 'Remote') return checkAddress(lists, module);
  if (source !== 'Flux' || lists.length === 0) return checkSource(lists, source);
  const { resources, name } = fluxReference(module, metadata.namespace);
  const reference = `${resources[0]?.kind}::${keyOf(name)}`;
  return checkSource(lists, reference, [source, reference]);
}

/** tofu is asked for the plan's values only if a rule looks at one of its changes. */
export async function judgePlan(
  tofu: TofuClient,
  { rules, workspace }: Requirements,
  plan: Plan,
  isDirect: boolean,
): Promise<Violation[]> {
  const unseen = !plan.savedAs
    ? 'the backend runs remotely and gives no plan'
    : isDirect && 'under applyMode: Direct tofu applies another plan than the one that was seen';
  // What nobody has seen may do anything, except that a destroy makes nothing.
  const isAtStake = ({ actions }: Rule): boolean =>
    plan.purpose !== 'destroy' || actions.some((action) => action === 'delete' || action === 'forget');
  const unchecked = unseen ? rules.filter((rule) => canHold(rule) && isAtStake(rule)) : [];
  if (unchecked.length > 0) {
    const message = `the rule cannot be checked, because ${unseen}`;
    return unchecked.map(({ policy, name }) => ({ policy, rule: name, effect: 'Deny', message }));
  }
  const looking = rules.filter((rule) => plan.changes.some((change) => mayLookAt(rule, change)));
  if (looking.length === 0 || !plan.savedAs) return [];
  return wrapError('cannot check the PlanPolicies', () =>
    tofu.checkRules({ type: 'apply', plan }, { rules: looking, workspace }),
  );
}

export async function judgeForget(
  tofu: TofuClient,
  { rules, workspace }: Requirements,
  addresses: string[],
): Promise<Violation[]> {
  const looking = rules.filter(({ actions }) => actions.includes('forget'));
  if (looking.length === 0) return [];
  return wrapError('cannot check the PlanPolicies', () =>
    tofu.checkRules({ type: 'forget', addresses }, { rules: looking, workspace }),
  );
}

function mayLookAt(rule: Rule, { address, action, importing }: PlannedChange): boolean {
  const actions = [...(ACTIONS[action] ?? [action]), ...(importing ? ['import'] : [])];
  return looksAt(rule, resourceTypeOf(address) ?? '', actions);
}

/** The strictest come first, so those that are left out could not change the verdict. */
export function asInStatus(violations: Violation[], redactor: Pick<Redactor, 'mask'>): ViolationStatus[] | undefined {
  const shown = (text: string): string => truncate(redactor.mask(text), MAX_TEXT_LENGTH);
  const listed = strictestFirst(violations)
    .slice(0, MAX_LISTED)
    .map((violation) => ({
      ...violation,
      address: violation.address && shown(violation.address),
      message: shown(violation.message),
    }));
  return listed.length > 0 ? listed : undefined;
}

export function withEffect(violations: ViolationStatus[] = [], effect: Violation['effect']): ViolationStatus[] {
  return violations.filter((violation) => violation.effect === effect);
}

export function describeViolations(violations: ViolationStatus[]): string {
  return listSome(violations.map(describeViolation), MAX_NAMED);
}

/** Undefined if none of them denies. */
export function denialOf(violations: ViolationStatus[] | undefined): Required<UpToDate> | undefined {
  const denials = withEffect(violations, 'Deny');
  if (denials.length === 0) return undefined;
  const message = `denied, whoever approves: ${describeViolations(denials)}`;
  return { reason: 'PolicyDenied', message, hold: { violations: denials } };
}
