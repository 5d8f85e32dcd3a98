import { describe, expect, test } from 'vitest';
import { Interruption } from '../../src/common/interruption.ts';
import { Failure } from '../../src/crossplane/failure.ts';
import { ObjectGone } from '../../src/kube/editor.ts';
import { emptyRecord } from '../../src/state/record/record.ts';
import { refuseRequest } from '../../src/state/transitions/requests.ts';
import { Blocked } from '../../src/workspace/model/outcome.ts';
import { outcomeOfError } from '../../src/workspace/report/failure.ts';
import { reportOf } from '../../src/workspace/report/report.ts';

const A = 'opentofu.upbound.io/';
const objectWith = (metadata = {}, status = {}) => ({
  metadata: { namespace: 'ns', name: 'w', generation: 2, ...metadata },
  spec: { forProvider: {}, managementPolicies: ['*'] },
  status,
});
const recordWith = (fields = {}) => ({ ...emptyRecord({ name: 'w' }), ...fields });
const redactor = { mask: (text: string) => text.replaceAll('hunter2', '***') };

function report({
  workspace = objectWith(),
  latest = workspace,
  now = recordWith(),
  before = now,
  findings = [],
  verdict = {},
}) {
  return reportOf({ workspace, record: { before, now }, findings, verdict, redactor }, latest);
}

const settled = { synced: true, ready: 'Available', upToDate: { reason: 'NoChanges' } };
const awaiting = { synced: true, upToDate: { reason: 'AwaitingApproval', message: 'approve', hold: { planId: 'p' } } };
const failed = recordWith({ failure: { run: 'r', operation: 'update', message: 'boom' } });
const paused = { conditions: [{ type: 'Synced', status: 'False', reason: 'ReconcilePaused' }] };
const deleting = objectWith({ deletionTimestamp: 'now' });

test.for([
  [
    'a clean plan',
    { verdict: settled },
    ['Synced True ReconcileSuccess', 'Ready True Available', 'UpToDate True NoChanges'],
  ],
  ['a hold', { verdict: awaiting }, ['Synced True ReconcileSuccess', 'UpToDate False AwaitingApproval approve']],
  ['a slow plan', { verdict: { upToDate: { reason: 'Planning' } } }, ['UpToDate Unknown Planning']],
  [
    'an error before any apply',
    { verdict: { synced: new Failure('connect', 'no hunter2') } },
    [
      'Synced False ReconcileError connect failed: no ***',
      'UpToDate Unknown ReconcileError the Synced condition has the error',
    ],
  ],
  [
    'the apply that has just failed',
    { now: failed, verdict: { synced: new Failure('update', 'boom') } },
    [
      'Synced False ReconcileError update failed: boom',
      'UpToDate False ApplyFailed the Synced condition has the error',
    ],
  ],
  [
    'a hold after a failed apply',
    { now: failed, verdict: awaiting },
    ['Synced False ReconcileError update failed: boom', 'UpToDate False AwaitingApproval approve'],
  ],
  [
    'another error after a failed apply',
    { now: failed, verdict: { synced: new Failure('connect', 'typo') } },
    [
      'Synced False ReconcileError connect failed: typo. Before that, update failed: boom',
      'UpToDate Unknown ReconcileError the Synced condition has the error',
    ],
  ],
  [
    'a failed destroy',
    { verdict: outcomeOfError(deleting, new Failure('delete', 'boom'), false) },
    [
      'Synced False ReconcileError delete failed: boom. To delete the Workspace and leave its resources, set spec.managementPolicies to [Observe]',
      'Ready False Deleting',
      'UpToDate False ApplyFailed the Synced condition has the error',
    ],
  ],
  [
    'a guard',
    { verdict: outcomeOfError(objectWith(), new Blocked('StateMissing', 'gone', {}), false) },
    ['Synced False ReconcileError observe failed: gone', 'UpToDate False StateMissing gone'],
  ],
  [
    'a notice',
    { verdict: awaiting, findings: [{ type: 'notice', message: 'Mind this' }] },
    ['Synced True ReconcileSuccess', 'UpToDate False AwaitingApproval approve. Mind this'],
  ],
  [
    'a run that ends after another pod has confirmed a pause',
    { verdict: settled, latest: objectWith({ annotations: { 'crossplane.io/paused': 'true' } }, paused) },
    ['Synced False ReconcilePaused', 'Ready True Available', 'UpToDate True NoChanges'],
  ],
])('the conditions after %s', ([, account, expected]) => {
  const { conditions } = report(account).status;
  expect(
    conditions.map(({ type, status, reason, message = '' }) => `${type} ${status} ${reason} ${message}`.trim()),
  ).toEqual(expected);
});

describe('status.atProvider', () => {
  const workspace = objectWith({}, { atProvider: { outputs: { a: 1 }, plan: { id: 'old' }, hold: { token: 'old' } } });

  test('keeps what no stage has set, and takes the last word on the rest', () => {
    const findings = [{ plan: undefined, revision: 'a' }, { revision: 'b' }].map((fields) => ({
      type: 'status',
      fields,
    }));
    expect(report({ workspace, findings, verdict: settled }).status.atProvider).toEqual({
      outputs: { a: 1 },
      revision: 'b',
    });
  });

  test('has what the verdict and the notices wait for', () => {
    const findings = [{ type: 'notice', message: 'lost', hold: { token: 't' } }];
    const { hold, failedAttempts } = report({ workspace, findings, now: failed, verdict: awaiting }).status.atProvider;
    expect([hold, failedAttempts]).toEqual([{ reason: 'AwaitingApproval', planId: 'p', token: 't' }, 1]);
  });
});

const applied = (operation: string, more = {}) => ({
  findings: [{ type: 'applied', operation, hasChanges: true, ...more }],
});
const check = { address: 'check.a', message: 'no' };
const checkFails = [{ type: 'status', fields: { failedChecks: [check] } }];
const warns = [{ type: 'notice', message: 'Mind this', warning: 'Minded' }];
const forgetting = objectWith({ annotations: { [`${A}forget`]: '1:a.b' } });
const refused = recordWith();
refuseRequest({ annotation: `${A}forget`, token: '1' }, 'no such thing', 2)(refused);

test.for([
  ['a clean plan', { verdict: settled }, [], ['available']],
  ['a creation', applied('create'), ['CreatedExternalResource'], ['phase']],
  ['an update', applied('update'), ['UpdatedExternalResource'], ['phase', 'updated']],
  ['an apply of a clean plan', applied('update', { hasChanges: false }), ['StateRewritten'], ['phase']],
  ['a destroy', applied('delete'), ['DeletedExternalResource'], ['phase']],
  [
    'a failed update',
    { ...applied('update', { error: 'boom' }), verdict: { synced: new Failure('update', 'boom') } },
    ['CannotUpdateExternalResource'],
    ['phase', 'failure'],
  ],
  ['drift', { findings: [{ type: 'drift', subjects: ['a.b'] }] }, ['DriftDetected'], ['drift']],
  ['a pause', { verdict: { synced: 'paused' } }, ['ReconciliationPaused'], []],
  ['a check that fails', { findings: checkFails }, ['CheckFailed'], []],
  [
    'a check that failed before',
    { findings: checkFails, workspace: objectWith({}, { atProvider: { failedChecks: [check] } }) },
    [],
    [],
  ],
  ['a new warning', { findings: warns }, ['Minded'], []],
  [
    'a warning that the status has',
    { findings: warns, workspace: objectWith({}, { conditions: [{ message: 'Mind this' }] }) },
    [],
    [],
  ],
  ['a refusal', { workspace: forgetting, before: recordWith(), now: refused }, ['RequestRefused'], []],
  ['an earlier refusal', { workspace: forgetting, now: refused }, [], []],
  [
    'a token that was used',
    {
      workspace: objectWith({ annotations: { [`${A}acknowledge`]: 't' } }),
      before: recordWith(),
      now: recordWith({ acknowledgements: 1 }),
    },
    ['Acknowledged'],
    [],
  ],
])('the events and metrics after %s', ([, account, reasons, metrics]) => {
  const { events, measurements } = report(account);
  expect([events.map(({ reason }) => reason), measurements.map(({ metric }) => metric)]).toEqual([reasons, metrics]);
});

test.for([
  ['an object that is gone', new ObjectGone(), false, 'stop'],
  ['a handover', new Interruption('handover', ''), false, 'stop'],
  ['a plan that a shutdown drops', new Interruption('shutdown', ''), false, 'stop'],
  ['an apply that a shutdown interrupts', new Interruption('shutdown', ''), true, 'retry'],
  ['a timeout', new Interruption('timeout', ''), true, 'retry'],
])('whether %s is a failure', ([, cause, wereAppliesStopped, expected]) => {
  const { next, synced } = outcomeOfError(objectWith(), new Failure('observe', cause), wereAppliesStopped);
  expect([next, synced instanceof Failure]).toEqual([expected, expected === 'retry']);
});
