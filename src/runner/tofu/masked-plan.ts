import { isJsonObject, type Json, stringifyExact } from '../../common/json.ts';
import { markedLeaves, maskMarked } from '../../common/masking/marks.ts';
import { MAX_PLAN_JSON_LENGTH, type MarkedPlan } from '../protocol/plan.ts';
import { type PlanJsonReader, readPlanJson } from './show.ts';

// tofu's JSON plan has every secret in the clear, with marks beside most of them.

type Members = Record<string, Json>;

/** Much of what tofu prints is left out, so it may be larger than what is kept. */
const MAX_OUTPUT_BYTES = 4 * MAX_PLAN_JSON_LENGTH;
/** A mark often covers a whole map, whose short values are ordinary words that would be masked everywhere. */
const MIN_COPY_LENGTH = 8;
/** The rest is the prior state, and the configuration, whose constants have no marks. */
const AS_THEY_ARE = ['format_version', 'terraform_version', 'relevant_attributes', 'checks', 'timestamp', 'errored'];
const MARKED = ['variables', 'planned_values', 'resource_changes', 'resource_drift', 'output_changes'];

export const readMaskedPlan: PlanJsonReader<MarkedPlan | undefined> = async (output) => {
  if (output.size > MAX_OUTPUT_BYTES) return undefined;
  const wanted = Object.fromEntries([...AS_THEY_ARE, ...MARKED].map((key) => [key, true as const]));
  const configuration = { root_module: { variables: true as const } };
  const plan = await readPlanJson<Members>(output, { ...wanted, configuration });
  const json = stringifyExact(maskPlan(plan));
  return json.length > MAX_PLAN_JSON_LENGTH ? undefined : { json, secrets: secretsIn(plan) };
};

export function secretsIn(plan: Members): string[] {
  const variables = Object.keys(at(plan, 'variables')).flatMap((name) =>
    markedLeaves(at(plan, 'variables', name).value, isSensitive(plan, name)),
  );
  const entries = [plan.resource_changes, plan.resource_drift].flatMap((list) => (Array.isArray(list) ? list : []));
  const changes = [
    ...entries.map((entry) => at(entry, 'change')),
    ...Object.values(at(plan, 'output_changes')).map((change) => at(change)),
  ];
  const marked = changes.flatMap((change) => [
    ...markedLeaves(change.before, change.before_sensitive),
    ...markedLeaves(change.after, change.after_sensitive),
  ]);
  return [...new Set([...variables, ...marked.filter(({ length }) => length >= MIN_COPY_LENGTH)])];
}

function isSensitive(plan: Members, variable: string): boolean {
  return at(plan, 'configuration', 'root_module', 'variables', variable).sensitive === true;
}

export function maskPlan(plan: Members): Members {
  const { variables, planned_values: values, resource_changes, resource_drift, output_changes } = plan;
  const ofResource = (entry: Members): Members => ({ ...entry, change: maskChange(at(entry, 'change')) });
  const masked = {
    variables: mapped(variables, (variable, name) => masking(variable, 'value', isSensitive(plan, name))),
    planned_values: values && {
      outputs: mapped(at(values, 'outputs'), (output) => masking(output, 'value', output.sensitive)) ?? {},
      root_module: maskModule(at(values, 'root_module')),
    },
    resource_changes: mapped(resource_changes, ofResource),
    resource_drift: mapped(resource_drift, ofResource),
    output_changes: mapped(output_changes, maskChange),
  };
  return defined({ ...Object.fromEntries(AS_THEY_ARE.map((key) => [key, plan[key]])), ...masked });
}

/** A value can be marked on one side only, as when a variable has just been declared sensitive, or has ceased to be. */
function maskChange(change: Members): Members {
  let masked = change;
  for (const side of ['before', 'after'])
    for (const marks of [change.before_sensitive, change.after_sensitive]) masked = masking(masked, side, marks);
  return masked;
}

function maskModule(module: Members): Members {
  return defined({
    ...module,
    resources: mapped(module.resources, (resource) => masking(resource, 'values', resource.sensitive_values)),
    child_modules: mapped(module.child_modules, maskModule),
  });
}

function masking(holder: Members, key: string, marks: Json | undefined): Members {
  const value = holder[key];
  return value === undefined ? holder : { ...holder, [key]: maskMarked(value, marks) };
}

/** Maps the objects in a list or in an object. */
function mapped(items: Json | undefined, map: (item: Members, key: string) => Members): Json | undefined {
  if (Array.isArray(items)) return items.map((item) => map(at(item), ''));
  if (!isJsonObject(items)) return undefined;
  return Object.fromEntries(Object.entries(items).map(([key, item]) => [key, map(at(item), key)]));
}

function at(value: Json | undefined, ...path: string[]): Members {
  const [key, ...rest] = path;
  const members = isJsonObject(value) ? value : {};
  return key === undefined ? members : at(members[key], ...rest);
}

function defined(members: Record<string, Json | undefined>): Members {
  return Object.fromEntries(Object.entries(members).filter((entry): entry is [string, Json] => entry[1] !== undefined));
}
