import { runInNewContext } from 'node:vm';
import { markedLeaves } from '../../common/masking/marks.ts';
import { Redactor } from '../../common/masking/redactor.ts';
import { truncate } from '../../common/text.ts';
import { compile, type Result } from './expression.ts';
import { actionsOf, looksAt, type ResourceChange, type Rule, type RuleSet, type Violation } from './rules.ts';

export interface Evaluation extends RuleSet {
  changes: ResourceChange[];
}

/** For all changes of a plan together. */
const RULE_TIMEOUT_MS = 5000;
/** For each rule and effect, so that a flood of warnings cannot hide a denial. */
const MAX_VIOLATIONS = 50;
const MAX_ERROR_LENGTH = 200;

/** It blocks the thread, so `evaluator.ts` runs it in a process of its own. */
export function evaluate({ rules, workspace, changes }: Evaluation, timeoutMs = RULE_TIMEOUT_MS): Violation[] {
  return rules.flatMap((rule) => {
    const run = compile(rule.expression);
    const seen = changes.filter(({ type, change }) => looksAt(rule, type, actionsOf(change)));
    const results: Result[] = [];
    const runAll = (): void => {
      for (const change of seen) results.push(run(change, workspace));
    };
    try {
      runInNewContext('runAll()', { runAll }, { timeout: timeoutMs });
    } catch (error) {
      if ((error as { code?: string }).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
      results.push({ error: `it takes more than the limit of ${timeoutMs / 1000}s on this plan` });
    }
    const counts = new Map<string, number>();
    return seen.slice(0, results.length).flatMap((change, index) => {
      const result = results[index] ?? false;
      const effect = result === 'unknown' ? rule.onUnknown : rule.effect;
      if (result === true || effect === 'Allow') return [];
      counts.set(effect, (counts.get(effect) ?? 0) + 1);
      if ((counts.get(effect) ?? 0) > MAX_VIOLATIONS) return [];
      const message = messageFor(rule, change, result);
      return { policy: rule.policy, rule: rule.name, effect, address: change.address, message };
    });
  });
}

function messageFor({ message }: Rule, { change }: ResourceChange, result: Exclude<Result, true>): string {
  if (result === false) return message;
  if (result === 'unknown') return `${message}; that depends on a value which is known only after apply`;
  // An error can quote a value.
  const { before, before_sensitive, after, after_sensitive } = change;
  const redactor = new Redactor({
    values: [...markedLeaves(before, before_sensitive), ...markedLeaves(after, after_sensitive)],
  });
  // Half a secret could not be masked later, so a long error is cut between words.
  const error = truncate(redactor.mask(result.error), MAX_ERROR_LENGTH).replace(/\S*…$/, '…');
  return `the expression fails: ${error}`;
}
