import { type Fault, isFreeze } from './faults.ts';
import type { Wish } from './users.ts';
import type { Verdicts } from './verdicts.ts';
import type { Dossier, SeenRun } from './witness.ts';
import { type Mark, RESOURCE_TYPES, RESOURCES } from './world.ts';

// Holds the ledger against what was asked for and what was stored.

/** A runner's word that the provider has left a run, as a replica does when the Workspace goes to one that has joined. */
export interface Detachment {
  pod: string;
  workspace: string;
  at: number;
}

export interface Evidence {
  wishes: Map<string, Wish>;
  marks: Mark[];
  existing: Set<string>;
  faults: Fault[];
  detachments: Detachment[];
  dossierOf: (workspace: string) => Dossier;
  claimTtlMs: number;
  /** Whether a pod had the CPU that it needed. If not, any moment of a run may have been like a freeze. */
  isMeasured: boolean;
}

export type Known = Pick<Evidence, 'faults' | 'dossierOf' | 'claimTtlMs'>;

/** One tofu process at work on one Workspace. */
interface Span {
  first: Mark;
  last: Mark;
}

const JOURNAL_LAG_MS = 2000;
/** How long after a fault a run may still be without a controller. */
const REATTACH_MS = 5000;
/** From the last look at the record to the removal of the finalizer. */
const FINALIZER_LAG_MS = 2000;

/** Call when all has converged. */
export function audit(evidence: Evidence, verdicts: Verdicts): void {
  for (const wish of evidence.wishes.values()) {
    const marks = evidence.marks.filter(({ workspace }) => workspace === wish.name);
    const spans = spansOf(marks);
    checkRemovals(wish, marks, verdicts);
    for (const loss of evidence.dossierOf(wish.name).dropped)
      verdicts.fail(`${wish.name}: ${loss} went unacknowledged`);
    checkOverlaps(spans, evidence, verdicts);
    if (!wish.deletedAt) checkWantedExist(wish, marks, evidence, verdicts);
    for (const mark of marks) {
      if (mark.event !== 'making' || !evidence.existing.has(mark.id)) continue;
      const span = spans.find(({ first }) => isSameProcess(first, mark));
      checkAccountedFor(wish, mark, span, evidence, verdicts);
    }
  }
}

/** The runs of a Workspace that were frozen for longer than their claim, and were recorded as interrupted. */
export function runsThatWokeLate(workspace: string, { faults, dossierOf, claimTtlMs }: Known): SeenRun[] {
  return [...dossierOf(workspace).runs.values()].filter(
    ({ ended, process, startedAt, expiresAt }) =>
      ended === 'interrupted' &&
      faults.some(
        ({ kind, pod, from, to }) =>
          isFreeze(kind) &&
          pod === process.host &&
          to - from > claimTtlMs &&
          Date.parse(startedAt) < to &&
          from < Date.parse(expiresAt),
      ),
  );
}

const isSameProcess = (a: Mark, b: Mark) => a.tofuPid === b.tofuPid && a.run === b.run;
const describe = ({ workspace, resource, version, id, pod, at }: Mark) =>
  `${workspace} ${resource} v${version} ${id} (${pod} at ${at})`;

function spansOf(marks: Mark[]): Span[] {
  const firsts = marks.filter((mark) => marks.find((other) => isSameProcess(mark, other)) === mark);
  return firsts.map((first) => ({ first, last: marks.findLast((other) => isSameProcess(first, other)) }));
}

function checkRemovals({ versions, deletedAt = Infinity }: Wish, marks: Mark[], verdicts: Verdicts): void {
  for (const mark of marks.filter(({ event }) => event === 'removing')) {
    const unwantedFrom = Math.min(deletedAt, versions[mark.resource][mark.version + 1] ?? Infinity);
    if (mark.at < unwantedFrom) verdicts.fail(`destroyed while wanted: ${describe(mark)}`);
  }
}

function checkOverlaps(
  spans: Span[],
  { faults, claimTtlMs, dossierOf, isMeasured }: Evidence,
  verdicts: Verdicts,
): void {
  for (const [n, { first, last }] of spans.entries()) {
    for (const { first: intruder } of spans.slice(n + 1).filter((later) => later.first.at < last.at)) {
      // A run that was frozen before its first mark makes that mark after its successor's.
      const late = [first, intruder].find((mark) => {
        const run = dossierOf(mark.workspace).runs.get(mark.run);
        const wasFrozen = faults.some(
          ({ kind, pod, from, to }) =>
            isFreeze(kind) &&
            pod === mark.pod &&
            Date.parse(run?.startedAt) < from &&
            from < intruder.at &&
            // Once it is awake and has been interrupted, tofu has as long again to end.
            to + claimTtlMs > first.at &&
            to - from > claimTtlMs,
        );
        const isStarved = !isMeasured && Date.parse(run?.startedAt) < first.at;
        return (wasFrozen || isStarved) && run?.ended === 'interrupted';
      });
      if (late) verdicts.count('overlap: after a freeze past the claim, reported', late.run);
      else verdicts.fail(`applies overlap: ${describe(intruder)} began before ${describe(last)}`);
    }
  }
}

function checkWantedExist(wish: Wish, marks: Mark[], { existing, dossierOf }: Evidence, verdicts: Verdicts): void {
  const { current } = dossierOf(wish.name);
  for (const resource of RESOURCES) {
    const version = wish.versions[resource].length - 1;
    const isIt = (mark: Mark) => mark.resource === resource && mark.version === version && current.has(mark.id);
    if (!marks.some((mark) => isIt(mark) && existing.has(mark.id)))
      verdicts.fail(
        `${wish.name} has converged, but ${resource} v${version} is not both in its state and in the world`,
      );
  }
}

function checkAccountedFor(wish: Wish, mark: Mark, span: Span, evidence: Evidence, verdicts: Verdicts): void {
  const { id, run, resource } = mark;
  const { current, everCurrent, tainted, aside, reported, adriftSince, overwritten } = evidence.dossierOf(wish.name);
  const count = (kind: string) => verdicts.count(`stray: ${kind}`, id);
  if (current.has(id) && !wish.deletedAt) return;
  // tofu destroys a tainted resource without running its provisioner, so the file stays.
  if (tainted.has(id) && everCurrent.has(id)) verdicts.count('tainted, then destroyed without its provisioner', id);
  else if (current.has(id) && adriftSince + FINALIZER_LAG_MS > (wish.lastSeenAt ?? 0))
    count('in a state that was saved after the deletion, and is kept');
  else if (overwritten.has(id)) count('in a state that a late tofu wrote over, which was reported');
  else if (everCurrent.has(id) && !wasWrittenInTurn(mark, evidence))
    verdicts.fail(`saved state was lost: ${describe(mark)}`);
  else if (aside.has(id)) count('in a side version');
  else if (reported.has(id) || RESOURCE_TYPES.some((type) => reported.has(`${run} ${type}.${resource}`)))
    count('listed as unrecorded');
  else {
    const why = whyUnreported(mark, span, evidence);
    if (why) count(`unreported, ${why}`);
    else verdicts.fail(`exists, but is in no state and was not reported: ${describe(mark)}`);
  }
}

/**
 * Whether a tofu that woke late wrote to a backend while its successor's run was open, and one of the two made this.
 * The later write stays, and what only the other had must then be listed.
 */
function wasWrittenInTurn({ workspace, run, id }: Mark, evidence: Evidence): boolean {
  const { hasBackend, runs, savedAt, closedAt } = evidence.dossierOf(workspace);
  const lateRuns = runsThatWokeLate(workspace, evidence);
  const lateMarks = evidence.marks.filter((mark) => mark.event === 'making' && lateRuns.includes(runs.get(mark.run)));
  return (
    hasBackend &&
    lateMarks.some((late) =>
      [...runs].some(([successor, { startedAt }]) => {
        const at = savedAt.get(late.id);
        const isOpen = successor !== late.run && Date.parse(startedAt) <= at && at <= closedAt.get(successor);
        return isOpen && (late.id === id || successor === run);
      }),
    )
  );
}

/** The cases that docs/explanation/state.md leaves out of its promises. Each needs a kill that ended this very run. */
function whyUnreported(mark: Mark, { first, last }: Span, evidence: Evidence): string | undefined {
  const [{ at, pod }, { faults, dossierOf, isMeasured }] = [mark, evidence];
  const run = dossierOf(first.workspace).runs.get(first.run);
  if (run?.ended !== 'interrupted') return undefined;
  const outages = faults.filter((fault) => !fault.pod);
  // The provider needs a moment to find the API server again.
  const isAway = (time: number) => outages.some(({ from, to }) => from - JOURNAL_LAG_MS <= time && time <= to + 1000);
  const kills = faults.filter((fault) => fault.pod === pod && /kill|wipe/.test(fault.kind));
  const lagMs = isMeasured ? JOURNAL_LAG_MS : Infinity;
  // A pod stores no journal while it is frozen, so that time does not count.
  const freezes = faults.filter((fault) => fault.pod === pod && isFreeze(fault.kind));
  const awakeMs = (until: number) =>
    freezes.reduce((ms, { from, to }) => ms - Math.max(0, Math.min(to, until) - Math.max(from, at)), until - at);
  if (kills.some(({ from }) => at <= from && awakeMs(from) <= lagMs)) return 'begun just before a kill';
  const claimedAt = Date.parse(run.startedAt);
  if (kills.some(({ kind, from }) => kind === 'kill-controller' && claimedAt <= from && from < at))
    return 'begun by a tofu that outlived its controller';
  const nextKill = kills.find(({ from }) => at <= from);
  if (run.inPod && nextKill && wasUnfollowed(mark, nextKill.from, lagMs, evidence))
    return 'begun in a runner that no controller followed, then killed';
  if (isAway(at) && kills.some(({ from }) => at <= from && (from <= last.at + JOURNAL_LAG_MS || isAway(from))))
    return 'begun while the API server was away, then killed';
  return undefined;
}

/**
 * A runner's journal gets into the record only through a controller. This says whether the two were parted before the
 * mark was stored, and until `killedAt` no controller followed the run or had an undisturbed chance to.
 */
function wasUnfollowed({ workspace, run, at, pod }: Mark, killedAt: number, lagMs: number, known: Evidence): boolean {
  const dossier = known.dossierOf(workspace);
  const claims = dossier.claims.filter((claim) => claim.run === run);
  // A replica with a full disk goes on following its runs.
  const faults = known.faults.filter(({ kind }) => kind !== 'fill-disk');
  const detachments = known.detachments
    .filter((each) => each.pod === pod && each.workspace === workspace)
    .map((each) => ({ from: each.at, to: each.at }));
  const ofRunner = faults.filter((fault) => fault.pod === pod);
  const ofHolders = faults.filter((fault) => claims.some(({ host }) => host === fault.pod));
  const ofApi = faults.filter((fault) => !fault.pod);
  const ofReplicas = faults.filter((fault) => fault.pod?.startsWith('pod-'));

  const wasCutOff = overlaps(
    [...ofRunner, ...ofHolders, ...detachments],
    at - REATTACH_MS,
    Math.min(killedAt, at + lagMs),
  );

  const renewals = claims
    .map((claim) => ({ ...claim, at: claim.expiresAt - known.claimTtlMs }))
    .filter((renewal) => at <= renewal.at && renewal.at <= killedAt);
  const wasFollowedAgain = renewals.some((first, n) => {
    const last = renewals.findIndex((later, m) => m > n && later.at >= first.at + lagMs);
    if (last < 0 || renewals.slice(n, last + 1).some(({ instance }) => instance !== first.instance)) return false;
    const ofHolder = ofHolders.filter((fault) => fault.pod === first.host);
    return !overlaps([...ofRunner, ...ofApi, ...ofHolder], first.at, renewals[last].at);
  });

  // An attach waits for its retry and for a slot, so it has no promised time. One claim's length without a fault is
  // a tolerance, which catches a run that no provider comes back to.
  // Any replica may be the one that the Workspace goes to next.
  const delays = [...ofRunner, ...ofApi, ...ofReplicas, ...detachments];
  const wasAttachOverdue = [at, ...delays.map(({ to }) => to + 1)].some((from) => {
    const due = from + known.claimTtlMs + lagMs;
    return at <= from && due < killedAt && !overlaps(delays, from, due);
  });

  // Whoever closed the run while its runner was within reach has had the whole journal.
  const closedAt = dossier.closedAt.get(run) ?? Infinity;
  const wasCollected = closedAt < killedAt && !overlaps(ofRunner, closedAt - REATTACH_MS, closedAt);

  return wasCutOff && !wasFollowedAgain && !wasAttachOverdue && !wasCollected;
}

const overlaps = (periods: { from: number; to: number }[], start: number, end: number): boolean =>
  periods.some(({ from, to }) => from < end && start <= to);
