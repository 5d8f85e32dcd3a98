import { expect, test } from 'vitest';
import { decide, holdForGates } from '../../src/workspace/gates/decide.ts';

const planOf = (...addresses: string[]) => ({
  hasChanges: addresses.length > 0,
  changes: addresses.map((address) => ({ address, action: 'update' })),
  drift: [],
  changedOutputs: [],
});
const all = { observeOnly: false, create: true, update: true };
const observe = { observeOnly: true, create: false, update: false };
const [always, report] = [{ requireApproval: 'Always' }, { driftPolicy: 'Report' }];
const approved = { planId: 'p', approval: { id: 'p' } };
const deleting = { ...planOf(), hasChanges: true, changes: [{ address: 'a.a', action: 'delete' }] };
const outputs = { ...planOf(), hasChanges: true, changedOutputs: ['token'] };
const rewrite = { check: planOf(), plan: planOf(), isRewriteDue: true };
const closed = { applyWindows: [{ schedule: '0 12 * * *', duration: '1h' }] };
const failed = (count: number, agoMs: number) => ({ failures: { count, lastAt: 1000 - agoMs }, pollMs: 600_000 });
const twice = { applies: 2, subjects: ['a.a'], lastAt: 0 };
const usual = {
  rules: {},
  reverted: [],
  inputsChanged: true,
  permissions: all,
  exists: true,
  check: planOf('a.a'),
  plan: planOf('a.a'),
  now: 1000,
};

test.each([
  ['no changes settle, with no state too', { check: planOf(), exists: false, permissions: observe }, 'settle'],
  ['changes to a state update', {}, 'update'],
  ['changes to no state create', { exists: false }, 'create'],
  ['observing nothing is an error', { exists: false, permissions: observe }, 'absent'],
  ['Update does not stand in for Create', { exists: false, permissions: { ...all, create: false } }, 'PlanOnly'],
  ['without Update, changes are only reported', { permissions: observe }, 'Drifted'],
  ['applyArgs that exclude the changes never converge', { plan: planOf() }, 'NotConverging'],
  ['a second apply may settle it', { unsettled: { ...twice, applies: 1 } }, 'update'],
  ['a third is a loop', { unsettled: twice }, 'NotConverging'],
  ['unless something else has drifted', { unsettled: twice, check: planOf('a.a', 'b.b') }, 'update'],
  ['or an hour has passed', { unsettled: twice, now: 3_600_000 }, 'update'],
  ['a dependency goes first', { waitingFor: { key: 'x' } }, 'WaitingForDependency'],
  ['but only if there is something to apply', { waitingFor: { key: 'x' }, check: planOf() }, 'settle'],
  ['Destructive lets an update through', { rules: { requireApproval: 'Destructive' } }, 'update'],
  ['Always does not', { rules: always, planId: 'p' }, 'AwaitingApproval'],
  [
    'an approval of another plan does nothing',
    { rules: always, planId: 'p', approval: { id: 'q' } },
    'AwaitingApproval',
  ],
  ['an approval of this plan applies it', { rules: always, ...approved }, 'update'],
  ['but not under --plan-only', { rules: always, ...approved, planOnly: true }, 'PlanOnly'],
  [
    'nor outside a window',
    { rules: { applyWindows: [{ schedule: '0 12 * * *', duration: '1h' }] }, ...approved },
    'OutsideWindow',
  ],
  ['Report holds what nobody asked for', { rules: report, inputsChanged: false }, 'Drifted'],
  ['and new inputs that would revert something', { rules: report, reverted: ['a.a'] }, 'AwaitingApproval'],
  ['but no other new inputs', { rules: report }, 'update'],
  ['and drift can be approved', { rules: report, inputsChanged: false, reverted: ['a.a'], ...approved }, 'update'],
  ['Destructive holds a deletion', { rules: { requireApproval: 'Destructive' }, plan: deleting }, 'AwaitingApproval'],
  ['so does a refused forget', { isForgetRefused: true, plan: deleting }, 'AwaitingApproval'],
  ['which holds nothing else', { isForgetRefused: true }, 'update'],
  ['unless the apply plans again', { isForgetRefused: true, rules: { applyMode: 'Direct' }, ...approved }, 'PlanOnly'],
  [
    'outputs that keep changing are no loop',
    { check: outputs, plan: outputs, unsettled: { ...twice, subjects: ['output.token'] } },
    'update',
  ],
  ['a clean plan is applied if the state is due', rewrite, 'update'],
  ['without approval', { ...rewrite, rules: { ...always, ...report }, inputsChanged: false }, 'update'],
  ['but in a window', { ...rewrite, rules: closed }, 'OutsideWindow'],
  ['and not under --plan-only', { ...rewrite, planOnly: true }, 'PlanOnly'],
  ['or without Update', { ...rewrite, permissions: { ...all, update: false } }, 'Drifted'],
  ['a failed apply waits', failed(1, 4999), 'ApplyFailed'],
  ['for five seconds', failed(1, 5000), 'update'],
  ['and then twice as long each time', failed(7, 319_000), 'ApplyFailed'],
  ['up to the poll interval', failed(2000, 600_000), 'update'],
  ['maxApplyAttempts allows that many', { ...failed(2, 1e9), rules: { maxApplyAttempts: 3 } }, 'update'],
  ['and no more', { ...failed(3, 1e9), rules: { maxApplyAttempts: 3 } }, 'RetriesExhausted'],
  ['a failure hides no need for approval', { ...failed(1, 0), rules: always }, 'AwaitingApproval'],
])('%s', (_, situation, expected) => {
  const action = decide({ ...usual, ...situation });
  expect(action.operation ?? action.reason ?? action.type).toBe(expected);
});

test.for([
  ['nothing in its way', {}, undefined],
  ['Destructive', { rules: { requireApproval: 'Destructive' } }, 'AwaitingApproval'],
  ['Always and its approval', { rules: always, ...approved }, undefined],
  [
    'the approval of the last apply',
    { rules: always, planId: 'p', approval: { id: 'q', isUsed: true } },
    'AwaitingApproval',
  ],
  ['Always and nothing left to delete', { rules: always, plan: { ...planOf(), purpose: 'destroy' } }, undefined],
  ['a refused forget', { isForgetRefused: true }, 'AwaitingApproval'],
  ['Report', { rules: report }, undefined],
  ['a closed window', { rules: closed }, 'OutsideWindow'],
  ['--plan-only', { planOnly: true, ...approved }, 'PlanOnly'],
  [
    'a backend that does not say what it deletes',
    { plan: { ...deleting, purpose: 'destroy', isUnknown: true } },
    undefined,
  ],
  ['a failure just now', failed(1, 0), 'ApplyFailed'],
  ['no attempts left', { ...failed(3, 1e9), rules: { maxApplyAttempts: 3 } }, 'RetriesExhausted'],
])('a destroy with %s', ([, gates, reason]) => {
  expect(holdForGates({ ...usual, plan: { ...deleting, purpose: 'destroy' }, ...gates })?.reason).toBe(reason);
});
