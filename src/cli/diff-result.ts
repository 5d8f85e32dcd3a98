import type { VariableSource, ViolationStatus } from '../api/steering-schema.ts';
import type { AtProvider } from '../api/workspace-schema.ts';
import { keyOf, type ObjectName } from '../kube/objects.ts';
import { linesOf } from './layout.ts';
import { checkLines, planLines, type ShownPlan, violationLines } from './plan.ts';
import { type Line, styled } from './terminal.ts';

/** What `diff` has found for one manifest. `-o json` prints it as it is. */
export interface DiffResult extends ObjectName {
  /** `Waiting`: it reads the outputs of a Workspace that is itself new. */
  result: 'NoChanges' | 'Changes' | 'Waiting' | 'Denied' | 'Error';
  error?: string;
  /** It has no state yet. */
  isNew?: boolean | undefined;
  needsApproval?: boolean;
  revision?: string | undefined;
  plan?: ShownPlan | undefined;
  violations: ViolationStatus[];
  failedChecks: NonNullable<AtProvider['failedChecks']>;
  notes: string[];
  planJson?: unknown;
}

/** Each manifest is planned by itself, so it has seen the outputs that the others have now. */
export function withUpstream(own: DiffResult, varsFrom: VariableSource[] = [], all: DiffResult[] = []): DiffResult {
  const keys = varsFrom.flatMap(({ workspaceRef: other }) =>
    other ? keyOf({ namespace: (other.namespace ?? own.namespace) || undefined, name: other.name }) : [],
  );
  const changing = all.filter((other) => keys.includes(keyOf(other)) && other.result !== 'NoChanges');
  const isWaiting = own.result === 'Error' && changing.some(({ isNew }) => isNew);
  const notes = changing.map(
    (other) => `It reads the outputs of ${keyOf(other)}, which may change. What follows from that is not shown.`,
  );
  return { ...own, ...(isWaiting && { result: 'Waiting' }), notes: [...own.notes, ...notes] };
}

export function verdictOf({ result, isNew, needsApproval, plan }: DiffResult): string {
  const verdicts = {
    NoChanges: 'no changes',
    Changes: `${isNew ? 'new' : plan?.resources.every(({ action }) => action === 'output') ? 'outputs change' : 'changes'}${needsApproval ? ', and needs approval' : ''}`,
    Waiting: 'cannot be planned yet',
    Denied: 'denied by a policy',
    Error: 'cannot be planned',
  };
  return verdicts[result];
}

export function diffLines(result: DiffResult): Line[] {
  const { error = '', plan, violations, failedChecks, notes } = result;
  return [
    styled('bold', `Workspace ${keyOf(result)}: ${verdictOf(result)}`),
    ...linesOf(error).map((line) => styled('red', `  ${line}`)),
    ...(plan ? planLines(plan) : violationLines(violations)),
    ...checkLines(failedChecks),
    ...notes.map((note) => styled('yellow', `Note: ${note}`)),
  ];
}
