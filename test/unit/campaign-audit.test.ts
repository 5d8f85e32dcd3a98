import { expect, test } from 'vitest';
import { audit, runsThatWokeLate } from '../soak/audit.ts';
import type { Fault } from '../soak/faults.ts';
import { isLockOfStruckInit, waitsForStrayParts, whyPartIsLeft } from '../soak/left-by-faults.ts';
import { Verdicts } from '../soak/verdicts.ts';
import { Dossier } from '../soak/witness.ts';
import type { Mark } from '../soak/world.ts';

// A checker that passes everything would pass the campaign too.

const DELETED_AT = 100_000;

function mark(at: number, event: Mark['event'], run = 'first', pod = 'pod-1'): Mark {
  return { at, event, workspace: 'w', resource: 'lasting', version: 0, id: `by-${run}`, pod, tofuPid: 1, run };
}

function fault(kind: Fault['kind'], from: number, to = from + 1000, pod = 'pod-1'): Fault {
  return { kind, from, to, pod: kind.endsWith('-api') ? undefined : pod, applies: 1 };
}

function judge({
  marks = [mark(10_000, 'making')],
  faults = [],
  detachments = [],
  exists = true,
  id = 'by-first',
  stored = (_: Dossier) => {},
}) {
  const [verdicts, dossier] = [new Verdicts(), new Dossier()];
  const startedAt = new Date(9000).toISOString();
  dossier.runs.set('first', { startedAt, ended: 'interrupted', process: { host: 'pod-1' }, journal: {} });
  stored(dossier);
  const versions = { lasting: [0], changing: [0], drifting: [0] };
  const wishes = new Map([['w', { name: 'w', path: '', versions, deletedAt: DELETED_AT, lastSeenAt: DELETED_AT }]]);
  const existing = new Set(exists ? [id] : []);
  const known = { faults, dossierOf: () => dossier, claimTtlMs: 9000 };
  audit({ ...known, wishes, marks, existing, detachments, isMeasured: true }, verdicts);
  return [...[...verdicts.failures].map((failure) => `FAIL ${failure}`), ...Object.keys(verdicts.counts)].join();
}

function holdIn(dossier: Dossier, adriftSince?: number): void {
  for (const ids of [dossier.current, dossier.everCurrent]) ids.add('by-first');
  dossier.adriftSince = adriftSince;
}

const inPod = ({ runs }: Dossier) => Object.assign(runs.get('first'), { inPod: {} });

/** A run in a Pod whose claim pod-2 renews at these seconds. */
const renewedAt =
  (...seconds: number[]) =>
  (dossier: Dossier) => {
    inPod(dossier);
    for (const at of seconds)
      dossier.claims.push({ run: 'first', host: 'pod-2', instance: 'a', expiresAt: at * 1000 + 9000 });
  };
const frozenHolder = [fault('freeze', 10_100, 39_000, 'pod-2'), fault('kill-runner', 45_500)];

/** A runner that is cut off, and later killed while the API server is away. Its run is closed at this time. */
const closedAt = (at: number) => ({
  faults: [fault('cut-runner', 9500, 30_000), fault('stall-api', 36_500, 50_000), fault('kill-runner', 45_000)],
  stored: (dossier: Dossier) => [inPod(dossier), dossier.closedAt.set('first', at)],
});

const leftAt = (at: number, where = {}) => ({
  faults: [fault('kill-runner', 15_000)],
  detachments: [{ pod: 'pod-1', workspace: 'w', at, ...where }],
  stored: renewedAt(9),
});

/** A backend's state has the frozen run's resource from this time on. Its successor runs from 34 to 36 s. */
const writtenAt = (at: number, isListed: boolean) => ({
  faults: [fault('freeze', 10_100, 35_000)],
  stored: (dossier: Dossier) => {
    Object.assign(dossier.runs.get('first'), { expiresAt: new Date(18_000).toISOString() });
    dossier.hasBackend = true;
    dossier.runs.set('second', { startedAt: new Date(34_000).toISOString(), process: { host: 'pod-2' }, journal: {} });
    dossier.closedAt.set('second', 36_000);
    dossier.everCurrent.add('by-first');
    dossier.savedAt.set('by-first', at);
    if (isListed) dossier.reported.add('by-first');
  },
});

/** The same, with a resource of the successor's that the write has taken out of the state. */
const writtenOverAt = (at: number, isListed: boolean) => ({
  ...writtenAt(at, false),
  id: 'by-second',
  marks: [mark(10_000, 'making'), mark(34_500, 'making', 'second', 'pod-2')],
  stored: (dossier: Dossier) => {
    writtenAt(at, false).stored(dossier);
    dossier.everCurrent.add('by-second');
    if (isListed) dossier.reported.add('by-second');
  },
});

const overlapping = [mark(10_000, 'making'), mark(30_000, 'making', 'second', 'pod-2'), mark(31_000, 'made')];

test.for([
  ['no fault', {}, /^FAIL exists/],
  ['a kill a second later', { faults: [fault('kill-pod', 11_000)] }, /^stray: unreported, begun just before/],
  ['a kill three seconds later', { faults: [fault('kill-pod', 13_000)] }, /^FAIL exists/],
  [
    'a kill a second after a freeze that began at once',
    { faults: [fault('freeze', 10_030, 20_670), fault('wipe-disk', 21_970)] },
    /^stray: unreported, begun just before/,
  ],
  [
    'a kill three seconds after that',
    { faults: [fault('freeze', 10_030, 20_670), fault('wipe-disk', 23_670)] },
    /^FAIL exists/,
  ],
  [
    'a kill just after a later freeze',
    { faults: [fault('freeze', 13_000, 23_000), fault('wipe-disk', 23_100)] },
    /^FAIL exists/,
  ],
  [
    "a kill after another pod's freeze",
    { faults: [fault('freeze', 10_030, 20_670, 'pod-2'), fault('wipe-disk', 21_970)] },
    /^FAIL exists/,
  ],
  ['a kill of another pod', { faults: [fault('kill-pod', 11_000, 12_000, 'pod-2')] }, /^FAIL exists/],
  ['a controller killed during the run', { faults: [fault('kill-controller', 9500)] }, /^stray.*outlived/],
  ['a controller killed before the run', { faults: [fault('kill-controller', 5000)] }, /^FAIL exists/],
  [
    'a runner that is killed while it is cut off',
    { faults: [fault('cut-runner', 9500, 20_000), fault('kill-runner', 15_000)], stored: inPod },
    /^stray.*no controller followed/,
  ],
  [
    'a runner that is killed while it is followed',
    { faults: [fault('kill-runner', 15_000)], stored: inPod },
    /^FAIL exists/,
  ],
  [
    'a runner whose provider came back too briefly',
    { faults: frozenHolder, stored: renewedAt(9, 40, 41) },
    /^stray.*no controller followed/,
  ],
  ['a runner whose provider came back', { faults: frozenHolder, stored: renewedAt(9, 40, 42) }, /^FAIL exists/],
  [
    'a runner that two providers each followed too briefly',
    {
      faults: frozenHolder,
      stored: (dossier) => [renewedAt(9, 40, 42)(dossier), Object.assign(dossier.claims[2], { instance: 'b' })],
    },
    /^stray.*no controller followed/,
  ],
  [
    'a runner whose provider came back into an outage',
    { faults: [...frozenHolder, fault('stall-api', 41_000)], stored: renewedAt(9, 40, 44) },
    /^stray.*no controller followed/,
  ],
  [
    'a runner whose provider came back and froze again',
    { faults: [...frozenHolder, fault('freeze', 41_000, 43_000, 'pod-2')], stored: renewedAt(9, 40, 44) },
    /^stray.*no controller followed/,
  ],
  [
    'a runner whose provider was frozen long before',
    { faults: [fault('freeze', 0, 4000, 'pod-2'), fault('kill-runner', 15_000)], stored: renewedAt(9) },
    /^FAIL exists/,
  ],
  [
    'a runner whose provider had a full disk',
    { faults: [fault('fill-disk', 9500, 20_000, 'pod-2'), fault('kill-runner', 15_000)], stored: renewedAt(9) },
    /^FAIL exists/,
  ],
  [
    'a runner that was frozen when its provider came back',
    { faults: [...frozenHolder, fault('freeze-runner', 41_000, 43_000)], stored: renewedAt(9, 40, 44) },
    /^stray.*no controller followed/,
  ],
  [
    'a runner that is killed after a fault of another replica',
    { faults: [fault('freeze', 9500, 20_000, 'pod-0'), fault('kill-runner', 15_000)], stored: renewedAt(9) },
    /^FAIL exists/,
  ],
  ['a run that one replica had just left', leftAt(10_100), /^stray.*no controller followed/],
  ['a run that one replica left and another took', { ...leftAt(10_100), stored: renewedAt(9, 12, 14) }, /^FAIL exists/],
  ['a run that was left for long', { ...leftAt(10_100), faults: [fault('kill-runner', 22_000)] }, /^FAIL exists/],
  [
    'a run that was left to a replica that froze',
    { ...leftAt(10_100), faults: [fault('freeze', 11_000, 30_000, 'pod-0'), fault('kill-runner', 22_000)] },
    /^stray.*no controller followed/,
  ],
  [
    'a run that was left for long before a replica froze',
    { ...leftAt(10_100), faults: [fault('freeze', 80_000, 95_000, 'pod-0'), fault('kill-runner', 90_000)] },
    /^FAIL exists/,
  ],
  [
    'a run that was left to a replica with a full disk',
    { ...leftAt(10_100), faults: [fault('fill-disk', 11_000, 30_000, 'pod-0'), fault('kill-runner', 22_000)] },
    /^FAIL exists/,
  ],
  [
    'a runner that is killed long after it was cut off',
    { faults: [fault('cut-runner', 9500, 20_000), fault('kill-runner', 900_000)], stored: inPod },
    /^FAIL exists/,
  ],
  ['a run that was closed after its runner was killed', closedAt(55_000), /^stray.*no controller followed/],
  ['a run that was closed while its runner was cut off', closedAt(29_000), /^stray.*no controller followed/],
  ['a run that was closed while its runner was within reach', closedAt(36_000), /^FAIL exists/],
  ['a run that was left in another runner', leftAt(10_100, { pod: 'other' }), /^FAIL exists/],
  ['a run that was left after the mark should have been stored', leftAt(13_000), /^FAIL exists/],
  ['a run whose neighbour was left', leftAt(10_100, { workspace: 'other' }), /^FAIL exists/],
  ['a runner that is only cut off', { faults: [fault('cut-runner', 9500, 20_000)], stored: inPod }, /^FAIL exists/],
  ['an outage alone', { faults: [fault('stall-api', 9000, 20_000)] }, /^FAIL exists/],
  ['a kill in an outage', { faults: [fault('stall-api', 9000, 20_000), fault('wipe-disk', 15_000)] }, /^stray.*away/],
  ['a report', { stored: ({ reported }) => reported.add('by-first') }, /^stray: listed/],
  ["another run's report", { stored: ({ reported }) => reported.add('other terraform_data.lasting') }, /^FAIL/],
  [
    'a state that had it',
    { faults: [fault('kill-pod', 11_000)], stored: ({ everCurrent }) => everCurrent.add('by-first') },
    /^FAIL saved state was lost/,
  ],
  [
    'a state that was written over, and reported',
    { stored: ({ everCurrent, overwritten }) => [everCurrent, overwritten].map((ids) => ids.add('by-first')) },
    /^stray: in a state that a late tofu/,
  ],
  ['a write on waking that was undone, and a report', writtenAt(35_100, true), /^stray: listed/],
  ['a write on waking that was undone, and no report', writtenAt(35_100, false), /^FAIL exists/],
  ["a write after the successor's run that was undone", writtenAt(37_000, true), /^FAIL saved state was lost/],
  ["a write over its run's state before that was closed, and a report", writtenOverAt(35_100, true), /^stray: listed/],
  ['such a write, and no report', writtenOverAt(35_100, false), /^FAIL exists/],
  ["a write over its run's state after that was closed", writtenOverAt(37_000, true), /^FAIL saved state was lost/],
  ['a write before the freeze that was undone', writtenAt(10_050, true), /^FAIL saved state was lost/],
  ['a state that its deletion ignored', { stored: (dossier) => holdIn(dossier) }, /^FAIL saved state was lost/],
  [
    'a late state that its deletion ignored',
    { stored: (dossier) => holdIn(dossier, DELETED_AT - 5000) },
    /^FAIL saved/,
  ],
  [
    'a dropped side version',
    { exists: false, stored: ({ dropped }) => dropped.push('side version a') },
    /^FAIL.*unacknowledged/,
  ],
  [
    'a state that came after its deletion',
    { stored: (dossier) => holdIn(dossier, DELETED_AT + 5000) },
    /^stray: in a state/,
  ],
  ['an early destroy', { exists: false, marks: [mark(DELETED_AT - 1, 'removing')] }, /^FAIL destroyed/],
  ['a destroy that was asked for', { exists: false, marks: [mark(DELETED_AT + 1, 'removing')] }, /^$/],
  ['an overlap', { exists: false, marks: overlapping }, /^FAIL applies overlap/],
  [
    'an overlap after a freeze',
    { exists: false, marks: overlapping, faults: [fault('freeze', 10_500, 30_500)] },
    /^overlap/,
  ],
  [
    'an overlap after a freeze that came before the first mark',
    {
      exists: false,
      marks: [
        mark(30_000, 'making', 'second', 'pod-2'),
        mark(31_000, 'making'),
        mark(32_000, 'made', 'second', 'pod-2'),
      ],
      faults: [fault('freeze', 9500, 30_500)],
    },
    /^overlap/,
  ],
  [
    'an overlap by a run that was claimed after the freeze',
    {
      exists: false,
      marks: [mark(8000, 'making', 'second', 'pod-2'), mark(10_000, 'making'), mark(32_000, 'made', 'second', 'pod-2')],
      faults: [fault('freeze', -2000, 8500)],
    },
    /^FAIL applies overlap/,
  ],
] as const)('the audit judges %s', ([, situation, verdict]) => {
  expect(judge(situation)).toMatch(verdict);
});

test('an unrecorded resource may leave the list unacknowledged only by coming into the state', () => {
  const dossier = new Dossier();
  dossier.review(['unrecorded a', 'unrecorded b']);
  dossier.current.add('a');
  dossier.review([]);
  expect(dossier.dropped).toEqual(['unrecorded b']);
});

test.for([
  ['a long freeze during the run', fault('freeze', 10_000, 30_000), 1],
  ['a short freeze', fault('freeze', 10_000, 15_000), 0],
  ['a freeze of another pod', fault('freeze', 10_000, 30_000, 'pod-2'), 0],
  ['a freeze after the claim had run out', fault('freeze', 20_000, 40_000), 0],
  ['a kill', fault('kill-pod', 10_000, 30_000), 0],
] as const)('whether a run woke late after %s', ([, struck, count]) => {
  const dossier = new Dossier();
  const [startedAt, expiresAt] = [9000, 18_000].map((time) => new Date(time).toISOString());
  dossier.runs.set('first', { startedAt, expiresAt, ended: 'interrupted', process: { host: 'pod-1' }, journal: {} });
  expect(runsThatWokeLate('w', { faults: [struck], dossierOf: () => dossier, claimTtlMs: 9000 })).toHaveLength(count);
});

const knowing = (struck: Fault) => ({ faults: [struck], dossierOf: () => new Dossier(), claimTtlMs: 9000 });

test.for([
  ['a freeze that ended in the same second', fault('freeze', 0, 20_900), {}, /woke/],
  ['a freeze that ended five seconds before', fault('freeze', 0, 15_000), { isDeleted: true }, /woke/],
  ['a freeze, if its record was written later', fault('freeze', 0, 15_000), { recordWrittenAt: 22_000 }, /^none/],
  ['a freeze that ended long before', fault('freeze', 0, 9000), {}, /^none/],
  ['a freeze that still lasted', fault('freeze', 0, 25_000), {}, /^none/],
  ['a kill two seconds later', fault('kill-pod', 22_000), {}, /cut short/],
  ['a restart of the API server two seconds later', fault('restart-api', 22_000), {}, /cut short/],
  ['a kill, if a replica finished the deletion', fault('kill-pod', 22_000), { isDeleted: true }, /^none/],
  ['a kill that was over before', fault('kill-pod', 15_000), {}, /^none/],
  ['a kill long after', fault('kill-pod', 31_000), {}, /^none/],
  ['a kill of a runner, which removes nothing', fault('kill-runner', 22_000), {}, /^none/],
  ['a kill, if its record was never seen', fault('kill-pod', 22_000), { recordWrittenAt: undefined }, /^none/],
] as const)('why a part that was written with its record at 20 s is left after %s', ([, struck, differences, why]) => {
  const part = { createdAt: 20_000, recordWrittenAt: 20_000, isDeleted: false, ...differences };
  expect(whyPartIsLeft(part, knowing(struck)) ?? 'none').toMatch(why);
});

test.for([
  ['is empty and has a stray part', {}, [1000], false, true],
  ['has no part', {}, [], false, false],
  ['has only a part that is overdue', {}, [4_000_000], false, false],
  ['names a blob', { inputs: { id: 'b2' } }, [1000], false, false],
  ['knows of a state in a backend', { binding: { applied: true } }, [1000], false, false],
  ['has a run', { run: {} }, [1000], false, false],
  ['a replica has said that it removed', {}, [1000], true, false],
] as const)('whether a record that %s may wait for the sweep', ([, fields, partAgesMs, isSaidToBeRemoved, mayWait]) => {
  const json = JSON.stringify({ states: [], unrecorded: [], ...fields });
  expect(waitsForStrayParts(json, [...partAgesMs], isSaidToBeRemoved)).toBe(mayWait);
});

test.for([
  ['init', 'a kill of its pod', fault('kill-pod', 21_000), true],
  ['init', 'an outage', fault('stall-api', 21_000), true],
  ['init', 'an outage long after', fault('stall-api', 26_000), false],
  ['init', 'a kill before', fault('kill-pod', 15_000), false],
  ['init', 'a kill of another pod', fault('kill-pod', 21_000, 22_000, 'pod-2'), false],
  ['init', 'a kill of the controller alone, which tofu outlives', fault('kill-controller', 21_000), false],
  ['OperationTypePlan', 'a kill of its pod', fault('kill-pod', 21_000), false],
] as const)('whether a lock that %s took at 20 s is explained by %s', ([Operation, , struck, isExplained]) => {
  const info = JSON.stringify({ Operation, Who: 'root@pod-1', Created: new Date(20_000).toISOString() });
  expect(isLockOfStruckInit(info, knowing(struck))).toBe(isExplained);
});

test('a Lease that is not locked is not the lock of an init', () => {
  expect(isLockOfStruckInit(undefined, knowing(fault('stall-api', 21_000)))).toBe(false);
});
