import { expect, test } from 'vitest';
import { NO_STATE } from '../../src/tofu/state.ts';
import { isRewriteDue } from '../../src/workspace/observe/rewrite.ts';

const emptyState = { ...NO_STATE, lineage: 'one' };
const usual = {
  record: { written: 'configuration', applied: 'inputs' },
  isEncrypted: false,
  permissions: { observeOnly: false, update: true },
  state: { ...emptyState, resources: ['a.b'] },
};
const stale = { written: 'earlier', applied: 'inputs' };
const observer = { observeOnly: true, update: false };

test.for([
  ['the same configuration', {}, false],
  ['other inputs under the same configuration', { record: { ...usual.record, applied: 'earlier' } }, false],
  ['another configuration', { record: stale }, true],
  ['an unfinished apply', { record: { written: '' } }, true],
  ['a record of release 1.0', { record: { applied: 'inputs' } }, false],
  ['a record of release 1.0 with other inputs', { record: { applied: 'earlier' } }, true],
  ['a Workspace from another provider', { record: {} }, false],
  ['an observer', { record: stale, permissions: observer }, false],
  ['an observer of an encrypted state', { record: stale, permissions: observer, isEncrypted: true }, true],
  ['an empty state', { record: stale, state: emptyState }, false],
  ['an empty encrypted state', { record: stale, state: emptyState, isEncrypted: true }, true],
  ['an encrypted state that only init wrote', { record: {}, state: emptyState, isEncrypted: true }, true],
  ['the same under an observer', { record: {}, state: emptyState, isEncrypted: true, permissions: observer }, false],
  ['encryption without a state', { record: stale, state: NO_STATE, isEncrypted: true }, false],
] as const)('whether a clean plan is applied: %s', ([, difference, expected]) => {
  const { record, isEncrypted, permissions, state } = { ...usual, ...difference };
  const site = { written: 'configuration', desired: 'inputs', isEncrypted };
  expect(isRewriteDue(record, site, permissions, state)).toBe(expected);
});
