import type { PolicySpec } from '../api/policy-schema.ts';
import { problemWith } from './engine/expression.ts';

/** What is wrong with the expressions of a policy. */
export function problemsOf({ rules = [] }: PolicySpec): string[] {
  return rules.flatMap(({ name, expression }) => {
    const problem = problemWith(expression);
    return problem ? `rule ${name}: ${problem}` : [];
  });
}
