import { sha256 } from '../../common/digest.ts';
import { canonicalJson, isJsonObject, type Json } from '../../common/json.ts';
import type { Plan, PlannedChange } from '../protocol/plan.ts';

interface ValueChange {
  actions: string[];
  before?: Json;
  after?: Json;
  after_unknown?: Json;
  importing?: Json;
}

interface ResourceChange {
  address: string;
  previous_address?: string;
  deposed?: string;
  change: ValueChange;
}

/** What `tofu show -json` says of a plan, sensitive values included. */
export interface PlanJson {
  variables?: Json;
  resource_changes?: ResourceChange[];
  resource_drift?: ResourceChange[];
  output_changes?: Record<string, ValueChange>;
  checks?: {
    address: { kind: string };
    instances?: { address: { to_display: string }; status: string; problems?: { message: string }[] }[];
  }[];
}

const changesNothing = ({ actions }: ValueChange): boolean => actions.join() === 'no-op';

/** Whether it is neither changed, imported nor moved. */
export function isNoOp({ change, previous_address }: ResourceChange): boolean {
  return changesNothing(change) && !change.importing && !previous_address;
}

/** Like `changesInPlan`, for a plan that only tofu can read. */
export function changesInJson(plan: PlanJson): string[] {
  const digests = realChanges(plan).map(
    ({ address, previous_address, deposed, change: { actions, before, after, after_unknown, importing } }) =>
      sha256(canonicalJson({ address, previous_address, deposed, actions, before, after, after_unknown, importing })),
  );
  return [sha256(canonicalJson(plan.variables ?? null)), ...digests];
}

/** The changes in the words of tofu's stream. */
export function changesInOutline(plan: PlanJson): Pick<Plan, 'changes' | 'drift' | 'changedOutputs'> {
  const { resource_changes = [], resource_drift = [], output_changes = {} } = plan;
  const changesOf = (entries: ResourceChange[]): PlannedChange[] =>
    entries
      .filter((entry) => !isNoOp(entry))
      .map(({ address, previous_address, change }) => {
        const [importing, moving] = [Boolean(change.importing), Boolean(previous_address)];
        const [action = '', another] = change.actions;
        const words: Record<string, string> = { forget: 'remove', 'no-op': moving ? 'move' : 'import' };
        return { address, action: another ? 'replace' : (words[action] ?? action), importing, moving };
      });
  return {
    changes: changesOf(resource_changes),
    drift: changesOf(resource_drift),
    changedOutputs: Object.entries(output_changes).flatMap(([name, change]) => (changesNothing(change) ? [] : name)),
  };
}

/** Whether both plans take the same actions on the same things as they are now, whatever values they lead to. */
export function haveSameActions(one: PlanJson, other: PlanJson): boolean {
  const outline = (plan: PlanJson): string =>
    realChanges(plan)
      .map(({ address, previous_address, deposed, change: { actions, before, importing } }) =>
        sha256(canonicalJson({ address, previous_address, deposed, actions, before, importing })),
      )
      .sort()
      .join();
  return outline(one) === outline(other);
}

function realChanges({ resource_changes = [], output_changes = {} }: PlanJson): ResourceChange[] {
  const outputs = Object.entries(output_changes).map(
    ([name, change]): ResourceChange => ({ address: `output.${name}`, change }),
  );
  return [...resource_changes, ...outputs].filter((entry) => !isNoOp(entry));
}

/** The `check` blocks that fail. The messages are not masked. */
export function failedChecksIn({ checks = [] }: PlanJson): { address: string; message: string }[] {
  return checks
    .flatMap(({ address, instances = [] }) => (address.kind === 'check' ? instances : []))
    .filter(({ status }) => status === 'fail' || status === 'error')
    .map(({ address, problems = [] }) => ({
      address: address.to_display,
      message:
        problems
          .map(({ message }) => message)
          .sort()
          .join(' ') || 'its condition cannot be evaluated',
    }));
}

/** The resources on which the plan undoes something that was done from outside. */
export function revertedIn({ resource_changes = [], resource_drift = [] }: PlanJson): string[] {
  const planned = new Map(
    resource_changes.filter(({ change }) => !changesNothing(change)).map(({ address, change }) => [address, change]),
  );
  return resource_drift
    .filter(({ address, change: drift }) => {
      const change = planned.get(address);
      if (!change) return false;
      if (drift.actions.includes('delete')) return change.actions.includes('create');
      // A replacement undoes every outside change.
      if (change.actions.includes('delete')) return differ(drift.before, drift.after);
      return undoes(drift.before, drift.after, change.after, change.after_unknown);
    })
    .map(({ address }) => address)
    .sort();
}

type Value = Json | undefined;

/** Whether some part of a value was changed from `was` to `is`, and is planned to change again. */
function undoes(was: Value, is: Value, willBe: Value, unknown: Value): boolean {
  // What the provider computes anew is no decision of the module's.
  if (unknown === true || !differ(was, is)) return false;
  const values = [was, is, willBe];
  // The position of an element means nothing once others have come or gone, or in a set of several.
  const isOneBlock = values.every((value) => Array.isArray(value) && value.length === 1);
  if (!isOneBlock && !values.every((value) => isJsonObject(value ?? {}))) return differ(is, willBe);
  return keysOf(was, is).some((key) => undoes(at(was, key), at(is, key), at(willBe, key), at(unknown, key)));
}

/** A provider often turns null into the empty value of its type at the first refresh, which is no outside change. */
function differ(a: Value, b: Value): boolean {
  if ((a ?? null) === null || (b ?? null) === null) return !isEmpty(a) || !isEmpty(b);
  const areLists = Array.isArray(a) && Array.isArray(b) && a.length === b.length;
  if (!areLists && !(isJsonObject(a) && isJsonObject(b))) return canonicalJson(a) !== canonicalJson(b);
  return keysOf(a, b).some((key) => differ(at(a, key), at(b, key)));
}

function isEmpty(value: Value): boolean {
  return !value || ((Array.isArray(value) || isJsonObject(value)) && Object.keys(value).length === 0);
}

function keysOf(...values: Value[]): string[] {
  return [...new Set(values.flatMap((value) => Object.keys(value ?? {})))];
}

function at(value: Value, key: string): Value {
  if (Array.isArray(value)) return value[Number(key)];
  return isJsonObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}
