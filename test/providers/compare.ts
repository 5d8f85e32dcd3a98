import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { Plan, Purpose } from '../../src/runner/protocol/plan.ts';
import { showing } from '../../src/runner/session/relayed.ts';
import { Module, never } from '../relay/rig.ts';

/** A number, since some of what it stands for is not in quotes. */
const GENERATED = '7070707070';

export interface Series {
  cliConfig: string;
  env?: Record<string, string>;
  /** The module at each step. A destroy follows the last. */
  steps: string[];
  /** Runs before each of the two passes. */
  prepare?: (module: Module) => unknown;
  /** Changes something from outside, before each step but the first. */
  drift?: () => unknown;
  /** What the server makes up anew for each resource, and so differs between any two applies. The first group is kept. */
  generated: RegExp[];
}

/**
 * Runs the series twice. In the first pass, plain tofu applies plans that the relay has made, and each must equal the
 * plan of plain tofu on the same state. In the second, the relay applies too, and each state must equal that of the first.
 */
export async function compareSeries(series: Series): Promise<void> {
  const steps = [...series.steps.map((text) => ({ text, purpose: 'plan' })), { purpose: 'destroy' }];
  const states: unknown[][] = [];
  const { relay } = new Module();
  for (const relaysApplies of [false, true]) {
    const module = Object.assign(new Module(), { relay, relaysApplies });
    Object.assign(module.env, { TF_CLI_CONFIG_FILE: series.cliConfig }, series.env);
    await series.prepare?.(module);
    const seen: unknown[] = [];
    for (const [index, { text, purpose }] of steps.entries()) {
      if (index === 0) await module.init(text);
      else if (text) module.write('main.tf', text);
      if (index > 0 && text) await series.drift?.();
      const plan = await planRelayed(module, purpose);
      expect(plan.hasChanges).toBe(true);
      if (!relaysApplies) {
        const plain = await module.session.tofu.plan(purpose, { signal: never, name: 'plain' });
        expect(await describe(module, plan)).toEqual(await describe(module, plain));
      }
      await module.applyPlan(plan);
      expect(module.lines.includes('The apply goes through the relay.')).toBe(relaysApplies);
      seen.push(stateOf(module, series.generated));
    }
    states.push(seen);
  }
  expect(states[1]).toEqual(states[0]);
}

async function planRelayed(module: Module, purpose: Purpose): Promise<Plan> {
  if (purpose === 'destroy') return module.planRelayed(purpose);
  const { check } = await module.plan();
  expect(check.isRelayed, module.lines.slice(-20).join('\n')).toBe(true);
  return check;
}

/** All of the JSON plan, with the state and the configuration that it has. */
async function describe(module: Module, plan: Plan): Promise<unknown> {
  const { session } = module;
  const read = async (output) => JSON.parse(await output.tail(output.size));
  const { timestamp: _, ...json } = await showing(session, plan, never, (control) =>
    session.tofu.showJson(plan, read, control),
  );
  // tofu lists these in the order of a hash map.
  const relevant = json.relevant_attributes?.map((each) => JSON.stringify(each)).sort();
  return { ...json, relevant_attributes: relevant, warnings: plan.warnings.toSorted() };
}

function stateOf(module: Module, generated: RegExp[]): unknown {
  const { resources, outputs } = JSON.parse(readFileSync(join(module.directory, 'terraform.tfstate'), 'utf8'));
  const text = generated.reduce(
    (all, pattern) => all.replace(pattern, (_, kept) => `${kept}${GENERATED}`),
    JSON.stringify({ resources, outputs }),
  );
  // A set is stored in the order of its values, some of which are generated.
  const byText = (a: unknown, b: unknown) => JSON.stringify(a).localeCompare(JSON.stringify(b));
  const hasGenerated = (value: unknown) => Array.isArray(value) && JSON.stringify(value).includes(GENERATED);
  return JSON.parse(text, (_, value) => (hasGenerated(value) ? value.toSorted(byText) : value));
}
