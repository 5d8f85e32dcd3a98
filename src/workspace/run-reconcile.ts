import { familyOf } from '../api/kinds.ts';
import type { Workspace } from '../api/model.ts';
import { isPreview } from '../api/preview.ts';
import { Redactor } from '../common/masking/redactor.ts';
import { pollIntervalMs } from '../crossplane/annotations.ts';
import { permissionsOf } from '../crossplane/policies.ts';
import { Editor } from '../kube/editor.ts';
import { keyOf } from '../kube/objects.ts';
import { TofuClient } from '../runner/protocol/client.ts';
import type { RunnerEvent } from '../runner/protocol/events.ts';
import type { Session } from '../runner/protocol/runner.ts';
import type { Rerun } from '../scheduler/queue.ts';
import { backoffMs, pollDelayMs } from '../scheduler/timing.ts';
import { failureOf } from '../state/record/record.ts';
import type { StoredRecord } from '../state/store.ts';
import type { Context, Services } from './context.ts';
import type { ReconcileControl } from './control.ts';
import type { Managed } from './model/managed.ts';
import type { Outcome } from './model/outcome.ts';
import { reconcile } from './reconcile.ts';
import { outcomeOfError } from './report/failure.ts';
import { closeHistory } from './report/history.ts';
import { Reporter } from './report/reporter.ts';
import { RunRecorder } from './run/recorder.ts';

const OTHER_RUN_RECHECK_MS = 2000;

/** Gives one reconcile what it needs, runs it, publishes what came of it, and says when the next is due. */
export async function runReconcile(
  services: Services,
  workspace: Workspace,
  { peers, cache, control, leaveSlot }: Pick<Context, 'peers' | 'cache' | 'leaveSlot'> & { control: ReconcileControl },
): Promise<Rerun | undefined> {
  const { settings, client, store, policies } = services;
  const { metadata, spec } = workspace;
  const { signals, timeoutMs, log } = control;
  const editor = new Editor(client, familyOf(metadata).workspace, workspace);
  const permissions = { ...permissionsOf(workspace, settings.managementPolicies), planOnly: settings.planOnly };
  const redactor = new Redactor();
  const recorder = new RunRecorder(store.historyOf(workspace), redactor, log);
  const reporter = new Reporter({ ...services, editor, redactor, log, timeoutMs, inSyncAt: cache.inSyncAt });
  const pollMs = pollIntervalMs(workspace) ?? settings.pollMs;
  const host = { ...services.host, log };
  const sessions: Session[] = [];
  let record: StoredRecord | undefined;
  let attemptBefore: string | undefined;

  const load = async (): Promise<Managed> => {
    if (record) await record.reload();
    else {
      record = await store.load(metadata);
      reporter.setRecord(record);
      attemptBefore = lastAttemptOf(record);
    }
    return { workspace, permissions, editor, record };
  };
  const onEvent = (event: RunnerEvent): void => {
    if (event.type === 'timing') reporter.note(event);
    if (event.type !== 'log') return;
    recorder.transcript.add(event.text);
    if (spec.forProvider.enableTofuCLILogging) log.info({ operation: event.operation }, redactor.mask(event.text));
  };
  const use = (session: Session): TofuClient => {
    sessions.push(session);
    return new TofuClient(session, { signals, redactor, onEvent });
  };

  try {
    if (!cache.wasReconciled && !isPreview(workspace)) services.metrics.managed.reconcileBegan(workspace);
    cache.wasReconciled = true;
    const context = {
      workspace,
      permissions,
      editor,
      load,
      directory: { uid: metadata.uid, owner: { namespace: metadata.namespace, name: metadata.name } },
      use,
      leaveSlot,
      redactor,
      signals,
      client,
      host,
      peers,
      policies,
      recorder,
      pollMs,
      timeoutMs,
      cache,
    };
    const ending = await reporter
      .follow(reconcile(context))
      .catch((error: unknown) => outcomeOfError(workspace, error, signals.applies.aborted));
    if (ending.next !== 'turn') host.pods.withdraw(keyOf(metadata));
    const outcome = await reporter.finish(ending);
    await closeHistory(recorder, { before: workspace, after: editor.latest }, outcome, redactor);
    log.debug({ next: outcome.next, upToDate: outcome.upToDate?.reason }, 'reconciled');

    cache.waitsOnPolicies =
      outcome.upToDate?.reason === 'PolicyDenied' || editor.latest.status?.atProvider?.plan !== undefined;
    if (outcome.upToDate?.reason === 'NoChanges') cache.inSyncAt = Date.now();
    // After a failed apply the record says how long to wait, so the next reconcile comes at once and shows that.
    if (lastAttemptOf(record) !== attemptBefore) cache.failures = 0;
    if (outcome.next !== 'turn') cache.failures = outcome.next === 'retry' ? cache.failures + 1 : 0;
    return rerunAfter(outcome, cache.failures, pollDelayMs(pollMs, settings.pollJitterMs, Math.random()));
  } finally {
    await Promise.all(sessions.map((session) => session.close()));
  }
}

function lastAttemptOf(record: StoredRecord | undefined): string | undefined {
  return record && failureOf(record.value)?.attempts?.lastAt;
}

function rerunAfter({ next, wakeAt }: Outcome, failures: number, pollMs: number): Rerun | undefined {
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
      return { urgency: 'retry', afterMs: backoffMs(failures) };
    case 'turn':
    case 'poll': {
      const wakeInMs = (wakeAt ?? Number.POSITIVE_INFINITY) - Date.now();
      return wakeInMs < pollMs
        ? { urgency: 'change', afterMs: Math.max(wakeInMs, 0) }
        : { urgency: 'check', afterMs: pollMs };
    }
  }
}
