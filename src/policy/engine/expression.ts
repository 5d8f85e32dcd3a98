import { type ASTNode, Environment } from '@marcbachmann/cel-js';
import { isLosslessNumber } from 'lossless-json';
import { messageOf } from '../../common/errors.ts';
import { isJsonObject, type Json } from '../../common/json.ts';
import { marksAt } from '../../common/masking/marks.ts';
import { actionsOf, type ResourceChange, type RuleSet } from './rules.ts';

// The CEL of a rule, with the options that Kubernetes gives it.

/** `unknown`: it depends on a value that is known only after apply. */
export type Result = boolean | 'unknown' | { error: string };

/** Thrown when such a value is read. CEL's `&&` and `||` then decide without it if they can, as they do with an error. */
class UnknownValue extends Error {}

function environment(): Environment {
  return new Environment({ enableOptionalTypes: true, homogeneousAggregateLiterals: false })
    .registerVariable('address', 'string')
    .registerVariable('resourceType', 'string')
    .registerVariable('actions', 'list<string>')
    .registerVariable('before', 'dyn')
    .registerVariable('after', 'dyn')
    .registerVariable({
      name: 'workspace',
      schema: { name: 'string', namespace: 'string', labels: 'map<string, string>' },
    });
}

/** What can be seen to be wrong without a plan. */
export function problemWith(expression: string): string | undefined {
  try {
    const parsed = environment().parse(expression);
    const { type, error } = parsed.check();
    if (error) throw error;
    for (const pattern of patternsIn(parsed.ast)) new RegExp(pattern);
    return type === 'bool' || type === 'dyn' ? undefined : `it gives ${type}, and must give true or false`;
  } catch (error) {
    const { range } = error as { range?: { start: number } };
    return `${summaryOf(error)}${range ? ` (at character ${range.start + 1})` : ''}`;
  }
}

/** The literal arguments of `matches`. */
function patternsIn(node: unknown): string[] {
  if (Array.isArray(node)) return node.flatMap(patternsIn);
  if (typeof node !== 'object' || node === null) return [];
  const each = node as ASTNode;
  const [pattern] = each.op === 'rcall' && each.args[0] === 'matches' ? each.args[2] : [];
  return [...(pattern?.op === 'value' ? [String(pattern.args)] : []), ...patternsIn(each.args)];
}

export function compile(expression: string): (change: ResourceChange, workspace: RuleSet['workspace']) => Result {
  const problem = problemWith(expression);
  if (problem) return () => ({ error: problem });
  const parsed = environment().parse(expression);
  return ({ address, type: resourceType, change }, workspace) => {
    const { before = null, after = null, after_unknown: unknown } = change;
    const values = celValueOf({ before, after }, { after: unknown ?? false }) as object;
    try {
      const result: unknown = parsed(
        Object.assign(values, { address, resourceType, actions: actionsOf(change), workspace }),
      );
      return typeof result === 'boolean' ? result : { error: 'it gives something other than true or false' };
    } catch (error) {
      return error instanceof UnknownValue ? 'unknown' : { error: summaryOf(error) };
    }
  };
}

/** As in Kubernetes, a whole number is an int and any other a double. */
function celValueOf(value: Json, unknown: Json | undefined): unknown {
  if (typeof value === 'number') return Number.isSafeInteger(value) ? BigInt(value) : value;
  if (isLosslessNumber(value)) return /^-?\d+$/.test(value.value) ? BigInt(value.value) : Number(value.value);
  if (!Array.isArray(value) && !isJsonObject(value)) return value;
  const result: object = Array.isArray(value) ? [] : Object.create(null);
  for (const [key, item] of Object.entries(value)) Reflect.set(result, key, celValueOf(item, marksAt(unknown, key)));
  for (const [key, mark] of Object.entries(unknown ?? {}))
    if (mark === true) Object.defineProperty(result, key, { enumerable: true, get: refuseUnknown });
  return result;
}

function refuseUnknown(): never {
  throw new UnknownValue();
}

/** The library's message goes on with a drawing of the expression. */
function summaryOf(error: unknown): string {
  return messageOf(error).split('\n', 1).join();
}
