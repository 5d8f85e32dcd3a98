import { CANCEL } from '../api/annotations.ts';
import { familyOf } from '../api/kinds.ts';
import { annotation } from '../crossplane/annotations.ts';
import { permissionsOf } from '../crossplane/policies.ts';
import { formatDuration, LONGEST_TIMER_MS, parseDuration } from '../duration.ts';
import { messageOf } from '../errors.ts';
import { forwardAbort, Interruption } from '../interruption.ts';
import { Editor } from '../kube/editor.ts';
import { keyOf } from '../objects.ts';
import type { Rerun } from '../scheduler/queue.ts';
import { every } from '../timers.ts';
import { Redactor } from '../tofu/masking/redactor.ts';
import { Workdir } from '../workdir/workdir.ts';
import type { Pass } from './pass.ts';
import { reconcile } from './reconcile.ts';
import { Chronicle } from './report/chronicle.ts';
import { outcomeOf, report } from './report/report.ts';
import { acceptCancel } from './steer/requests.ts';

const CANCEL_RETRY_MS = 1000;

/** How the process tells passes to end: first those that lose nothing by it, later the applies. */
export interface StopSignals {
  plans: AbortSignal;
  applies: AbortSignal;
}

/** Gives a pass what it needs, and ends all of that with it. */
export async function runPass(
  given: Pick<Pass, 'services' | 'workspace' | 'memory' | 'fleet' | 'wake'>,
  stop: StopSignals,
): Promise<Rerun | undefined> {
  const { services, workspace, memory } = given;
  const { settings, client, layout } = services;
  const { metadata } = workspace;
  const plans = new AbortController();
  const applies = new AbortController();
  const links = [
    forwardAbort(stop.plans, plans),
    forwardAbort(stop.applies, applies),
    forwardAbort(applies.signal, plans),
  ];
  const ownTimeoutMs = parseDuration(workspace.spec.forProvider.timeout ?? '');
  const timeoutMs = Math.min(ownTimeoutMs ?? settings.timeoutMs, LONGEST_TIMER_MS);
  const timedOut = `timed out after ${formatDuration(timeoutMs)} (${ownTimeoutMs ? 'forProvider.timeout' : '--timeout'})`;
  const timeout = setTimeout(() => applies.abort(new Interruption('timeout', timedOut)), timeoutMs);
  const log = services.log.child({ workspace: keyOf(metadata), uid: metadata.uid });
  const redactor = new Redactor();
  const workdir = new Workdir(layout, metadata.uid);
  const pass: Pass = {
    ...given,
    editor: new Editor(client, familyOf(metadata).workspace, workspace),
    permissions: permissionsOf(workspace, settings.managementPolicies),
    workdir,
    memoryShare: services.memoryGuard.shareFor({
      directory: workdir.path,
      scratch: workdir.scratch,
      interrupt: (what, reason) => (what === 'apply' ? applies : plans).abort(reason),
    }),
    log,
    redactor,
    record: services.store.recordOf(metadata),
    chronicle: new Chronicle(services.store.historyOf(workspace), redactor, log),
    shutdown: stop.plans,
    startedAt: Date.now(),
    timeoutMs,
    signal: plans.signal,
    applySignal: applies.signal,
    findings: { atProvider: {}, events: [], notices: [], hold: {} },
  };
  const ended = new AbortController();
  const cancel = (token: string): void => {
    if (token === annotation(workspace, CANCEL)?.trim()) return;
    const settled = new AbortController();
    links.push(forwardAbort(ended.signal, settled));
    const attempt = async (): Promise<void> => {
      try {
        if (await acceptCancel(pass, token))
          applies.abort(new Interruption('cancel', `cancelled by the annotation ${CANCEL}`));
        settled.abort();
      } catch (error) {
        log.warn({ problem: messageOf(error) }, 'cannot cancel yet');
      }
    };
    void every(CANCEL_RETRY_MS, settled.signal, attempt, 0);
  };
  memory.running = {
    cancel,
    handOver: () => plans.abort(new Interruption('handover', 'another pod serves the Workspace now')),
  };
  try {
    services.metrics.managed.passBegan(workspace);
    const outcome = await reconcile(pass).catch((error: unknown) => outcomeOf(pass, error));
    return await report(pass, outcome);
  } finally {
    clearTimeout(timeout);
    ended.abort();
    memory.running = undefined;
    pass.memoryShare.end();
    for (const unlink of links) unlink();
    await pass.workdir.close();
  }
}
