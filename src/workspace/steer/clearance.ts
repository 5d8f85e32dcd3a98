import { APPROVE, REPLACE } from '../../api/annotations.ts';
import { countsOf } from '../../api/counts.ts';
import { annotation, pollIntervalMs, RECONCILE_REQUESTED } from '../../crossplane/annotations.ts';
import { during } from '../../crossplane/failure.ts';
import { fingerprint } from '../../digest.ts';
import { failureOf } from '../../state/record.ts';
import { deletedBy, type Plan } from '../../tofu/plan.ts';
import { haveSameActions, type PlanJson } from '../../tofu/plan-json.ts';
import { readChanges } from '../../tofu/show.ts';
import type { State } from '../../tofu/state.ts';
import type { Clearance, Hold } from '../decide.ts';
import { notePlan } from '../observe/plan-status.ts';
import type { Outcome, Pass, Site } from '../pass.ts';
import { isForgetRefused } from './requests.ts';

/** Gathers what `decide` needs to know about a plan, and puts the plan in the status. */
export function clearanceFor(pass: Pass, site: Site, fresh: Plan, state: State): Promise<Clearance> {
  const { workspace, record, services, findings } = pass;
  const rules = workspace.spec.forProvider;
  return during('observe', async () => {
    requireUsableRules(rules, fresh);
    const status = fresh.hasChanges ? await notePlan(pass, site.tofu, fresh, state) : undefined;
    const id = annotation(workspace, APPROVE)?.trim();
    const approval = id ? { id, isUsed: id === record.value.approvals?.last } : undefined;
    const shown = status && id && id !== status.id ? await shownPlanLike(pass, site, fresh, state, id) : undefined;
    if (status && shown) findings.atProvider.plan = { ...status, id };
    const request = requestOf(pass, site, fresh);
    const attempts = failureOf(record.value)?.attempts;
    return {
      rules,
      planOnly: services.settings.planOnly,
      plan: shown ?? fresh,
      planId: shown ? id : status?.id,
      approval,
      // An apply that plans again may delete anything.
      isForgetRefused: isForgetRefused(pass, rules.applyMode === 'Direct' ? state.resources : deletedBy(fresh)),
      request,
      failures:
        attempts?.request === request ? { count: attempts.count, lastAt: Date.parse(attempts.lastAt) } : undefined,
      pollMs: pollIntervalMs(workspace) ?? services.settings.pollMs,
      now: Date.now(),
    };
  });
}

function requireUsableRules(
  { requireApproval = 'Never', applyMode, driftPolicy }: Clearance['rules'],
  plan: Plan,
): void {
  if (!plan.file && plan.hasChanges && requireApproval !== 'Never')
    throw new Error(
      'requireApproval cannot be used here, because the backend runs remotely and gives no plan to approve',
    );
  const conflict = requireApproval !== 'Never' ? 'requireApproval' : driftPolicy === 'Report' && 'driftPolicy: Report';
  if (applyMode === 'Direct' && conflict)
    throw new Error(
      `applyMode: Direct cannot be used with ${conflict}, because it applies a plan that nobody has seen`,
    );
}

/** Hash of what is being asked for. Failed attempts count against it, so whatever changes it starts the count again. */
function requestOf(pass: Pass, site: Site, plan: Plan): string {
  const { workspace } = pass;
  const requests = [RECONCILE_REQUESTED, APPROVE, REPLACE].map((name) => annotation(workspace, name));
  return fingerprint(workspace.metadata.uid, workspace.metadata.generation, site.desired, requests, plan.hasChanges);
}

/** Hash of all that goes into a plan, apart from the world. */
function planInputsOf(pass: Pass, site: Site, { purpose, replacements }: Plan, { lineage, serial }: State): string {
  const { destroyArgs } = pass.workspace.spec.forProvider;
  const approvals = pass.record.value.approvals?.count;
  return fingerprint(site.fingerprint, site.desired, destroyArgs, purpose, replacements, lineage, serial, approvals);
}

/** The approved plan, if a fresh one differs from it only in values that change each time, such as a timestamp. */
async function shownPlanLike(pass: Pass, site: Site, fresh: Plan, state: State, id: string): Promise<Plan | undefined> {
  const file = await pass.workdir.shownPlans.find(planInputsOf(pass, site, fresh, state), id);
  if (!file) return undefined;
  const shown = { ...fresh, file };
  const changesOf = (plan: Plan): Promise<PlanJson> => site.tofu.showJson(plan, readChanges, pass.signal);
  return haveSameActions(await changesOf(shown), await changesOf(fresh)) ? shown : undefined;
}

/** Keeps the readable plan where people can see it, before the status tells them to look. */
export async function showPlan(
  { findings, chronicle, workspace, signal }: Pass,
  { tofu }: Site,
  plan: Plan,
): Promise<void> {
  const { plan: status, revision } = findings.atProvider;
  if (!status || !plan.file) return;
  const operation = plan.purpose === 'destroy' ? 'destroy' : 'apply';
  const { generation } = workspace.metadata;
  await chronicle.showPending(
    { operation, result: 'Pending', planId: status.id, generation, revision, ...countsOf(status) },
    () => tofu.show(plan, signal),
  );
}

export async function held(
  pass: Pass,
  site: Site,
  { plan, planId }: Clearance,
  state: State,
  { reason, message, hold, until }: Hold,
): Promise<Outcome> {
  const { workdir, chronicle, permissions } = pass;
  const { file } = plan;
  if (planId && file && !permissions.observeOnly)
    await chronicle.attempt(() => workdir.shownPlans.keep(planInputsOf(pass, site, plan, state), planId, file));
  await showPlan(pass, site, plan);
  return { next: 'poll', synced: true, upToDate: { reason, message, hold }, wakeAt: until };
}
