import { expect, test } from 'vitest';
import { optionsForApply, withoutReserved } from '../../src/runner/tofu/arguments.ts';
import { candidatesFor, warningAbout } from '../../src/runner/tofu/binaries.ts';
import { changesInOutline } from '../../src/runner/tofu/plan-json.ts';
import { PlanReader } from '../../src/runner/tofu/plan-reader.ts';

const none = { add: 0, change: 0, remove: 0, forget: 0 };

test.for([
  ['a replacement', ['replace'], { add: 1, remove: 1 }, 'whole replace'],
  ['forgetting and creating, which has no word', ['noop'], { add: 1, forget: 1 }, 'whole replace'],
  ['the same along with a move', ['move'], { add: 1, forget: 1 }, 'partial move'],
  ['a deletion that hides behind it', ['noop'], { add: 1, forget: 1, remove: 1 }, 'partial replace'],
  ['a lost deletion', ['create'], { add: 1, remove: 1 }, 'partial create'],
  ['a lost update', [], { change: 1 }, 'partial '],
  ['a lost creation', [], { add: 1 }, 'partial '],
  ['no summary', ['create'], undefined, 'absent create'],
] as const)("the stream's account of %s", ([, actions, counts, expected]) => {
  const reader = new PlanReader({ purpose: 'plan', savedAs: 'plan', replacements: [] });
  for (const action of actions) reader.note({ type: 'planned_change', change: { resource: { addr: 'a.b' }, action } });
  if (counts) reader.note({ type: 'change_summary', changes: { ...none, ...counts } });
  const { account, plan } = reader.finish(true);
  expect(`${account} ${plan.changes.map(({ action }) => action)}`).toBe(expected);
});

test.for([
  [{ change: { actions: ['forget', 'create'] } }, ['replace']],
  [{ change: { actions: ['create', 'delete'] } }, ['replace']],
  [{ change: { actions: ['forget'] } }, ['remove']],
  [{ change: { actions: ['no-op'] } }, []],
  [{ change: { actions: ['no-op'], importing: {} } }, ['import']],
  [{ change: { actions: ['no-op'] }, previous_address: 'a.old' }, ['move']],
] as const)('%j in a JSON plan is %j', ([entry, actions]) => {
  const { changes } = changesInOutline({ resource_changes: [{ address: 'a.b', ...entry }] });
  expect(changes.map(({ action }) => action)).toEqual(actions);
});

test('-json-into is left out, with its value', () => {
  for (const select of [withoutReserved, optionsForApply])
    expect(select(['-json-into', 'log', '-json-into=log', '-lock=false'])).toEqual(['-lock=false']);
});

const SHIPPED = ['1.12.6', '1.11.14', '1.10.10'];

test.for([
  [SHIPPED, '1.11.5', '1.11.14'],
  [SHIPPED, '= v1.10.8', '1.10.10'],
  [SHIPPED, '1.11.4', /no installed tofu fits/],
  [SHIPPED, '<= 1.11.5', '1.10.10'],
  [[...SHIPPED, '1.11.5'], '1.11.5', '1.11.5'],
  [['1.12.6', '1.11.2'], '1.11.5', /no installed tofu fits/],
  [['1.12.6', '1.7.3'], undefined, '1.12.6'],
  [['1.12.6', '1.7.3'], '1.7', /tofu 1.7.3 .* is too old: the provider needs 1.8 or later/],
  [['1.7.3', '1.12.6'], undefined, /too old/],
] as const)('of %j, tofuVersion %j takes %s', ([versions, constraint, expected]) => {
  const choose = () =>
    candidatesFor(
      versions.map((version) => ({ version, path: 'tofu' })),
      constraint,
    ).map(({ version }) => version);
  if (typeof expected === 'string') expect(choose()).toEqual([expected]);
  else expect(choose).toThrow(expected);
});

test('only the versions with a known fault get a warning', () => {
  const versions = ['1.7.10', '1.8.0', '1.11.14', '1.12.0', '1.12.3', '1.12.4'];
  expect(versions.filter((version) => warningAbout({ version, path: 'tofu' }))).toEqual(['1.7.10', '1.12.0', '1.12.3']);
});
