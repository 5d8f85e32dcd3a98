import { findCause, messageOf } from '../../common/errors.ts';
import { Interruption } from '../../common/interruption.ts';
import type { Redactor } from '../../common/masking/redactor.ts';
import type { Goal } from '../../state/record/record.ts';
import { noteApplied } from '../../state/transitions/applied.ts';
import { useToken } from '../../state/transitions/requests.ts';
import { noteFailure } from '../../state/transitions/runs.ts';
import type { Transition } from '../../state/transitions/transition.ts';
import { publishable } from '../model/findings.ts';

// What the record notes when a run ends. A goal is plain data, so a controller that did not begin the run can end it.

export const VERBS = { create: 'apply', update: 'apply', delete: 'destroy', forget: 'forget' } as const;

export function describeFailure(operation: Goal['operation'], error: unknown): string {
  return `cannot ${VERBS[operation]} tofu configuration: ${messageOf(error)}`;
}

/** A forget spends its token only now, or after a failure the next plan would delete what it was meant to spare. */
export function onSuccess(goal: Goal): Transition {
  return goal.operation === 'forget' ? useToken(goal) : noteApplied(goal);
}

export function onFailure(goal: Goal, run: string, error: unknown, redactor: Redactor): Transition | undefined {
  if (goal.operation === 'forget') return undefined;
  const { operation, attemptHash } = goal;
  const message = publishable(redactor, describeFailure(operation, error));
  // A run that a person or the pod's own trouble has stopped says nothing about the module.
  const isAttempt = ['timeout', 'memory'].includes(findCause(error, Interruption)?.kind ?? 'timeout');
  return noteFailure({ run, operation, message }, isAttempt ? attemptHash : undefined);
}
