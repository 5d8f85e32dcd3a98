import { expect, test } from 'vitest';
import { EDITS, generate } from '../differential/generate.ts';
import { render } from '../differential/render.ts';

const all = Array.from({ length: 300 }, (_, index) => generate(1, index + 1, 6));
const steps = all.flatMap((series) => series.steps);
const modules = steps.map(({ model }) => Object.values(render(model).files).join('\n'));

test('a series depends only on the seed and its number', () => {
  expect(generate(1, 7, 6)).toEqual(all[6]);
  expect(generate(2, 7, 6)).not.toEqual(all[6]);
});

test('every series has its applies and then a destroy', () => {
  const shapes = new Set(all.map((series) => series.steps.map(({ operation }) => operation).join()));
  expect([...shapes]).toEqual(['apply,apply,apply,apply,apply,apply,destroy']);
});

test('300 series make every kind of edit more than once', () => {
  const made = steps.flatMap(({ edits }) => edits.map(({ kind }) => kind));
  expect(Object.keys(EDITS).filter((kind) => made.indexOf(kind) === made.lastIndexOf(kind))).toEqual([]);
});

test('they combine every scope, source and place for the state', () => {
  expect(new Set(all.map(({ setup }) => [setup.scope, setup.source, setup.state].join())).size).toBe(2 * 3 * 2);
});

test.each([
  'drop-provider',
  'drop-child-module',
  'encryption-on',
  'encryption-rotate',
  'encryption-drop-fallback',
  'encryption-off',
  'rollback',
  'outside-change',
  'outside-deletion',
  'lose-disk',
])('%s happens with kept state and with a backend', (kind) => {
  const having = all.filter((series) => series.steps.some(({ edits }) => edits.some((edit) => edit.kind === kind)));
  expect(new Set(having.map(({ setup }) => setup.state))).toEqual(new Set(['kept', 'backend']));
});

test.each([
  'resource "random_uuid"',
  'resource "local_file"',
  'resource "time_static"',
  'data "external"',
  '.other',
  'source = "./modules/',
  'count = ',
  'for_each = ',
  'enabled = false',
  'moved {',
  'to = module.',
  'removed {',
  'import {',
  'check "',
  'depends_on = ',
  'create_before_destroy = true',
  'prevent_destroy = true',
  'ignore_changes = ',
  'replace_triggered_by = ',
  'value = var.secret',
  'created with ${var.token}',
  'ephemeral "random_password"',
  '12345678901234567890123',
  'fallback {',
  'exit 1',
])('some module has %s', (text) => {
  expect(modules.some((module) => module.includes(text))).toBe(true);
});
