import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseAddressedRequest } from '../../src/api/annotations.ts';
import { revertedIn } from '../../src/runner/tofu/plan-json.ts';
import { nextOpening } from '../../src/workspace/gates/windows.ts';
import { summarizePlan } from '../../src/workspace/plan/proposal.ts';

describe('apply windows in Berlin', () => {
  const opens = (schedule: string, duration: string, now: string) =>
    new Date(nextOpening([{ schedule, duration, timeZone: 'Europe/Berlin' }], Date.parse(now)))
      .toISOString()
      .replace(':00.000', '');

  test.each([
    ['open at the first moment', '0 22 * * *', '2h', '2026-01-10T21:00Z', '2026-01-10T21:00Z'],
    ['open across midnight', '0 22 * * *', '3h', '2026-01-10T23:59Z', '2026-01-10T23:59Z'],
    ['closed at the last', '0 22 * * *', '2h', '2026-01-10T23:00Z', '2026-01-11T21:00Z'],
    ['follow the clocks forward', '0 22 * * *', '1h', '2026-03-28T23:00Z', '2026-03-29T20:00Z'],
    ['open at the jump if their hour is skipped', '30 2 * * *', '1h', '2026-03-28T23:00Z', '2026-03-29T01:00Z'],
    ['keep their length when the clocks go back', '0 1 * * *', '3h', '2026-10-25T01:59Z', '2026-10-25T01:59Z'],
    ['and then close', '0 1 * * *', '3h', '2026-10-25T02:00Z', '2026-10-26T00:00Z'],
    ['know the days of the week', '0 9 * * MON-FRI', '1h', '2026-01-10T08:30Z', '2026-01-12T08:00Z'],
  ])('%s', (_, schedule, duration, now, expected) => expect(opens(schedule, duration, now)).toBe(expected));

  test('open once for an hour that repeats', () => {
    const minutes = Array.from({ length: 24 }, (_, n) => Date.parse('2026-10-24T23:00Z') + n * 600_000);
    const window = { schedule: '30 2 * * *', duration: '20m', timeZone: 'Europe/Berlin' };
    expect(minutes.filter((now) => nextOpening([window], now) === now)).toHaveLength(2);
  });

  test.each([
    [{ schedule: 'nightly' }, '"nightly"'],
    [{ schedule: '2026-01-01T00:00:00' }, 'not a cron expression'],
    [{ schedule: '0 0 30 2 *' }, 'never opens'],
    [{ schedule: '0 0 * * *', timeZone: 'Mars/Base' }, 'Invalid time zone'],
  ])('refuse %j', (window, problem) => expect(() => nextOpening([{ duration: '1h', ...window }], 0)).toThrow(problem));
});

test('a request comes back whole, whatever its keys hold', () => {
  const address = fc
    .option(fc.string(), { nil: undefined })
    .map((key) => `module.m.a.b${key === undefined ? '' : `[${JSON.stringify(key)}]`}`);
  const property = fc.property(
    fc.stringMatching(/^[\w:.-]+$/),
    fc.array(address, { minLength: 1 }),
    (token, addresses) => {
      expect(parseAddressedRequest(`${token}:${addresses.join(', ')}\n`)).toEqual({ token, addresses });
    },
  );
  fc.assert(property, { seed: 6 });
});

test('a plan of 5,000 resources fits in the status, deletions first', () => {
  const changes = Array.from({ length: 5000 }, (_, n) => ({
    address: `a.b["${'x'.repeat(900)}${n}"]`,
    action: n === 4999 ? 'delete' : 'create',
  }));
  const status = summarizePlan({ changes, changedOutputs: ['o'] }, (address) => address);
  expect(status).toMatchObject({ summary: '+4999 ~0 -1', omitted: 4951 });
  expect(status.resources[0].action).toBe('delete');
  expect(JSON.stringify(status).length).toBeLessThan(20_000);
});

test.each([
  ['puts the attribute back', { size: 2 }, { actions: ['update'], after: { size: 1, name: 'n' } }, true],
  ['keeps it and changes another', { size: 2 }, { actions: ['update'], after: { size: 2, name: 'new' } }, false],
  [
    'leaves it to the provider',
    { size: 2 },
    { actions: ['update'], after: { name: 'new' }, after_unknown: { size: true } },
    false,
  ],
  ['replaces the resource', { size: 2 }, { actions: ['delete', 'create'], after: { size: 2 } }, true],
  [
    'follows a refresh that only filled in an empty value',
    { tags: {} },
    { actions: ['delete', 'create'], after: {} },
    false,
  ],
])('after drift, a plan that %s', (_, drifted, change, reverts) => {
  const before = { size: 1, name: 'n', tags: null };
  const drift = { actions: ['update'], before, after: { ...before, ...drifted } };
  const plan = { resource_drift: [{ address: 'a.b', change: drift }], resource_changes: [{ address: 'a.b', change }] };
  expect(revertedIn(plan)).toEqual(reverts ? ['a.b'] : []);
});

test.each([
  ['null became empty, and gets a first entry', null, {}, { a: '1' }, false],
  ['null became false, and is set', null, false, true, false],
  ['an entry was added outside, and stays beside a new one', {}, { x: '1' }, { x: '1', a: '1' }, false],
  ['an entry was added outside, and goes', null, { x: '1' }, { a: '1' }, true],
  ['a value was cleared outside, and comes back', 'on', '', 'on', true],
  ['an element was added outside, and goes', ['a'], ['a', 'x'], ['a', 'b'], true],
])('inside a block, %s', (_, was, is, willBe, reverts) => {
  const [before, after, planned] = [was, is, willBe].map((labels) => ({ metadata: [{ name: 'n', labels }] }));
  const resource_drift = [{ address: 'a.b', change: { actions: ['update'], before, after } }];
  const resource_changes = [{ address: 'a.b', change: { actions: ['update'], after: planned } }];
  expect(revertedIn({ resource_drift, resource_changes })).toEqual(reverts ? ['a.b'] : []);
});
