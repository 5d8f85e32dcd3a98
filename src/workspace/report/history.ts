import type { Workspace } from '../../api/model.ts';
import { isPreview } from '../../api/preview.ts';
import type { Redactor } from '../../common/masking/redactor.ts';
import { conditionOf } from '../../crossplane/conditions.ts';
import { Failure } from '../../crossplane/failure.ts';
import { kubeTime } from '../../kube/objects.ts';
import { publishable } from '../model/findings.ts';
import type { Outcome } from '../model/outcome.ts';
import type { RunRecorder } from '../run/recorder.ts';

/** Ends a reconcile's entries in the history, once the Workspace has its status. */
export async function closeHistory(
  recorder: RunRecorder,
  { before, after }: { before: Workspace; after: Workspace },
  { synced, upToDate }: Outcome,
  redactor: Redactor,
): Promise<void> {
  const { generation, deletionTimestamp } = before.metadata;
  // Retries of one failure would push everything else out of the history.
  const isRepeat = conditionOf(before, 'Synced')?.message === conditionOf(after, 'Synced')?.message;
  // That hold is about a run which has its own entry, and `logs` is to show that one.
  const isNews = !isRepeat && upToDate?.reason !== 'Interrupted';
  if (synced instanceof Failure && !recorder.facts && recorder.transcript.size > 0 && isNews) {
    const error = publishable(redactor, synced.message);
    recorder.note({ operation: 'plan', result: 'Failed', generation, finishedAt: kubeTime(), error });
  }
  // The object is gone, and its history with it.
  if (deletionTimestamp && !synced) return;
  await recorder.close();
  // That of a preview is kept also if it has no changes.
  if (!isPreview(before) && before.status?.atProvider?.plan && !after.status?.atProvider?.plan)
    await recorder.bestEffort(() => recorder.history.removePendingPlan());
}
