import { expect, test } from 'vitest';
import { NO_STATE } from '../../src/runner/protocol/state.ts';
import { isRewriteDue } from '../../src/workspace/plan/rewrite.ts';

const emptyState = { ...NO_STATE, lineage: 'one' };
const usual = {
  record: { configurationHash: 'configuration', appliedInputsHash: 'inputs' },
  isEncrypted: false,
  permissions: { observeOnly: false, update: true },
  state: { ...emptyState, resources: ['a.b'] },
};
const stale = { configurationHash: 'earlier', appliedInputsHash: 'inputs' };
const observer = { observeOnly: true, update: false };

test.for([
  ['the same configuration', {}, false],
  ['other inputs under the same configuration', { record: { ...usual.record, appliedInputsHash: 'earlier' } }, false],
  ['another configuration', { record: stale }, true],
  ['an unfinished apply', { record: { configurationHash: '' } }, true],
  ['a record of release 1.0', { record: { appliedInputsHash: 'inputs' } }, false],
  ['a record of release 1.0 with other inputs', { record: { appliedInputsHash: 'earlier' } }, true],
  ['a Workspace from another provider', { record: {} }, false],
  ['an observer', { record: stale, permissions: observer }, false],
  ['an observer of an encrypted state', { record: stale, permissions: observer, isEncrypted: true }, true],
  ['an empty state', { record: stale, state: emptyState }, false],
  ['an empty encrypted state', { record: stale, state: emptyState, isEncrypted: true }, true],
  ['an encrypted state that only init wrote', { record: {}, state: emptyState, isEncrypted: true }, true],
  ['the same under an observer', { record: {}, state: emptyState, isEncrypted: true, permissions: observer }, false],
  ['encryption without a state', { record: stale, state: NO_STATE, isEncrypted: true }, false],
] as const)('whether a clean plan is appliedInputsHash: %s', ([, difference, expected]) => {
  const { record, isEncrypted, permissions, state } = { ...usual, ...difference };
  const module = { configurationHash: 'configuration', appliedInputsHash: 'inputs', isEncrypted };
  expect(isRewriteDue(record, module, permissions, state)).toBe(expected);
});
