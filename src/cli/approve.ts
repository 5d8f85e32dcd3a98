import { APPROVE, APPROVED_BY } from '../api/annotations.ts';
import type { Workspace } from '../api/model.ts';
import { listSome } from '../common/text.ts';
import { adviceLines, advise } from './advice.ts';
import type { Cluster } from './cluster.ts';
import { unlessForbidden } from './cluster.ts';
import { inTurns, type Pace, type Selection } from './fleet.ts';
import { holdOf } from './hold.ts';
import { table } from './layout.ts';
import type { ShownPlan } from './plan.ts';
import { failedCheckLines, pendingPlan, planLines, warnIfOutdated } from './plan.ts';
import { hasFailed, isBehind, isPaused, reasonOf } from './predicates.ts';
import type { Answer } from './request.ts';
import { conclude, send, type WaitOptions } from './request.ts';
import type { Target } from './target.ts';
import { styled } from './terminal.ts';

export interface ConsentOptions extends WaitOptions {
  yes?: boolean;
}

/** Holds that outlast an approval, which takes effect when they end. */
const LATER = ['OutsideWindow', 'WaitingForDependency', 'WaitingForRunner'];

export async function approve(target: Target, options: ConsentOptions & { plan?: string }): Promise<void> {
  const { terminal, key } = target;
  const plan = isApprovable(target.workspace) ? await pendingPlan(target) : undefined;
  if (!plan?.id) {
    terminal.note(...adviceLines(advise(target)));
    throw new Error(`Workspace ${key} has no plan that waits for approval`);
  }
  const { id } = plan;
  if (options.plan !== undefined && options.plan !== id)
    throw new Error(`the plan that waits is ${id}, not "${options.plan}"; read it with: ${target.command('plan')}`);
  show(target, plan);
  if (!options.yes) {
    const unattended = target.command('approve', '--plan', id, '--yes');
    if (!terminal.canAsk) throw new Error(`there is no terminal to ask on. To approve this plan: ${unattended}`);
    const verb = target.workspace.metadata.deletionTimestamp ? 'Destroy' : 'Apply';
    await terminal.confirm(`${verb} ${plan.summary} in ${key}?`);
  }

  await giveApproval(target, id, options);
}

/** Shows every plan that waits, asks once, and approves those plans and no others. */
export async function approveAll(
  cluster: Cluster,
  targets: Target[],
  options: ConsentOptions & Selection & Pace & { plan?: string },
): Promise<void> {
  const { terminal } = cluster;
  const plans = new Map<string, ShownPlan & { id: string }>();
  for (const target of targets) {
    const plan =
      isApprovable(target.workspace) && !whyLeftOut(target.workspace) ? await pendingPlan(target) : undefined;
    if (plan?.id) plans.set(target.key, { ...plan, id: plan.id });
  }
  const others = targets.filter(({ key }) => !plans.has(key));
  const states = listSome(
    others.map(({ key, workspace }) => `${key} (${whyLeftOut(workspace) ?? reasonOf(workspace)})`),
    20,
  );
  const isSelected = options.allNamespaces || options.selector;
  if (others.length > (isSelected ? targets.length - 1 : 0)) throw new Error(`no plan waits for approval in ${states}`);
  const allowed = options.plan?.split(',');
  const unread = [...plans].filter(([, { id }]) => allowed && !allowed.includes(id));
  if (unread.length > 0)
    throw new Error(
      `--plan does not have the plans that wait in ${listSome(
        unread.map(([key]) => key),
        20,
      )}`,
    );

  // Those that have failed before go last, so that running the command again goes on with the rest.
  const waiting = targets
    .filter(({ key }) => plans.has(key))
    .sort((a, b) => Number(hasFailed(a.workspace)) - Number(hasFailed(b.workspace)));
  for (const target of waiting) {
    terminal.print([styled('bold', `Workspace ${target.key}`)]);
    const plan = plans.get(target.key);
    if (plan) show(target, plan);
  }
  const rows = waiting.map(({ key, workspace }) => {
    const { id = '', summary = '' } = plans.get(key) ?? {};
    const remarks = [
      workspace.metadata.deletionTimestamp && 'destroy',
      hasFailed(workspace) && 'its last apply failed',
    ].filter(Boolean);
    return [key, id, remarks.length > 0 ? styled('red', `${summary} (${remarks.join(', ')})`) : summary];
  });
  terminal.print([...table([['WORKSPACE', 'PLAN', 'CHANGES'], ...rows]), '']);
  if (others.length > 0) terminal.note(`No plan waits for approval in ${states}.`);
  if (!options.yes) {
    const ids = [...plans.values()].map(({ id }) => id).join(',');
    if (!terminal.canAsk)
      throw new Error(`there is no terminal to ask on. To approve these plans, add: --plan ${ids} --yes`);
    await terminal.confirm(
      `Apply ${plans.size === 1 ? 'this plan' : `these ${plans.size} plans, ${options.parallel} at a time`}?`,
    );
  }

  await inTurns(cluster, waiting, { ...options, stopsAtFailure: true }, async (target) => {
    const { id = '', summary } = plans.get(target.key) ?? {};
    const { lastApply, plan } = ((await target.refresh()) && target.workspace.status?.atProvider) || {};
    if (lastApply?.planId === id && lastApply.result === 'Succeeded') return 'was applied meanwhile';
    if (plan && plan.id !== id) throw new Error(`its plan is no longer ${id}, which was shown`);
    const answer = await giveApproval(target, id, options);
    if (answer !== 'handled') return answer === 'gone' ? 'destroyed' : 'approved';
    return (await resultOf(target, id)) ? `applied ${summary}` : `approved, and waits as ${reasonOf(target.workspace)}`;
  });
}

/** Paused Workspaces would all apply at once when they are resumed. */
function whyLeftOut(workspace: Workspace): string | undefined {
  return isPaused(workspace) ? 'paused' : isBehind(workspace) ? 'its spec is not planned yet' : undefined;
}

function show(target: Target, plan: ShownPlan): void {
  const { terminal, workspace } = target;
  terminal.print([...planLines(plan), ...failedCheckLines(workspace), '']);
  // The plan alone does not tell which of its changes undo someone's work.
  const { reverts } = holdOf(workspace);
  if (reverts) terminal.note(styled('yellow', `Note: this would also revert outside changes to ${listSome(reverts)}.`));
  warnIfOutdated(target);
}

async function giveApproval(target: Target, id: string, options: WaitOptions): Promise<Answer> {
  const annotations = { [APPROVE]: id, [APPROVED_BY]: (await target.cluster.username()) ?? null };
  const answer = await send(target, { annotations, confirmation: `Approved plan ${id} of ${target.key}.` }, options);
  if (answer === 'handled') await reportOn(target, id);
  return answer;
}

function isApprovable(workspace: Workspace): boolean {
  const reason = reasonOf(workspace) ?? '';
  return holdOf(workspace).planId !== undefined || ['NotConverging', 'WaitingForDependency'].includes(reason);
}

/** Undefined if that plan was not run. The rest of a module is applied right after an import, and is then the last. */
async function resultOf({ workspace, history }: Target, id: string): Promise<string | undefined> {
  const { lastApply } = workspace.status?.atProvider ?? {};
  if (lastApply?.planId === id) return lastApply.result;
  return (await history.runs().catch(unlessForbidden))?.find(({ summary }) => summary.planId === id)?.summary.result;
}

async function reportOn(target: Target, id: string): Promise<void> {
  const { workspace, terminal } = target;
  const { plan } = workspace.status?.atProvider ?? {};
  const result = await resultOf(target, id);
  const isDeferred = plan?.id === id && LATER.includes(reasonOf(workspace) ?? '');
  if (!result && !isDeferred) {
    const why = plan && plan.id !== id ? ': the changes are no longer those that were shown' : '';
    terminal.note(styled('red', `Plan ${id} was not applied${why}.`));
  }
  conclude(target, 'handled', result ? result !== 'Succeeded' : !isDeferred);
}
