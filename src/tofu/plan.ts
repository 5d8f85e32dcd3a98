import type { Diagnostic } from './diagnostics.ts';
import type { Message } from './stream.ts';

export interface Change {
  address: string;
  /** tofu's word for it: create, update, replace, delete, import, move, remove (from the state only) or read. */
  action: string;
  importing?: boolean;
  moving?: boolean;
}

/** Whose arguments a plan is made with: `planArgs`, `applyArgs` or `destroyArgs`. */
export type Purpose = 'plan' | 'apply' | 'destroy';

export interface Plan {
  purpose: Purpose;
  hasChanges: boolean;
  changes: Change[];
  /** Outside changes that bear on this plan. */
  drift: Change[];
  changedOutputs: string[];
  /** As a person would read them. They are not masked. */
  warnings: string[];
  /** Whether a warning comes from a `check` block, so that the plan is worth asking which ones fail. */
  mayFailChecks: boolean;
  /** The -replace options that it was made with, beyond the user's own. */
  replacements: string[];
  /** Absent where the backend runs remotely and cannot save a plan. */
  file: string | undefined;
  /** It has changes, but a backend that runs remotely has not said which, so `changes` may lack any of them. */
  isUnknown?: boolean;
}

/** A plan as the stream has told it. Unless the account is whole, its changes do not add up to tofu's own summary. */
export interface StreamedPlan {
  plan: Plan;
  account: 'whole' | 'partial' | 'absent';
}

const MAX_WARNINGS = 50;

/** Builds a plan from the lines of `tofu plan -json`. */
export class PlanReader {
  readonly #plan: Plan;
  #summary: Message['changes'];
  /** tofu has no word for forgetting a resource and making another, and calls it "noop". */
  #forgottenAndMade = 0;
  #readsForChecks = false;

  constructor(options: Pick<Plan, 'purpose' | 'file' | 'replacements'>) {
    const nothing = { changes: [], drift: [], changedOutputs: [], warnings: [] };
    this.#plan = { ...options, ...nothing, hasChanges: false, mayFailChecks: false };
  }

  note({ type, change, changes, outputs, diagnostic }: Message): void {
    const plan = this.#plan;
    if (diagnostic?.severity === 'warning') this.#noteWarning(diagnostic);
    if (type === 'change_summary') this.#summary = changes;
    if (type === 'outputs')
      plan.changedOutputs = Object.entries(outputs ?? {}).flatMap(([name, { action }]) =>
        action === 'noop' ? [] : name,
      );
    if (!change || (type !== 'planned_change' && type !== 'resource_drift')) return;
    const { resource, action = '', reason, importing, previous_resource } = change;
    // Every plan reads the data sources of check blocks and opens ephemeral resources, and neither changes anything.
    if (reason === 'read_because_check_nested') this.#readsForChecks = true;
    else if (action !== 'open') {
      const isReplaced = type === 'planned_change' && action === 'noop';
      if (isReplaced) this.#forgottenAndMade++;
      const entry = {
        address: resource.addr,
        action: isReplaced ? 'replace' : action,
        importing: Boolean(importing),
        moving: Boolean(previous_resource),
      };
      (type === 'planned_change' ? plan.changes : plan.drift).push(entry);
    }
  }

  /** `isApplicable` is what the exit code says. */
  finish(isApplicable: boolean): StreamedPlan {
    const account = this.#summary ? (this.#addsUpTo(this.#summary) ? 'whole' : 'partial') : 'absent';
    const onlyReadsForChecks = account === 'whole' && this.#readsForChecks && subjectsOf(this.#plan).length === 0;
    return { plan: { ...this.#plan, hasChanges: isApplicable && !onlyReadsForChecks }, account };
  }

  #addsUpTo({ add, change, remove, forget = 0 }: NonNullable<Message['changes']>): boolean {
    const count = (...actions: string[]): number =>
      this.#plan.changes.filter(({ action }) => actions.includes(action)).length;
    return (
      add <= count('create', 'replace') &&
      change <= count('update') &&
      remove <= count('delete', 'replace') - this.#forgottenAndMade &&
      forget <= count('remove') + this.#forgottenAndMade
    );
  }

  #noteWarning({ summary, detail, range, snippet }: Diagnostic): void {
    const plan = this.#plan;
    // tofu does not say which block a line of JSON is in.
    plan.mayFailChecks ||= Boolean(snippet?.context?.startsWith('check ') || range?.filename.endsWith('.json'));
    const place = range ? ` (${range.filename} line ${range.start.line})` : '';
    if (plan.warnings.length < MAX_WARNINGS)
      plan.warnings.push(`Warning: ${summary}${place}${detail ? `\n${detail}` : ''}`);
  }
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
