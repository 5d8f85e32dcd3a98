import { constants, copyFile } from 'node:fs/promises';
import { fingerprint } from '../../common/digest.ts';
import { wrapError } from '../../common/errors.ts';
import {
  type DestroyPlan,
  missedBy,
  type Plan,
  type PlanKey,
  type PlanRequest,
  type PlanResult,
  type Purpose,
  type RelayResult,
} from '../protocol/plan.ts';
import { changesInPlan } from '../tofu/plan-file.ts';
import { changesInJson, failedChecksIn, haveSameActions, type PlanJson } from '../tofu/plan-json.ts';
import { type PlanJsonReader, readChanges, readChecks } from '../tofu/show.ts';
import { refreshAndRequireAllowed, requireAllowed } from './allow-lists.ts';
import { whileInitialized } from './initialize.ts';
import { noteChecked, noteResourceTypes, planRelayed, showing } from './relayed.ts';
import { type RootModule, timePlan } from './root-module.ts';

/** The name under which a session has the kept plan that it has found. */
const KEPT = 'kept';

export async function planModule(module: RootModule, request: PlanRequest, signal: AbortSignal): Promise<PlanResult> {
  const { workdir, tofu } = module;
  const planFor = (purpose: Purpose, relay: PlanRequest['relay']): ReturnType<typeof makePlan> =>
    wrapError('cannot diff (i.e. plan) tofu configuration', () =>
      makePlan(module, purpose, { ...request, relay }, signal),
    );
  const { plan: check, relayed } = await planFor('plan', request.relay);
  const state = await wrapError('cannot list tofu resources', () => tofu.stateBefore(check, signal));
  await noteResourceTypes(module, check);
  const failedChecks = await wrapError('cannot read the results of check blocks', async () =>
    check.mayFailChecks && check.savedAs ? failedChecksIn(await showJson(module, check, readChecks, signal)) : [],
  );
  const found = { state, failedChecks, relayed };
  if (!check.hasChanges) await workdir.shownPlans.clear();
  // Planning with applyArgs only when there are changes keeps a -replace there from acting on every poll.
  if (!check.hasChanges || tofu.checkCanBeApplied)
    return { ...found, check: await withDigests(module, check, signal), forApply: undefined };
  const { plan } = await planFor('apply', check.isRelayed ? request.relay : undefined);
  return { ...found, check, forApply: await withDigests(module, plan, signal) };
}

export async function planDestroy(module: RootModule, request: PlanRequest, signal: AbortSignal): Promise<DestroyPlan> {
  const { plan, relayed } = await wrapError('cannot destroy tofu configuration', () =>
    makePlan(module, 'destroy', request, signal),
  );
  return { plan: await withDigests(module, plan, signal), relayed, isTargeted: !module.tofu.destroysEverything };
}

async function makePlan(
  module: RootModule,
  purpose: Purpose,
  { replace, importing, relay }: PlanRequest,
  signal: AbortSignal,
): Promise<{ plan: Plan; relayed: RelayResult }> {
  await refreshAndRequireAllowed(module, signal);
  const options = { signal, replace, importing, timeoutMs: relay?.timeoutMs };
  const first = relay?.mode === 'trust' ? await planRelayed(module, purpose, options) : 'unsuited';
  if (typeof first === 'object') return { plan: first, relayed: 'worked' };

  const ordinary = async (): Promise<Plan> => {
    // Again, since init may have run in between.
    await requireAllowed(module);
    return module.tofu.plan(purpose, { signal, replace, importing });
  };
  const plan = await whileInitialized(module, signal, () => timePlan(module, purpose, 'plan', ordinary));
  await noteChecked(module);
  if (relay?.mode !== 'audit' || !plan.hasChanges) return { plan, relayed: first === 'failed' ? first : undefined };
  // Under its own name, so that it does not take the place of the plan that is going to be applied.
  const audited = await planRelayed(module, purpose, { ...options, name: 'audited' });
  const missed = typeof audited === 'object' && missedBy(audited, plan);
  return { plan, relayed: missed ? { missed } : undefined };
}

export function showPlan(module: RootModule, plan: Plan, signal: AbortSignal): Promise<string> {
  return showing(module, plan, signal, (control) => module.tofu.show(plan, control));
}

export function showJson<T>(module: RootModule, plan: Plan, read: PlanJsonReader<T>, signal: AbortSignal): Promise<T> {
  return showing(module, plan, signal, (control) => module.tofu.showJson(plan, read, control));
}

async function withDigests(module: RootModule, plan: Plan, signal: AbortSignal): Promise<Plan> {
  const file = module.tofu.fileOf(plan);
  if (!plan.hasChanges || !file) return plan;
  const digests = await wrapError(
    'cannot identify the plan',
    async () => (await changesInPlan(file)) ?? changesInJson(await showJson(module, plan, readChanges, signal)),
  );
  return { ...plan, digests };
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
  const changesOf = (plan: Plan): Promise<PlanJson> => showJson(module, plan, readChanges, signal);
  return haveSameActions(await changesOf(kept), await changesOf(fresh)) ? kept : undefined;
}

/** Hash of all that goes into a plan, apart from the world. */
function inputsOf({ spec, initHashes }: RootModule, { purpose, replacements, importing }: Plan, key: PlanKey): string {
  return fingerprint(key.inputs, initHashes.fingerprint, spec.args, purpose, replacements, importing);
}
