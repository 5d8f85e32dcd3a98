import { describeApprover } from '../api/approver.ts';
import type { Workspace } from '../api/model.ts';
import { listSome } from '../common/text.ts';
import { conditionOf } from '../crossplane/conditions.ts';
import { adviceLines, advise } from './advice.ts';
import { age, counts, progressBar, signal, table } from './layout.ts';
import type { Format } from './list.ts';
import { failedCheckLines } from './plan.ts';
import { isPaused } from './predicates.ts';
import type { Target } from './target.ts';
import type { Span } from './terminal.ts';

export function status(target: Target, { output }: Format): void {
  const { workspace, terminal } = target;
  const { name, namespace } = workspace.metadata;
  const advice = advise(target);
  if (output) terminal.printJson({ name, namespace, paused: isPaused(workspace), ...advice, status: workspace.status });
  else {
    const manual = advice.manual ? ['', `More in the provider's repository: ${advice.manual}`] : [];
    terminal.print([
      ...table(factsOf(workspace)),
      ...failedCheckLines(workspace),
      '',
      ...adviceLines(advice),
      ...manual,
    ]);
  }
}

function factsOf(workspace: Workspace): Span[][] {
  const { name, namespace, deletionTimestamp } = workspace.metadata;
  const { revision, remoteSource, tofuVersion, plan, progress, lastApply, unrecorded, movedFrom, runner } =
    workspace.status?.atProvider ?? {};
  const condition = (type: string): Span => {
    const found = conditionOf(workspace, type);
    const span = signal(type === 'UpToDate' ? found?.reason : found?.status);
    if (!found || typeof span === 'string') return span;
    return { ...span, text: `${found.status} (${found.reason}, ${age(found.lastTransitionTime)})` };
  };
  const facts: Record<string, Span | undefined> = {
    Workspace: namespace ? `${namespace}/${name}` : `${name} (cluster-scoped)`,
    Deleted: deletionTimestamp && `${age(deletionTimestamp)} ago`,
    Synced: condition('Synced'),
    Ready: condition('Ready'),
    UpToDate: condition('UpToDate'),
    Source: remoteSource ?? workspace.spec.forProvider.source,
    Revision: revision,
    OpenTofu: tofuVersion,
    Runner: runner,
    Plan: plan && `${plan.summary}${plan.id ? ` (${plan.id})` : ''}`,
    Progress: progress && `${progressBar(progress.done, progress.total)} ${progress.current ?? ''}`,
    'Last apply':
      lastApply && `${lastApply.result}, ${counts(lastApply)}, ${age(lastApply.finishedAt ?? lastApply.startedAt)} ago`,
    'Approved by': lastApply && describeApprover(lastApply),
    'Preview of': workspace.spec.forProvider.previewOf?.name,
    'Moved from': movedFrom,
    Unrecorded: unrecorded && listSome(unrecorded.map(({ address }) => address)),
  };
  return Object.entries(facts).flatMap(([label, value]) => (value ? [[`${label}:`, value]] : []));
}
