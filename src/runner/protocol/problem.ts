import { findCause } from '../../common/errors.ts';
import { Interruption } from '../../common/interruption.ts';
import type { Violation } from '../../policy/engine/rules.ts';

/** A lock of a backend. */
export interface Lock {
  id: string;
  who: string;
  operation: string;
  /** Absent if tofu did not say. */
  createdAt: number | undefined;
  /** Some backends, such as pg, cannot name the holder, and describe the attempt that they refuse instead. */
  isOwnAttempt: boolean;
}

/** Why a long call failed. */
export interface Problem {
  /** What tofu said in it is masked. */
  message: string;
  /** Set if the call was told to stop, by its signal or by the runner itself. */
  interruption?: Interruption['kind'] | undefined;
  /** Set if tofu ended by itself and reported errors. */
  tofu?: { lock: Lock | undefined; refused: 'stalePlan' | 'pushedState' | undefined } | undefined;
  /** Set if the module has a source or a provider that `allowLists` lack. They are not masked. */
  violations?: Violation[] | undefined;
}

export class RunnerError extends Error {
  readonly problem: Problem;

  constructor(problem: Problem) {
    const { message, interruption } = problem;
    super(message, { cause: interruption && new Interruption(interruption, message) });
    this.problem = problem;
  }
}

/** What tofu reported, if that is what caused the error. */
export function tofuProblemOf(error: unknown): Problem['tofu'] {
  return findCause(error, RunnerError)?.problem.tofu;
}
