import { describe, expect, test } from 'vitest';
import { reach } from '../../src/runner/system/liveness.ts';
import { emptyRecord } from '../../src/state/record/record.ts';
import { mayPush } from '../../src/state/record/versions.ts';
import { markMoved } from '../../src/state/transitions/moves.ts';
import { bind, releaseObject } from '../../src/state/transitions/ownership.ts';
import { beginRun, endRun, giveUpMade, noteRunDead, putClaim, refundRun } from '../../src/state/transitions/runs.ts';
import { bounded, unrecordedOf } from '../../src/workspace/run/journal.ts';
import { isOurDeadLock } from '../../src/workspace/run/locks.ts';
import { isOverwritten } from '../../src/workspace/run/overwrite.ts';
import { judge } from '../../src/workspace/run/takeover.ts';

const at = (seconds: number) => new Date(seconds * 1000).toISOString();

describe('a run whose claim ends at 100 s, with 60 s of grace', () => {
  test.each([
    ['is over once it says so', { ended: 'failed' }, [true, true], 0, 'over'],
    ['is over once both its processes are gone', {}, [false, false], 0, 'over'],
    ['goes on while its tofu does', {}, [false, true], 99, 'wait'],
    ['goes on while its controller does', {}, [true, false], 99, 'wait'],
    ['may go on elsewhere through the grace', {}, [undefined, undefined], 160, 'wait'],
    ['is over after the grace', {}, [undefined, undefined], 161, 'over'],
    ['has an orphaned tofu interrupted at the end', {}, [false, true], 101, 'interrupt'],
    ['but only once', { signalledAt: at(101) }, [false, true], 161, 'wait'],
    ['and then killed', { signalledAt: at(101) }, [false, true], 162, 'kill'],
    ['leaves the interrupt to a living controller', {}, [true, true], 160, 'wait'],
    ['unless that is frozen', {}, [true, true], 161, 'interrupt'],
  ])('%s', (_, run, [controller, tofu], now, verdict) => {
    expect(judge({ expiresAt: at(100), graceMs: 60_000, ...run }, { controller, tofu }, now * 1000)).toBe(verdict);
  });
});

test.each([
  ['the same container', {}, 'visible'],
  ['an earlier container of this pod', { pidNamespace: 'old' }, 'ended'],
  ['another pod on the host network', { podUid: 'other', pidNamespace: 'other' }, 'unknown'],
  ['another host', { host: 'other' }, 'unknown'],
])('the processes of %s', (_, theirs, expected) => {
  const ours = { host: 'h', podUid: 'p', bootId: 'b', pidNamespace: 'n' };
  expect(reach({ ...ours, ...theirs }, ours)).toBe(expected);
});

test.each([
  ['me@pod', 10, true],
  ['me@pod', 12, true],
  ['me@pod', 9, false],
  ['me@pod', 13, false],
  ['me@pod', undefined, false],
  ['me@laptop', 11, false],
])('a lock by %s at %d s is that of our run from 10 to 12 s: %s', (who, seconds, isOurs) => {
  const lock = { who, createdAt: seconds && seconds * 1000 };
  expect([isOurDeadLock(lock, { who: ['me@pod'], from: at(10), to: at(12) }), isOurDeadLock(lock, undefined)]).toEqual([
    isOurs,
    false,
  ]);
});

test.each([
  ['made and recorded', { status: 'made', id: 'new' }, 'new', true, false],
  ['made and absent', { status: 'made', id: 'new' }, undefined, false, true],
  ['made while the state has its predecessor', { status: 'made', id: 'new', replaces: 'old' }, 'old', true, true],
  ['begun as a replacement', { status: 'started', replaces: 'old' }, 'old', true, true],
  ['begun, and recorded after our last news', { status: 'started', replaces: 'old' }, 'new', true, false],
  ['refused by the provider', { status: 'failed' }, undefined, false, false],
  ['cancelled by the interrupt', { status: 'failed' }, undefined, true, true],
])('a resource that was %s', (_, creation, idInState, wasInterrupted, isUnrecorded) => {
  const state = { resources: idInState ? ['a.b'] : [], ids: idInState ? { 'a.b': idInState } : {} };
  expect(unrecordedOf({ 'a.b': creation }, state, wasInterrupted)).toHaveLength(isUnrecorded ? 1 : 0);
});

test("a creation that never ended is unrecorded if the state has only an earlier run's resource there", () => {
  const state = { resources: ['a.b'], ids: { 'a.b': 'first' } };
  const lostBeside = (id: string) =>
    unrecordedOf({ 'a.b': { status: 'started' } }, state, true, [{ address: 'a.b', id }]);
  expect([lostBeside('first'), lostBeside('other')]).toEqual([[{ address: 'a.b' }], []]);
});

test('a journal that outgrows its limit keeps what is in flight and what is newest', () => {
  const made = Array.from({ length: 5000 }, (_, n) => [`a.b[${n}]`, { status: 'made', id: 'x'.repeat(200) }]);
  const journal = bounded(Object.fromEntries([['slow.one', { status: 'started' }], ...made]));
  expect(JSON.stringify(journal).length).toBeLessThanOrEqual(600_000);
  expect(['slow.one', 'a.b[0]', 'a.b[4999]'].map((address) => address in journal)).toEqual([true, false, true]);
});

describe('a state that a backend did not take', () => {
  const begun = (id: string) => {
    const record = emptyRecord({ name: 'w' });
    beginRun(id)(record);
    return record;
  };

  test.each([
    ['is pushed if its run is the last that began', 'a', [], true],
    ['is set aside once another run has begun', 'a', [beginRun('b')], false],
    ['is pushed if that run touched nothing', 'a', [beginRun('b'), refundRun(begun('a'))], true],
    ['is set aside if release 1.0 left it, and a run has begun since', undefined, [], false],
    ['is set aside if the state has moved', 'a', [markMoved({ to: 'other', externalName: 'w' })], false],
  ])('%s', (_, run, later, expected) => {
    const record = begun('a');
    for (const change of later) change(record);
    expect(mayPush(record, run)).toBe(expected);
  });

  test.each(['a', undefined])('of run %s is pushed if the record knows of no run', (run) => {
    expect(mayPush(emptyRecord({ name: 'w' }), run)).toBe(true);
  });
});

describe("a backend's state with a higher serial than the last apply left", () => {
  const [minute, day] = [60_000, 24 * 3600_000];
  const ago = (ms: number) => new Date(Date.now() - ms).toISOString();
  const run = (id: string, more = {}) => ({ id, who: [], graceMs: minute, journal: {}, expiresAt: ago(0), ...more });
  const lose = (expiredMs: number) => [putClaim(run('lost', { expiresAt: ago(expiredMs) })), noteRunDead];
  const lost = lose(2 * minute);
  const made = [beginRun('next'), endRun(run('next', { journal: { 'a.b': { status: 'made', id: 'new' } } }))];
  const set = (fields: object) => (record) => Object.assign(record, fields);
  const dayLater = set({ runLostAt: ago(day + minute) });
  const checked = bind({ hasBackend: true, state: { lineage: 'l', serial: 2, resources: ['a.b'], outputs: {} } });
  const refunded = (record) => {
    const before = structuredClone(record);
    for (const change of [beginRun('idle'), endRun(run('idle')), refundRun(before)]) change(record);
  };
  const binding = { lineage: 'l', hasBackend: true, last: { serial: 2, resources: 1 } };

  test.each([
    ['is an overwrite if it lacks what was made after a lost run', [...lost, ...made], { 'a.b': 'old' }, true],
    ['is one after a run that touched nothing, too', [...lost, ...made, refunded], {}, true],
    ["is a person's if it has that under any address", [...lost, ...made], { 'a.c': 'new', 'a.d': 'more' }, false],
    ["is a person's if no run was lost", made, {}, false],
    ["is a person's if the lost run was seen to end before its claim ran out", [...lose(0), ...made], {}, false],
    ["is a person's if the run was lost over a day before", [dayLater, ...made], {}, false],
    ["is a later run's, which may have deleted it", [...lost, ...made, beginRun('later')], {}, false],
    ['may have it without an `id`', [...lost, ...made], { 'a.b': undefined }, false],
    ['stays one while no check passes', [...lost, ...made, dayLater], {}, true],
    ['is one after a check that passed', [...lost, ...made, checked], {}, true],
    ["is a person's after a check that passed a day later", [...lost, ...made, dayLater, checked], {}, false],
    ['is not missed by a later Workspace', [...lost, ...made, releaseObject(undefined, false), checked], {}, false],
    ['has been acknowledged', [...lost, ...made, giveUpMade([])], {}, false],
    [
      'is no concern if the state is kept',
      [...lost, ...made, set({ binding: { ...binding, hasBackend: false } })],
      {},
      false,
    ],
  ])('%s', (_, history, ids, expected) => {
    const record = { ...emptyRecord({ name: 'w' }), binding };
    for (const change of history) change(record);
    expect(isOverwritten(record, { lineage: 'l', serial: 9, resources: Object.keys(ids), ids })).toBe(expected);
  });
});
