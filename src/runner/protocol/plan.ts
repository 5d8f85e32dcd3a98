import type { State } from './state.ts';

export const MAX_PLAN_JSON_LENGTH = 4_000_000;

export interface PlannedChange {
  address: string;
  /** tofu's word for it: create, update, replace, delete, import, move, remove (from the state only) or read. */
  action: string;
  importing?: boolean;
  moving?: boolean;
}

/** Whose arguments a plan is made with: `planArgs`, `applyArgs` or `destroyArgs`. */
export type Purpose = 'plan' | 'apply' | 'destroy';

/** What an `import` block says. */
export interface Import {
  address: string;
  id: string;
}

export interface Plan {
  purpose: Purpose;
  hasChanges: boolean;
  changes: PlannedChange[];
  /** Outside changes that bear on this plan. */
  drift: PlannedChange[];
  changedOutputs: string[];
  /** As a person would read them. They are not masked. */
  warnings: string[];
  /** Whether a warning comes from a `check` block, so that the plan is worth asking which ones fail. */
  mayFailChecks: boolean;
  /** The -replace options that it was made with, beyond the user's own. */
  replacements: string[];
  /** It was made for this import alone. */
  importing?: Import | undefined;
  /** The name under which the session has the plan. Absent where the backend runs remotely and cannot save one. */
  savedAs: string | undefined;
  /** A hash of each change with its values, and of each variable. Only a saved plan that can be applied has them. */
  digests?: string[];
  /** It has changes, but a backend that runs remotely has not said which, so `changes` may lack any of them. */
  isUnknown?: boolean;
  /** It was made through the relay, so the commands that take it may go that way too. */
  isRelayed?: boolean;
}

export interface PlanRequest {
  /** Addresses to replace, beyond those of the user's own arguments. */
  replace?: string[] | undefined;
  /** Plans this import, and of the rest only what the resource depends on. */
  importing?: Import | undefined;
  /**
   * `trust` plans through the relay, and with plain tofu only if that fails or takes longer than `timeoutMs`. `audit`
   * plans with plain tofu, and tests the relay against any changes that it finds.
   */
  relay?: { mode: 'trust' | 'audit'; timeoutMs?: number | undefined } | undefined;
}

/** `failed`: only plain tofu made a plan. `missed`: changes that only plain tofu found. Undefined if nothing was learned. */
export type RelayResult = 'worked' | 'failed' | { missed: string[] } | undefined;

export interface PlanResult {
  /** Made with `planArgs`. */
  check: Plan;
  /** Made with `applyArgs`, if the check has changes and those arguments ask for another plan. */
  forApply: Plan | undefined;
  /** The state that the check started from. */
  state: State;
  /** The `check` blocks that fail. They are not masked. */
  failedChecks: { address: string; message: string }[];
  relayed: RelayResult;
}

export interface DestroyPlan {
  plan: Plan;
  /** Whether `destroyArgs` may leave resources out. */
  isTargeted: boolean;
  relayed: RelayResult;
}

/** tofu's JSON plan, with only what tofu marks as sensitive masked. */
export interface MarkedPlan {
  json: string;
  /** The sensitive values, which lose their mark where a provider copies them. */
  secrets: string[];
}

/** Under which a plan that people have been shown is kept. */
export interface PlanKey {
  id: string;
  /** Hash of all that went into the plan and that the runner cannot see. */
  inputs: string;
}

export function emptyPlan(options: Pick<Plan, 'purpose' | 'savedAs' | 'replacements' | 'importing'>): Plan {
  return {
    ...options,
    hasChanges: false,
    changes: [],
    drift: [],
    changedOutputs: [],
    warnings: [],
    mayFailChecks: false,
  };
}

/** Whether applying the plan would touch nothing but the outputs in the state. */
export function changesOnlyOutputs({ changes, changedOutputs }: Plan): boolean {
  return changes.length === 0 && changedOutputs.length > 0;
}

/** What a plan touches, in a fixed order. */
export function subjectsOf(plan: Plan): string[] {
  return [
    ...plan.changes.map(({ address }) => address).sort(),
    ...plan.changedOutputs.map((name) => `output.${name}`).sort(),
  ];
}

/** What `full` changes and `plan` does not, or not in the same way. Undefined if there is nothing. */
export function missedBy(plan: Plan, full: Plan): string[] | undefined {
  const found = new Set(plan.changes.map(({ action, address }) => `${action} ${address}`));
  const missed = subjectsOf({
    ...full,
    changes: full.changes.filter(({ action, address }) => !found.has(`${action} ${address}`)),
    changedOutputs: full.changedOutputs.filter((name) => !plan.changedOutputs.includes(name)),
  });
  return missed.length > 0 || (full.hasChanges && !plan.hasChanges) ? missed : undefined;
}

/** The resources that a plan deletes or replaces. */
export function deletedBy({ changes }: Plan): string[] {
  return changes
    .filter(({ action }) => action === 'delete' || action === 'replace')
    .map(({ address }) => address)
    .sort();
}

export function createdBy({ changes }: Plan): string[] {
  return changes.filter(({ action }) => action === 'create' || action === 'replace').map(({ address }) => address);
}

/** A line for each change, for when tofu cannot be asked to show the plan. */
export function outlineOf({ changes, changedOutputs }: Plan): string {
  const lines = [
    ...changes.map(({ action, address }) => `${action} ${address}`),
    ...changedOutputs.map((name) => `output ${name}`),
  ];
  return lines.map((line) => `${line}\n`).join('');
}
