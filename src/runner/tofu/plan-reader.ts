import { emptyPlan, type Plan, subjectsOf } from '../protocol/plan.ts';
import type { Diagnostic } from './diagnostics.ts';
import type { Message } from './stream.ts';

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

  constructor(options: Parameters<typeof emptyPlan>[0]) {
    this.#plan = emptyPlan(options);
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
