import type { Draft } from '../record/record.ts';

declare const NAMED: unique symbol;

/**
 * A change to a record. It edits a copy, and runs again if someone else wrote first. Only this folder makes
 * transitions, so its files list everything that can happen to a record.
 */
export type Transition = ((record: Draft) => void) & { readonly [NAMED]: true };

/** Several in one write. What is not a transition is passed over. */
export type Transitions = (Transition | false | undefined)[];

export function transition(change: (record: Draft) => void): Transition {
  return change as Transition;
}
