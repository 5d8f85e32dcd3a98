import { evaluateApart } from '../../policy/engine/evaluator.ts';
import { actionsOf, looksAt, type ResourceChange, type RuleSet, type Violation } from '../../policy/engine/rules.ts';
import type { Plan } from '../protocol/plan.ts';
import type { StateCommand } from '../protocol/run.ts';
import { covers, readInstances } from '../protocol/state.ts';
import { readChangesWhere } from '../tofu/show.ts';
import { showJson } from './plans.ts';
import type { RootModule } from './root-module.ts';

export async function checkRules(
  module: RootModule,
  command: StateCommand,
  ruleSet: RuleSet,
  signal: AbortSignal,
): Promise<Violation[]> {
  const changes = await (command.type === 'apply'
    ? changesOfPlan(module, command.plan, ruleSet, signal)
    : changesOfForget(module, command.addresses, signal));
  const violations = await evaluateApart({ ...ruleSet, changes }, signal);
  // The error of an expression can quote a value.
  return violations.map((each) => ({ ...each, message: module.tofu.maskIds(each.message) }));
}

async function changesOfPlan(
  module: RootModule,
  plan: Plan,
  { rules }: RuleSet,
  signal: AbortSignal,
): Promise<ResourceChange[]> {
  const isSeen = ({ type, change }: ResourceChange): boolean =>
    rules.some((rule) => looksAt(rule, type, actionsOf(change)));
  return showJson(module, plan, readChangesWhere(isSeen), signal);
}

/** What a `removed` block would plan. */
async function changesOfForget(
  { tofu }: RootModule,
  addresses: string[],
  signal: AbortSignal,
): Promise<ResourceChange[]> {
  const instances = await tofu.pull(readInstances, signal);
  return instances
    .filter(({ address }) => addresses.some((each) => covers(each, address)))
    .map(({ address, type, attributes: before }) => ({
      address,
      type,
      // A state does not mark what its provider takes for sensitive.
      change: { actions: ['forget'], before, after: null, before_sensitive: true },
    }));
}
