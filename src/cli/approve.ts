import { APPROVE } from '../api/annotations.ts';
import type { Workspace } from '../api/model.ts';
import { listSome } from '../common/text.ts';
import { adviceLines, advise } from './advice.ts';
import { holdOf } from './hold.ts';
import { failedCheckLines, pendingPlan, planLines, warnIfOutdated } from './plan.ts';
import { reasonOf } from './predicates.ts';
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
  terminal.print([...planLines(plan), ...failedCheckLines(target.workspace), '']);
  // The plan alone does not tell which of its changes undo someone's work.
  const { reverts } = holdOf(target.workspace);
  if (reverts) terminal.note(styled('yellow', `Note: this would also revert outside changes to ${listSome(reverts)}.`));
  warnIfOutdated(target);
  if (!options.yes) {
    const unattended = target.command('approve', '--plan', id, '--yes');
    if (!terminal.canAsk) throw new Error(`there is no terminal to ask on. To approve this plan: ${unattended}`);
    const verb = target.workspace.metadata.deletionTimestamp ? 'Destroy' : 'Apply';
    await terminal.confirm(`${verb} ${plan.summary} in ${key}?`);
  }

  const request = { annotations: { [APPROVE]: id }, confirmation: `Approved plan ${id} of ${key}.` };
  if ((await send(target, request, options)) === 'handled') reportOn(target, id);
}

function isApprovable(workspace: Workspace): boolean {
  const reason = reasonOf(workspace) ?? '';
  return holdOf(workspace).planId !== undefined || ['NotConverging', 'WaitingForDependency'].includes(reason);
}

function reportOn(target: Target, id: string): void {
  const { workspace, terminal } = target;
  const { lastApply, plan } = workspace.status?.atProvider ?? {};
  const wasRun = lastApply?.planId === id;
  const isDeferred = plan?.id === id && LATER.includes(reasonOf(workspace) ?? '');
  if (!wasRun && !isDeferred) {
    const why = plan && plan.id !== id ? ': the changes are no longer those that were shown' : '';
    terminal.note(styled('red', `Plan ${id} was not applied${why}.`));
  }
  conclude(target, 'handled', wasRun ? lastApply.result !== 'Succeeded' : !isDeferred);
}
