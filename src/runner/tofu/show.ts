import { isJsonObject } from '../../common/json.ts';
import { readJson, type Shape } from '../../common/json-stream.ts';
import type { ResourceChange } from '../../policy/engine/rules.ts';
import type { Output } from './output.ts';
import { isNoOp, type PlanJson } from './plan-json.ts';

// What `tofu show` prints can be several times as large as the state, so only what is needed is read.

export type PlanJsonReader<T = PlanJson> = (output: Output) => Promise<T>;

const MAX_WHOLE_BYTES = 400_000;
const HEAD_BYTES = 150_000;
/** The end has the totals and the outputs. */
const TAIL_BYTES = 20_000;

const IDENTITY = { address: true, previous_address: true, deposed: true } as const;
const OUTLINE: Shape = { ...IDENTITY, type: true, change: { actions: true, importing: true } };
const VALUES: Shape = {
  ...IDENTITY,
  change: { actions: true, importing: true, before: true, after: true, after_unknown: true },
};

/** A long plan is cut between lines, since half a secret could not be masked. */
export async function endsOfPlan(output: Output): Promise<string> {
  if (output.size <= MAX_WHOLE_BYTES) return `${(await output.tail(MAX_WHOLE_BYTES)).trimEnd()}\n`;
  const [start, end] = [String(await output.bytes(0, HEAD_BYTES)), await output.tail(TAIL_BYTES)];
  const [head, tail] = [start.slice(0, start.lastIndexOf('\n') + 1), end.replace(/^[^\n]*/, '')];
  return `${head}\n[${output.size - Buffer.byteLength(head + tail)} bytes of this plan are left out]\n${tail}`;
}

export const readChecks: PlanJsonReader = (output) => readPlanJson(output, { checks: true });

/** What happens to each resource and output, without values. */
export const readOutline: PlanJsonReader = (output) =>
  readPlanJson(output, {
    resource_changes: { '*': OUTLINE },
    resource_drift: { '*': OUTLINE },
    output_changes: { '*': { actions: true } },
  });

/** With the values of all that changes. Those of the other resources are most of a large plan. */
export const readChanges: PlanJsonReader = async (output) => {
  const { resource_changes = [] } = await readOutline(output);
  const shapes = resource_changes.map((entry, index) => [index, isNoOp(entry) ? OUTLINE : VALUES]);
  return readPlanJson(output, {
    variables: true,
    output_changes: true,
    resource_drift: { '*': VALUES },
    resource_changes: Object.fromEntries(shapes),
  });
};

/** The whole entries of the resources whose outline is wanted. */
export function readChangesWhere(isWanted: (outline: ResourceChange) => boolean): PlanJsonReader<ResourceChange[]> {
  type Changes = { resource_changes?: ResourceChange[] };
  return async (output) => {
    const { resource_changes: outlines = [] } = await readPlanJson<Changes>(output, {
      resource_changes: { '*': OUTLINE },
    });
    const shapes = outlines.map((entry, index) => [index, isWanted(entry) || OUTLINE]);
    const { resource_changes = [] } = await readPlanJson<Changes>(output, {
      resource_changes: Object.fromEntries(shapes),
    });
    return resource_changes.filter(isWanted);
  };
}

export async function readPlanJson<T = PlanJson>(output: Output, shape: Shape): Promise<T> {
  const content = await output.json();
  const plan = content && (await readJson(content, shape));
  if (!isJsonObject(plan)) throw new Error('tofu show printed something that is not JSON');
  return plan as T;
}
