import { createHmac } from 'node:crypto';
import { countsOf, formatCounts } from '../../api/counts.ts';
import type { PlanStatus } from '../../api/steering-schema.ts';
import { explain } from '../../errors.ts';
import { ensurePlanKey } from '../../state/transitions/requests.ts';
import { truncate } from '../../text.ts';
import type { Plan } from '../../tofu/plan.ts';
import type { State } from '../../tofu/state.ts';
import type { Tofu } from '../../tofu/tofu.ts';
import type { Pass } from '../pass.ts';

const MAX_LISTED = 50;
const MAX_ADDRESS_LENGTH = 300;
/** What an approver must not miss comes first. */
const ACTION_ORDER = ['delete', 'replace', 'remove', 'update', 'create', 'import', 'move', 'read'];

/** Puts the plan in the status that this pass will write. */
export async function notePlan(pass: Pass, tofu: Tofu, plan: Plan, state: State): Promise<PlanStatus> {
  const id = plan.file && (await explain('cannot identify the plan', () => identify(pass, tofu, plan, state)));
  const status = { id, ...summarizePlan(plan, (address) => pass.redactor.mask(address)) };
  pass.findings.atProvider.plan = status;
  return status;
}

/** Keyed with a secret of the record, so that the ID is no way to test guesses at a sensitive value. */
async function identify({ record, workspace, signal }: Pass, tofu: Tofu, plan: Plan, state: State): Promise<string> {
  const changes = (await tofu.changeDigests(plan, signal)).sort();
  await record.update(ensurePlanKey);
  const { planKey = '', approvals } = record.value;
  // With the count of approvals in it, an approval whose apply failed does not fit the same changes again.
  const subject = [workspace.metadata.uid, approvals?.count ?? 0, state.lineage, state.serial, changes];
  return createHmac('sha256', planKey).update(JSON.stringify(subject)).digest('hex').slice(0, 16);
}

export function summarizePlan(
  { changes, changedOutputs, isUnknown }: Plan,
  mask: (address: string) => string,
): Omit<PlanStatus, 'id'> {
  const having = (...actions: string[]): number => changes.filter(({ action }) => actions.includes(action)).length;
  const counts = countsOf({
    add: having('create', 'replace'),
    change: having('update'),
    destroy: having('delete', 'replace'),
    import: changes.filter(({ importing }) => importing).length,
    move: changes.filter(({ moving }) => moving).length,
    forget: having('remove'),
  });
  const rank = (action: string): number =>
    ACTION_ORDER.includes(action) ? ACTION_ORDER.indexOf(action) : ACTION_ORDER.length;
  const all = [
    ...changes.toSorted((a, b) => rank(a.action) - rank(b.action) || (a.address < b.address ? -1 : 1)),
    ...changedOutputs.toSorted().map((name) => ({ address: `output.${name}`, action: 'output' })),
  ];
  const resources = all
    .slice(0, MAX_LISTED)
    .map(({ address, action }) => ({ address: truncate(mask(address), MAX_ADDRESS_LENGTH), action }));
  const omitted = all.length - resources.length;
  return {
    summary: isUnknown && changes.length === 0 ? 'unknown' : formatCounts(counts),
    ...counts,
    import: counts.import ?? 0,
    resources,
    omitted,
  };
}
