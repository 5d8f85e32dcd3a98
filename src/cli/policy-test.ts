import { execa } from 'execa';
import { PLAN_POLICY } from '../api/kinds.ts';
import { type PolicySpec, policySpec } from '../api/policy-schema.ts';
import { isJsonObject } from '../common/json.ts';
import { readJson } from '../common/json-stream.ts';
import { asPlainUtf8 } from '../common/text.ts';
import { problemsWith } from '../common/validation.ts';
import { checkAddress, checkProvider } from '../policy/engine/allow-lists.ts';
import { evaluateApart } from '../policy/engine/evaluator.ts';
import { actionsOf, looksAt, type ResourceChange, strictestFirst } from '../policy/engine/rules.ts';
import { type NamedPolicy, requirementsOf } from '../policy/match.ts';
import { problemsOf } from '../policy/validation.ts';
import { Reported } from './exit.ts';
import type { Format } from './list.ts';
import { type Manifest, nameOfInput, readInput, readManifests } from './manifests.ts';
import { violationLines } from './plan.ts';
import type { Terminal } from './terminal.ts';

export interface PolicyTestOptions extends Format {
  filename: string[];
  /** What expressions see as `workspace`. */
  name: string;
  namespace?: string | undefined;
  label?: Record<string, string>;
}

interface ModuleCalls {
  module_calls?: Record<string, { source?: string; module?: ModuleCalls }>;
}

interface PlanFile {
  resource_changes?: (ResourceChange & { provider_name?: string })[];
  configuration?: { provider_config?: Record<string, { full_name?: string }>; root_module?: ModuleCalls };
}

/** Judges a plan as the provider would if the policies matched its Workspace. It needs no cluster. */
export async function testPolicies(terminal: Terminal, path: string, options: PolicyTestOptions): Promise<void> {
  const { filename, name, namespace = 'default', label: labels = {} } = options;
  const policies = (await readManifests(filename)).filter(({ kind }) => kind === PLAN_POLICY.kind).map(policyIn);
  if (policies.length === 0) throw new Error(`${filename.map(nameOfInput).join(' and ')} has no PlanPolicy`);
  const { rules, workspace, allowLists } = requirementsOf(policies, { name, namespace, labels, configs: [] });
  const { resource_changes: changes = [], configuration: { provider_config = {}, root_module } = {} } =
    await readPlan(path);

  const providers = [
    ...Object.values(provider_config).map((each) => each.full_name),
    ...changes.map((each) => each.provider_name),
  ];
  const violations = strictestFirst([
    ...[...new Set(sourcesIn(root_module))].flatMap((source) => checkAddress(allowLists, source)),
    ...[...new Set(providers)].flatMap((address) => (address ? checkProvider(allowLists, address) : [])),
    ...(await evaluateApart({ rules, workspace, changes })),
  ]);
  if (options.output) terminal.printJson({ violations });
  else
    terminal.print(
      violations.length > 0 ? violationLines(violations) : ['The policies have nothing against this plan.'],
    );
  if (!root_module && allowLists.some(({ sources }) => sources))
    terminal.note('allowedSources is not checked, since this plan has no configuration.');
  // A mistyped resource type would otherwise look like a rule that passes.
  for (const rule of rules)
    if (!changes.some(({ type, change }) => looksAt(rule, type, actionsOf(change))))
      terminal.note(`Rule ${rule.name} of PlanPolicy ${rule.policy} looks at no change in this plan.`);
  if (violations.some(({ effect }) => effect === 'Deny')) throw new Reported();
}

function policyIn({ metadata, spec: given = {}, source }: Manifest): NamedPolicy {
  const spec = given as PolicySpec;
  const malformed = problemsWith(policySpec, given, 'spec');
  const problems = malformed.length > 0 ? malformed : problemsOf(spec);
  if (problems.length > 0) throw new Error(`PlanPolicy ${metadata.name} in ${source}: ${problems.join('; ')}`);
  return { metadata, spec };
}

async function readPlan(path: string): Promise<PlanFile> {
  const content = await readInput(path);
  const isSavedPlan = path !== '-' && content.subarray(0, 2).toString() === 'PK';
  const shape = { format_version: true, planned_values: {}, resource_changes: true, configuration: true } as const;
  const plan = await readJson(isSavedPlan ? await asJson(path) : asPlainUtf8(content), shape);
  if (!isJsonObject(plan) || !plan.format_version || !(plan.planned_values || plan.resource_changes))
    throw new Error(
      `${nameOfInput(path)} is no plan. Make one with: tofu plan -out=plan && tofu show -json plan > plan.json`,
    );
  return plan as PlanFile;
}

async function asJson(path: string): Promise<Buffer> {
  const shown = await execa('tofu', ['show', '-json', '-no-color', '--', path], { maxBuffer: Infinity, reject: false });
  if (!shown.failed) return Buffer.from(shown.stdout);
  throw new Error(
    `tofu cannot read this saved plan. Run the command in the directory of its module: ${shown.stderr?.trim() || shown.shortMessage}`,
  );
}

function sourcesIn({ module_calls = {} }: ModuleCalls = {}): string[] {
  return Object.values(module_calls).flatMap(({ source, module }) => [
    ...(source ? [source] : []),
    ...sourcesIn(module),
  ]);
}
