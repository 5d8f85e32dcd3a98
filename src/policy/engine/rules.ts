import type { Json } from '../../common/json.ts';
import { matchesWildcard } from '../../common/wildcard.ts';

/** The strictest first. */
export const EFFECTS = ['Deny', 'RequireApproval', 'Warn'] as const;
export type Effect = (typeof EFFECTS)[number];

/** A rule of a PlanPolicy, with its defaults filled in. */
export interface Rule {
  policy: string;
  name: string;
  resourceTypes: string[];
  actions: string[];
  expression: string;
  message: string;
  effect: Effect;
  onUnknown: Effect | 'Allow';
}

export interface Violation {
  policy: string;
  rule: string;
  effect: Effect;
  /** Of a resource, a source or a provider. Absent if it is about the whole plan. */
  address?: string | undefined;
  message: string;
}

/** Rules, and the Workspace as their expressions see it. */
export interface RuleSet {
  rules: Rule[];
  workspace: { name: string; namespace: string; labels: Record<string, string> };
}

/** An entry of `resource_changes` in tofu's JSON plan. */
export interface ResourceChange {
  address: string;
  type: string;
  change: {
    actions: string[];
    importing?: Json;
    before?: Json;
    after?: Json;
    after_unknown?: Json;
    before_sensitive?: Json;
    after_sensitive?: Json;
  };
}

/** tofu's actions, with `import` in place of its separate field. Empty for a change that no rule ever sees. */
export function actionsOf({ actions, importing }: ResourceChange['change']): string[] {
  return [...(importing ? ['import'] : []), ...actions.filter((action) => action !== 'no-op' && action !== 'read')];
}

export function looksAt(rule: Rule, resourceType: string, actions: string[]): boolean {
  const isReplacement = actions.includes('create') && actions.length > 1;
  return (
    rule.actions.some((action) => actions.includes(action) || (action === 'update' && isReplacement)) &&
    rule.resourceTypes.some((pattern) => matchesWildcard(pattern, resourceType))
  );
}

export function canHold({ effect, onUnknown }: Rule): boolean {
  return [effect, onUnknown].some((each) => each === 'Deny' || each === 'RequireApproval');
}

export function strictestFirst(violations: Violation[]): Violation[] {
  return violations.toSorted((a, b) => EFFECTS.indexOf(a.effect) - EFFECTS.indexOf(b.effect));
}

export function describeViolation({ policy, rule, address, message }: Omit<Violation, 'effect'>): string {
  return `${address ? `${address}: ` : ''}${message} (rule ${rule} of PlanPolicy ${policy})`;
}
