import { constants, copyFile } from 'node:fs/promises';
import { fingerprint } from '../../common/digest.ts';
import { wrapError } from '../../common/errors.ts';
import type { DestroyPlan, Plan, PlanKey, PlanRequest, PlanResult } from '../protocol/plan.ts';
import { failedChecksIn, haveSameActions, type PlanJson } from '../tofu/plan-json.ts';
import { readChanges, readChecks } from '../tofu/show.ts';
import { type FastCheckOptions, planCheck } from './fast-check.ts';
import { whileInitialized } from './initialize.ts';
import type { RootModule } from './root-module.ts';

/** The name under which a session has the kept plan that it has found. */
const KEPT = 'kept';

export async function planModule(
  module: RootModule,
  request: PlanRequest,
  options: FastCheckOptions,
  signal: AbortSignal,
): Promise<PlanResult> {
  const { workdir, tofu, time } = module;
  const planFor = (purpose: 'plan' | 'apply'): Promise<Plan> =>
    wrapError('cannot diff (i.e. plan) tofu configuration', () =>
      whileInitialized(module, signal, () =>
        time('plan', () => tofu.plan(purpose, { signal, replace: request.replace })),
      ),
    );
  const { check, fastCheck } = await planCheck(module, request, () => planFor('plan'), options, signal);
  const state = await wrapError('cannot list tofu resources', () => tofu.stateBefore(check, signal));
  const failedChecks = await wrapError('cannot read the results of check blocks', async () =>
    check.mayFailChecks && check.savedAs ? failedChecksIn(await tofu.showJson(check, readChecks, signal)) : [],
  );
  const found = { state, failedChecks, fastCheck };
  if (!check.hasChanges) await workdir.shownPlans.clear();
  // Planning with applyArgs only when there are changes keeps a -replace there from acting on every poll.
  return check.hasChanges && !tofu.checkCanBeApplied
    ? { ...found, check, forApply: await withDigests(module, await planFor('apply'), signal) }
    : { ...found, check: await withDigests(module, check, signal), forApply: undefined };
}

export async function planDestroy(module: RootModule, signal: AbortSignal): Promise<DestroyPlan> {
  const { tofu } = module;
  const plan = await wrapError('cannot destroy tofu configuration', () =>
    whileInitialized(module, signal, () => tofu.plan('destroy', { signal })),
  );
  return { plan: await withDigests(module, plan, signal), isTargeted: !tofu.destroysEverything };
}

async function withDigests({ tofu }: RootModule, plan: Plan, signal: AbortSignal): Promise<Plan> {
  if (!plan.hasChanges || !plan.savedAs) return plan;
  return { ...plan, digests: await wrapError('cannot identify the plan', () => tofu.changeDigests(plan, signal)) };
}

export async function keepPlan(module: RootModule, plan: Plan, key: PlanKey): Promise<void> {
  const file = module.tofu.fileOf(plan);
  // Keeping a kept plan again would make it seem younger than it is.
  if (file && plan.savedAs !== KEPT) await module.workdir.shownPlans.keep(inputsOf(module, plan, key), key.id, file);
}

export async function findKeptPlan(
  module: RootModule,
  fresh: Plan,
  key: PlanKey,
  signal: AbortSignal,
): Promise<Plan | undefined> {
  const { workdir, tofu } = module;
  const kept = { ...fresh, savedAs: KEPT };
  const [source, target] = [await workdir.shownPlans.find(inputsOf(module, fresh, key), key.id), tofu.fileOf(kept)];
  if (!source || !target) return undefined;
  await copyFile(source, target, constants.COPYFILE_FICLONE);
  const changesOf = (plan: Plan): Promise<PlanJson> => tofu.showJson(plan, readChanges, signal);
  return haveSameActions(await changesOf(kept), await changesOf(fresh)) ? kept : undefined;
}

/** Hash of all that goes into a plan, apart from the world. */
function inputsOf({ spec, initHashes }: RootModule, { purpose, replacements }: Plan, key: PlanKey): string {
  return fingerprint(key.inputs, initHashes.fingerprint, spec.args, purpose, replacements);
}
