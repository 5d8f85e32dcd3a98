import { pollIntervalMs, unhandledReconcileRequest } from '../../crossplane/annotations.ts';
import { conditionOf } from '../../crossplane/conditions.ts';
import { Failure } from '../../crossplane/failure.ts';
import { findCause, hasCode, messageOf } from '../../errors.ts';
import { Interruption } from '../../interruption.ts';
import { ObjectGone } from '../../kube/editor.ts';
import { kubeTime } from '../../objects.ts';
import type { Rerun } from '../../scheduler/queue.ts';
import { backoffMs, pollDelayMs } from '../../scheduler/timing.ts';
import { joinSentences } from '../../text.ts';
import { Blocked } from '../guard/blocked.ts';
import type { Outcome, Pass } from '../pass.ts';
import { recordEvent } from './events.ts';
import { PAUSED_MESSAGE, publishable, writeStatus } from './status.ts';

const OTHER_RUN_RECHECK_MS = 2000;

/** The outcome of a pass that threw. */
export function outcomeOf(pass: Pass, error: unknown): Outcome {
  if (findCause(error, ObjectGone)) return { next: 'stop' };
  const failure = error instanceof Failure ? error : new Failure('observe', error);
  // A plan that is dropped because this pod is leaving says nothing about the Workspace.
  const kind = findCause(error, Interruption)?.kind;
  if (kind === 'handover' || (kind === 'shutdown' && !pass.applySignal.aborted)) return { next: 'stop' };
  const ready = failure.stage === 'delete' ? 'Deleting' : undefined;
  const blocked = findCause(error, Blocked);
  const synced = pass.workspace.metadata.deletionTimestamp
    ? new Failure(failure.stage, joinSentences(failure.message, howToOrphan(pass)))
    : failure;
  return {
    next: 'retry',
    synced,
    ready,
    ...(blocked && { upToDate: { reason: blocked.reason, message: blocked.message, hold: blocked.hold } }),
  };
}

function howToOrphan({ workspace: { metadata, spec } }: Pass): string {
  // Explicit policies overrule deletionPolicy.
  const orphaning =
    metadata.namespace || !spec.managementPolicies.includes('*') ? '' : ', or spec.deletionPolicy to Orphan';
  return `To delete the Workspace and leave its resources, set spec.managementPolicies to [Observe]${orphaning}`;
}

/** The one place where an outcome becomes status, events and the next run. */
export async function report(pass: Pass, outcome: Outcome): Promise<Rerun | undefined> {
  const reported = await reportStatus(pass, outcome);
  const { synced } = reported;
  const events = [...pass.findings.events];
  if (synced === 'paused') events.push({ type: 'Normal', reason: 'ReconciliationPaused', message: PAUSED_MESSAGE });
  else if (synced && unhandledReconcileRequest(pass.workspace)) {
    events.push({ type: 'Normal', reason: 'ReconcileRequestHandled', message: 'Handled the request to reconcile' });
  }
  if (synced instanceof Failure) {
    events.push({ type: 'Warning', reason: synced.eventReason, message: synced.message });
    pass.log.warn({ reason: synced.eventReason, problem: publishable(pass, synced.message) }, 'reconcile failed');
  }
  pass.services.metrics.reported(pass, reported);
  if (reported.upToDate?.reason === 'NoChanges') pass.memory.inSyncAt = Date.now();
  for (const event of events) await recordEvent(pass, event);
  await keepHistory(pass, reported);
  pass.log.debug({ next: reported.next, upToDate: reported.upToDate?.reason }, 'reconciled');
  return nextRun(pass, reported);
}

async function keepHistory(pass: Pass, { synced }: Outcome): Promise<void> {
  const { workspace, chronicle, editor } = pass;
  if (synced instanceof Failure && !chronicle.hasRun && chronicle.transcript.size > 0) {
    // Retries of one failure would push everything else out of the history.
    const isRepeat = conditionOf(workspace, 'Synced')?.message === conditionOf(editor.latest, 'Synced')?.message;
    const { generation } = workspace.metadata;
    if (!isRepeat)
      chronicle.note({
        operation: 'plan',
        result: 'Failed',
        generation,
        finishedAt: kubeTime(),
        error: publishable(pass, synced.message),
      });
  }
  if (workspace.metadata.deletionTimestamp && !synced) return;
  await chronicle.close();
  if (workspace.status?.atProvider?.plan && !editor.latest.status?.atProvider?.plan)
    await chronicle.attempt(() => chronicle.history.removePendingPlan());
}

async function reportStatus(pass: Pass, outcome: Outcome): Promise<Outcome> {
  if (!outcome.synced) return outcome;
  try {
    await writeStatus(pass, outcome);
    return outcome;
  } catch (error) {
    if (error instanceof ObjectGone) return { next: 'stop' };
    // Outputs under our own limit can still overflow an object that is large already.
    if (
      pass.findings.atProvider.outputs &&
      (hasCode(error, 413, 422) || /too large|larger than max/.test(messageOf(error)))
    ) {
      delete pass.findings.atProvider.outputs;
      const synced = new Failure('publish', `the API server refuses the outputs in the status: ${messageOf(error)}`);
      return reportStatus(pass, { next: 'retry', synced });
    }
    pass.log.warn({ problem: publishable(pass, messageOf(error)) }, 'cannot write the status');
    return { ...outcome, next: 'retry' };
  }
}

function nextRun({ workspace, memory, services: { settings } }: Pass, { next, wakeAt }: Outcome): Rerun | undefined {
  memory.failures = next === 'retry' ? memory.failures + 1 : 0;
  switch (next) {
    case 'stop':
      return undefined;
    case 'again':
      return { urgency: 'change', afterMs: 0 };
    case 'soon':
      return { urgency: 'change', afterMs: OTHER_RUN_RECHECK_MS };
    case 'verify':
      return { urgency: 'check', afterMs: 0 };
    case 'retry':
      return { urgency: 'retry', afterMs: backoffMs(memory.failures) };
    case 'poll': {
      const afterMs = pollDelayMs(pollIntervalMs(workspace) ?? settings.pollMs, settings.pollJitterMs, Math.random());
      const wakeInMs = (wakeAt ?? Number.POSITIVE_INFINITY) - Date.now();
      return wakeInMs < afterMs ? { urgency: 'change', afterMs: Math.max(wakeInMs, 0) } : { urgency: 'check', afterMs };
    }
  }
}
