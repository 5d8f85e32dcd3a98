import type { Workspace } from '../../api/model.ts';
import { findCause } from '../../common/errors.ts';
import { Interruption } from '../../common/interruption.ts';
import { joinSentences } from '../../common/text.ts';
import { Failure } from '../../crossplane/failure.ts';
import { ObjectGone } from '../../kube/editor.ts';
import { Blocked, type Outcome } from '../model/outcome.ts';

/** The outcome of a reconcile that threw. A shutdown stops plans first, and applies later. */
export function outcomeOfError(workspace: Workspace, error: unknown, wereAppliesStopped: boolean): Outcome {
  if (findCause(error, ObjectGone)) return { next: 'stop' };
  // A plan that is dropped because this pod is leaving says nothing about the Workspace.
  const kind = findCause(error, Interruption)?.kind;
  if (kind === 'handover' || (kind === 'shutdown' && !wereAppliesStopped)) return { next: 'stop' };
  const failure = error instanceof Failure ? error : new Failure('observe', error);
  const blocked = findCause(error, Blocked);
  return {
    next: 'retry',
    synced: workspace.metadata.deletionTimestamp
      ? new Failure(failure.stage, joinSentences(failure.message, howToOrphan(workspace)))
      : failure,
    ready: failure.stage === 'delete' ? 'Deleting' : undefined,
    ...(blocked && { upToDate: { reason: blocked.reason, message: blocked.message, hold: blocked.hold } }),
  };
}

function howToOrphan({ metadata, spec }: Workspace): string {
  // Explicit policies overrule deletionPolicy.
  const orphaning =
    metadata.namespace || !spec.managementPolicies.includes('*') ? '' : ', or spec.deletionPolicy to Orphan';
  return `To delete the Workspace and leave its resources, set spec.managementPolicies to [Observe]${orphaning}`;
}
