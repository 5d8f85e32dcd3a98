import type { ConfigRef } from '../api/common.ts';
import type { PlanPolicy } from '../api/model.ts';
import type { PolicySpec } from '../api/policy-schema.ts';
import { matchesWildcard } from '../common/wildcard.ts';
import type { AllowLists } from './engine/allow-lists.ts';
import type { Rule, RuleSet } from './engine/rules.ts';

export type NamedPolicy = Pick<PlanPolicy, 'spec'> & { metadata: { name: string } };

/** A Workspace, as far as policies go by it. */
export interface PolicySubject {
  name: string;
  namespace: string | undefined;
  labels: Record<string, string>;
  /** A preview has two: its own, and that of the run which it stands for. */
  configs: ConfigRef[];
}

/** What all policies together ask of one Workspace. */
export interface Requirements extends RuleSet {
  allowLists: AllowLists[];
}

type Match = NonNullable<PolicySpec['match']>;

export function matches(
  { namespaces, labelSelector, configs }: Match = {},
  { namespace, labels, configs: used }: PolicySubject,
): boolean {
  const anyFits = (patterns: string[] | undefined, names: string[]): boolean =>
    patterns?.some((pattern) => names.some((name) => matchesWildcard(pattern, name))) ?? true;
  const configNames = used.flatMap(({ kind = 'ProviderConfig', name }) => [name, `${kind}/${name}`]);
  return (
    anyFits(namespaces, namespace ? [namespace] : []) && anyFits(configs, configNames) && selects(labelSelector, labels)
  );
}

function selects({ matchLabels = {}, matchExpressions = [] }: Match['labelSelector'] = {}, labels: object): boolean {
  const values = new Map<string, string>(Object.entries(labels));
  return (
    Object.entries(matchLabels).every(([key, value]) => values.get(key) === value) &&
    matchExpressions.every(({ key, operator, values: listed }) => {
      const value = values.get(key);
      const holds = value !== undefined && (!operator.endsWith('In') || Boolean(listed?.includes(value)));
      return holds === (operator === 'In' || operator === 'Exists');
    })
  );
}

/** `policies` are those that match. */
export function requirementsOf(policies: NamedPolicy[], { name, namespace = '', labels }: PolicySubject): Requirements {
  const sorted = policies.toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  return {
    workspace: { name, namespace, labels },
    rules: sorted.flatMap(rulesOf),
    allowLists: sorted.flatMap(({ metadata, spec: { allowedSources: sources, allowedProviders: providers } }) =>
      sources || providers ? { policy: metadata.name, sources, providers } : [],
    ),
  };
}

function rulesOf({ metadata, spec: { rules = [] } }: NamedPolicy): Rule[] {
  return rules.map(({ effect = 'Deny', ...rule }) => ({
    policy: metadata.name,
    resourceTypes: ['*'],
    actions: ['create', 'update'],
    message: 'the expression is not true',
    effect,
    onUnknown: effect,
    ...rule,
  }));
}
