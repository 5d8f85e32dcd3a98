import { countsOf, formatCounts } from '../../api/counts.ts';
import { conditionOf } from '../../crossplane/conditions.ts';
import { during } from '../../crossplane/failure.ts';
import { explain, findCause, messageOf } from '../../errors.ts';
import { Interruption } from '../../interruption.ts';
import { kubeTime } from '../../objects.ts';
import type { Claim } from '../../state/claim.ts';
import { beginApply, noteApplied } from '../../state/transitions/applied.ts';
import { spendApproval, useToken } from '../../state/transitions/requests.ts';
import { noteFailure } from '../../state/transitions/runs.ts';
import { listSome } from '../../text.ts';
import { every } from '../../timers.ts';
import { TofuError } from '../../tofu/diagnostics.ts';
import { createdBy, outlineOf, subjectsOf } from '../../tofu/plan.ts';
import type { State } from '../../tofu/state.ts';
import { type Clearance, isApproved } from '../decide.ts';
import type { Pass, Site } from '../pass.ts';
import { lastApplyOf } from '../report/chronicle.ts';
import { recordEvent } from '../report/events.ts';
import { waitForMemory } from '../report/slow.ts';
import { publishable, writeStatus } from '../report/status.ts';
import { keepsakesOf } from '../site/keepsakes.ts';
import type { Request } from '../steer/requests.ts';
import {
  acquireClaim,
  type ClaimedRun,
  isStillWanted,
  NothingTouched,
  runClaimed,
  unlessDestroying,
} from './claimed.ts';
import { ProgressMeter } from './progress.ts';

const OPERATIONS = {
  create: { ready: 'Creating', reason: 'CreatedExternalResource', noun: 'creation', verb: 'apply' },
  update: { ready: undefined, reason: 'UpdatedExternalResource', noun: 'update', verb: 'apply' },
  delete: { ready: 'Deleting', reason: 'DeletedExternalResource', noun: 'deletion', verb: 'destroy' },
} as const;

export interface Job {
  operation: keyof typeof OPERATIONS;
  clearance: Clearance;
  /** The state that the plan was made against. */
  state: State;
  /** The request to replace that the plan answers. */
  replacing?: Request | undefined;
  /** It only brings outputs up to date that change by themselves, which can happen at every poll. */
  isRefresh?: boolean;
}

const LIVE_LOG_INTERVAL_MS = 2000;
const PROGRESS_INTERVAL_MS = 10_000;
const SHOW_MS = 60_000;
const SHUTDOWN_SHOW_MS = 3000;

/**
 * Applies a plan under a claim, and returns the new state once it is saved. If the object or the state has changed
 * since the plan was made, says how to go on instead.
 */
export function apply(pass: Pass, site: Site, job: Job): Promise<State | 'again' | 'retry'> {
  const { operation, clearance, state, replacing } = job;
  const { verb } = OPERATIONS[operation];
  return during(operation, async () => {
    await waitForMemory(pass, () => pass.memoryShare.beginApply(pass.signal));
    if (!(await isStillWanted(pass))) return 'again';
    const claim = await acquireClaim(
      pass,
      verb,
      state,
      await keepsakesOf(pass, site).catch(unlessDestroying(pass)),
      beginApply(site.written),
      replacing && useToken(replacing),
      isApproved(clearance) && spendApproval(clearance.planId),
    );
    if (typeof claim === 'string') return claim;
    try {
      const applied = await explain(contextOf(job), () =>
        pass.services.metrics.time(verb, () => runInView(pass, site, job, claim)),
      );
      conclude(pass, site, job, 'Succeeded');
      reportSuccess(pass, job);
      return applied;
    } catch (error) {
      const refusal = findCause(error, NothingTouched);
      if (refusal) pass.chronicle.dropUnlessWritten();
      else conclude(pass, site, job, findCause(error, TofuError) ? 'Failed' : 'Interrupted', error);
      if (refusal?.isPlanStale) return 'retry';
      throw error;
    }
  });
}

const contextOf = ({ operation }: Job): string => `cannot ${OPERATIONS[operation].verb} tofu configuration`;

/** What the record is to say when the run has ended. */
function resultsOf(pass: Pass, site: Site, job: Job, claim: Claim): Pick<ClaimedRun, 'onSuccess' | 'onFailure'> {
  return {
    onSuccess: [noteApplied({ applied: site.desired, written: site.written })],
    onFailure: (error) => {
      const message = publishable(pass, `${contextOf(job)}: ${messageOf(error)}`);
      // A run that a person or the pod's own trouble has stopped says nothing about the module.
      const isAttempt = ['timeout', 'memory'].includes(findCause(error, Interruption)?.kind ?? 'timeout');
      // From here on the record says how long to wait, so the next pass comes at once and shows that.
      if (isAttempt) pass.memory.failures = 0;
      return noteFailure(
        { run: claim.runId, operation: job.operation, message },
        isAttempt ? job.clearance.request : undefined,
      );
    },
  };
}

/** Runs the apply while people can follow it in the status and the log. */
async function runInView(pass: Pass, site: Site, job: Job, claim: Claim): Promise<State> {
  const { workspace, findings, chronicle } = pass;
  const { plan, rules } = job.clearance;
  const showApplying = (): Promise<void> =>
    writeStatus(pass, { ready: OPERATIONS[job.operation].ready, upToDate: { reason: 'Applying' } });
  // While a lock is held, saying so on every attempt would flip the status back and forth and fill the history.
  const wasLocked = conditionOf(workspace, 'UpToDate')?.reason === 'StateLocked';
  if (!wasLocked && !job.isRefresh) await showApplying().catch(() => {});
  await announce(pass, job, claim);

  const meter = new ProgressMeter(plan);
  const ended = new AbortController();
  let progressAt = Number.NEGATIVE_INFINITY;
  const showing = every(LIVE_LOG_INTERVAL_MS, ended.signal, async () => {
    if (wasLocked && !claim.hasBegun) return;
    await chronicle.flush();
    if (performance.now() - progressAt < PROGRESS_INTERVAL_MS) return;
    findings.atProvider.progress = meter.read((text) => pass.redactor.mask(text));
    await showApplying();
    progressAt = performance.now();
  });
  const run = { before: job.state, creates: createdBy(plan), ...resultsOf(pass, site, job, claim) };
  // A clean plan needs no provider to do anything, and planning again could find changes that nobody has decided on.
  const applied = rules.applyMode === 'Direct' && plan.hasChanges ? { ...plan, file: undefined } : plan;
  try {
    return await runClaimed(pass, site, claim, run, ({ onMessage, ...control }) =>
      site.tofu.apply(applied, {
        ...control,
        onMessage: (message) => {
          onMessage?.(message);
          meter.note(message);
        },
      }),
    );
  } finally {
    ended.abort();
    await showing;
    findings.atProvider.progress = undefined;
  }
}

async function announce(pass: Pass, { operation, clearance, isRefresh }: Job, claim: Claim): Promise<void> {
  const { plan, planId, failures, request } = clearance;
  const { plan: status = {}, revision } = pass.findings.atProvider;
  const { verb } = OPERATIONS[operation];
  const { generation } = pass.workspace.metadata;
  // The first failure has an entry of its own, and the retries share the next.
  const series = failures ? request : isRefresh ? `${request} outputs` : undefined;
  const facts = { planId, generation, revision, ...countsOf(status), series, run: claim.runId };
  pass.chronicle.begin({ ...facts, operation: verb, result: 'Running', startedAt: kubeTime() }, outlineOf(plan));
  const summary = formatCounts(status);
  const message = `Starting to ${verb} ${summary}: ${listSome(subjectsOf(plan), 10) || 'only the state'}`;
  await recordEvent(pass, { type: 'Normal', reason: 'ApplyStarted', message });
  pass.log.info({ operation, plan: summary, planId }, 'applying');
}

function conclude(
  pass: Pass,
  { tofu }: Site,
  { operation, clearance: { plan } }: Job,
  result: string,
  failure?: unknown,
): void {
  const { services, workspace, chronicle, redactor } = pass;
  const error = failure === undefined ? undefined : publishable(pass, messageOf(failure));
  // Its own time, since the pass's may be what ran out.
  const renderPlan = (): Promise<string> =>
    tofu.show(plan, AbortSignal.timeout(pass.shutdown.aborted ? SHUTDOWN_SHOW_MS : SHOW_MS));
  const run = chronicle.note(
    { operation: OPERATIONS[operation].verb, result, error, finishedAt: kubeTime() },
    plan.file ? renderPlan : undefined,
  );
  pass.findings.atProvider.lastApply = lastApplyOf(run);
  if (plan.hasChanges) services.changeLog?.send({ workspace, operation, error, mask: (text) => redactor.mask(text) });
}

function reportSuccess({ findings, services, workspace, memory }: Pass, { operation, clearance }: Job): void {
  const { reason, noun } = OPERATIONS[operation];
  findings.atProvider.plan = undefined;
  if (operation === 'update' && !clearance.plan.hasChanges) {
    const message = 'Wrote the state under the new configuration, which changes no resource';
    findings.events.push({ type: 'Normal', reason: 'StateRewritten', message });
    return;
  }
  findings.events.push({ type: 'Normal', reason, message: `Successfully requested ${noun} of external resource` });
  if (operation === 'update') services.metrics.managed.updated(workspace, memory.inSyncAt);
}
