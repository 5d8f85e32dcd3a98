import { keyOf, kubeTime } from '../../kube/objects.ts';
import type { PodReference } from '../../runner/protocol/pod.ts';
import type { Sighting } from '../../runner/protocol/run.ts';
import type { DirectoryName, Session } from '../../runner/protocol/runner.ts';
import { placeOf, type Run } from '../../state/record/record.ts';
import type { StoredRecord } from '../../state/store.ts';
import { noteRunDead, noteRunSignalled } from '../../state/transitions/runs.ts';
import type { WorkspaceCache } from '../model/cache.ts';
import { normalEvent, type Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import type { Outcome } from '../model/outcome.ts';
import { flushChangedState } from '../module/flush-state.ts';
import { acceptCancel, cancelRequest } from '../requests/tokens.ts';
import { RENEWALS_PER_TTL } from './claim.ts';
import type { RunHost } from './host.ts';
import { collectLateRun } from './late-run.ts';

// A run that another reconcile began, in this pod or in another. Nothing is planned until it is known to be over.

const MISSED_RENEWALS = 3;

export function judge(run: Run, { controller, tofu }: Sighting, now: number): 'over' | 'wait' | 'interrupt' | 'kill' {
  if (run.ended || (controller === false && tofu === false)) return 'over';
  const expiresAt = Date.parse(run.expiresAt);
  if (now <= expiresAt) return 'wait';
  if (!tofu) return now > expiresAt + run.graceMs ? 'over' : 'wait';
  if (run.signalledAt) return now > Date.parse(run.signalledAt) + run.graceMs ? 'kill' : 'wait';
  // A living controller has sent the one interrupt itself, and kills when the grace is over.
  return controller && now <= expiresAt + run.graceMs ? 'wait' : 'interrupt';
}

/**
 * Whether the record has no run that may still be going. A tofu on this host that has outlived its claim is brought to
 * an end. A run of this very process counts as over, so the caller must be the only one at work on the Workspace.
 */
async function confirmRunEnded(record: StoredRecord, host: RunHost, session?: Session): Promise<boolean> {
  const { run } = record.value;
  if (!run || run.ended) return true;
  const isOver = run.inPod
    ? await hasEndedInPod(run, run.inPod.pod, host, session)
    : await hasEndedHere(run, record, host);
  return isOver && markDead(record, run);
}

/** False if the run has renewed its claim or ended while we looked. */
export function markDead(record: StoredRecord, { id, expiresAt }: Run): Promise<boolean> {
  return record.updateIf(({ run }) => run?.id === id && run.expiresAt === expiresAt, noteRunDead);
}

/** A runner stops tofu by itself when the claim runs out. Until then, and while it answers, the run is to be attached to. */
async function hasEndedInPod(run: Run, pod: PodReference, { pods }: RunHost, session?: Session): Promise<boolean> {
  const isExpired = Date.now() > Date.parse(run.expiresAt) + run.graceMs;
  if (session?.inPod?.pod.uid === pod.uid) return isExpired || session.inPod.detached?.runId !== run.id;
  const sighting = await pods.sight(pod);
  return sighting === 'ended' || (sighting !== 'alive' && isExpired);
}

async function hasEndedHere(run: Run, record: StoredRecord, { runner }: RunHost): Promise<boolean> {
  const reference = { id: run.id, process: run.process };
  const verdict = judge(run, await runner.probe(reference), Date.now());
  if (verdict === 'interrupt') {
    await record.updateIf((value) => value.run?.id === run.id, noteRunSignalled);
    await runner.stopRun(reference, 'interrupt');
  }
  // Plugins and provisioners do not end with their tofu, and could still be making things.
  if (verdict === 'kill' || verdict === 'over') await runner.stopRun(reference, 'kill');
  return verdict === 'over';
}

/** If the record has a run that may still be going, passes on any cancel, and says how to wait. */
export async function* waitForRun(
  { workspace, record }: Managed,
  host: RunHost,
  cache: Pick<WorkspaceCache, 'awaitedRun'>,
): Steps<Outcome | undefined> {
  const { run } = record.value;
  if (!run || (await confirmRunEnded(record, host))) return undefined;
  // Its pod may be shutting down and watch no more. It learns of this when it next renews its claim.
  const cancel = cancelRequest(workspace);
  if (cancel) await acceptCancel(record, cancel.token);

  const what = `the ${run.operation} that began at ${run.startedAt} on ${placeOf(run)}`;
  const until = kubeTime(new Date(Date.parse(run.expiresAt) + run.graceMs));
  if (cache.awaitedRun !== run.id)
    yield normalEvent('WaitingForRun', `Waiting for ${what}. If that pod is lost, this lasts until ${until}`);
  cache.awaitedRun = run.id;
  const trouble = await troubleWith(run, host, until);
  if (!trouble) return { next: 'soon' };
  return {
    next: 'soon',
    synced: true,
    upToDate: { reason: 'Applying', message: `${what} ${trouble}`, hold: { until } },
  };
}

/** Nothing for a run that renews its claim on time, since that writes the status itself. */
async function troubleWith({ inPod, expiresAt }: Run, host: RunHost, until: string): Promise<string | undefined> {
  const waiting = `waiting until it is known to be over, at most until ${until}`;
  if (inPod && (await host.pods.sight(inPod.pod)) === 'missing')
    return `has lost that Pod, although a new one may have its name. Its tofu may still run on the node; ${waiting}`;
  const isOverdue = Date.parse(expiresAt) - Date.now() < host.claimTtlMs * (1 - MISSED_RENEWALS / RENEWALS_PER_TTL);
  if (!isOverdue) return undefined;
  if (!inPod) return `has lost its controller; ${waiting}`;
  return Date.now() > Date.parse(until)
    ? 'is not handed over, although its claim has run out. If this lasts, delete that Pod'
    : `cannot be reached; ${waiting}`;
}

/**
 * For a directory that is not this reconcile's own: waits for its last run or stops it, and saves what that left. Gives the record,
 * which it loads once it has the directory, or nothing while a run or another reconcile may be at work.
 */
export async function flushDirectory(
  host: RunHost,
  directory: DirectoryName,
  loadRecord: () => Promise<StoredRecord>,
  pod?: PodReference,
): Promise<StoredRecord | undefined> {
  const session = await (pod ? host.pods.openIn(pod, directory) : host.runner.open(directory));
  if (!session) return undefined;
  try {
    const record = await loadRecord();
    if (!(await confirmRunEnded(record, host, session))) return undefined;
    const before = record.value;
    await collectLateRun(record, session);
    await flushChangedState(record, session);
    const subject = { workspace: keyOf(directory.owner), uid: directory.uid, recordKeptIn: record.secretName };
    if (record.value !== before)
      host.log.warn(subject, `saved a state that was left ${pod ? `in runner Pod ${pod.name}` : 'on this disk'}`);
    return record;
  } finally {
    await session.close();
  }
}
