import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { ensurePromtool } from '../tools/promtool.ts';
import { firstOf } from './manifests.ts';

const executable = await ensurePromtool();
const { spec } = firstOf('monitoring/alerts.yaml');
const alertNames = spec.groups.flatMap(({ rules }) => rules.map(({ alert }) => alert));
const sandbox = new Sandbox();
afterAll(() => sandbox.dispose());

const gvk = 'opentofu.m.upbound.io/v1beta1, Kind=Workspace';
const gauge = (name, labels = '') => `${name}{gvk="${gvk}"${labels}}`;
const withReason = (reason) => gauge('opentofu_workspaces', `,reason="${reason}"`);
const attention = (reason) =>
  gauge('opentofu_workspace_attention', `,workspace_namespace="shop",workspace="db",reason="${reason}"`);
const STUCK = ['StateLocked', 'StateMissing', 'StateConflict', 'Interrupted', 'RetriesExhausted'];
const longestPass = 'workqueue_longest_running_processor_seconds{name="managed/workspace.opentofu.m.upbound.io"}';

/** What one replica reports when its five Workspaces are well. */
const healthy = {
  [gauge('crossplane_managed_resource_exists')]: 5,
  [gauge('crossplane_managed_resource_ready')]: 5,
  [gauge('crossplane_managed_resource_synced')]: 5,
  [gauge('opentofu_workspaces_deleting')]: 0,
  [gauge('opentofu_workspaces_apply_failed')]: 0,
  [gauge('opentofu_workspaces_unrecorded')]: 0,
  [gauge('opentofu_workspaces_failed_checks')]: 0,
  [withReason('NoChanges')]: 5,
  [longestPass]: 0,
};

/** Each `change` is reported by both of two replicas, so a summary with a count has twice its value. */
const faults = [
  {
    alert: 'TofuWorkspacesUnready',
    change: { [gauge('crossplane_managed_resource_ready')]: 4 },
    minutes: 30,
    summary: '2 Workspaces are not Ready.',
  },
  {
    alert: 'TofuWorkspacesUnsynced',
    change: { [gauge('crossplane_managed_resource_synced')]: 4 },
    minutes: 30,
    summary: '2 Workspaces are failing or paused. Their Synced condition says why.',
  },
  ...[
    ['ApplyFailed', ['ApplyFailed'], 15, 'has failed to apply. Its Synced condition has the error.'],
    ['Unrecorded', ['Unrecorded'], 5, 'may have made resources that no state has.'],
    ['ChecksFailing', ['CheckFailed'], 30, 'has check blocks that fail.'],
    ['Drifted', ['Drifted', 'NotConverging'], 30, 'differs from its module: REASON.'],
    ['Denied', ['PolicyDenied'], 15, 'is denied by a PlanPolicy.'],
    ['Failing', ['ReconcileError', 'WaitingForRunner'], 30, 'cannot be planned: REASON.'],
    ['Stuck', STUCK, 15, 'waits for an operator: REASON.', 'critical'],
    ['StuckDeleting', ['Deleting'], 60, 'is deleted, and is still there.'],
  ].flatMap(([name, reasons, minutes, summary, severity = 'warning']) =>
    reasons.map((reason) => ({
      alert: `TofuWorkspaces${name}`,
      change: { [attention(reason)]: 1 },
      minutes,
      labels: { gvk, workspace_namespace: 'shop', workspace: 'db', reason, severity },
      summary: `Workspace shop/db ${summary.replace('REASON', reason)}`,
    })),
  ),
  {
    alert: 'TofuRunStuck',
    change: { [longestPass]: 1860 },
    minutes: 5,
    labels: { severity: 'warning' },
    summary: 'A reconcile has been running for 31m 0s.',
  },
  {
    alert: 'TofuProviderDown',
    change: Object.fromEntries(Object.keys(healthy).map((series) => [series, '_'])),
    minutes: 10,
    labels: { severity: 'critical' },
    summary: 'No provider-opentofu pod is reporting on Workspaces.',
  },
];

/** Runs promtool in a new directory that has the rules as `rules.yaml`, and `files`. */
async function promtool(args, files = {}) {
  const cwd = sandbox.makeDirectory('promtool');
  for (const [name, content] of Object.entries({ 'rules.yaml': spec, ...files })) {
    writeFileSync(join(cwd, name), stringify(content, { aliasDuplicateObjects: false }));
  }
  const { exitCode, all } = await execa(executable, args, { cwd, all: true, reject: false });
  expect(exitCode, all).toBe(0);
}

/**
 * Two replicas report `change` from minute 0 to `lastMinute`, and are then healthy. `firing` has, for some minutes,
 * all the alerts that must be firing, by name.
 */
function expectAlerts(change, lastMinute, firing) {
  const series = Object.entries({ ...healthy, ...change }).flatMap(([selector, value]) =>
    ['a', 'b'].map((pod) => ({
      series: selector.replace('{', `{pod="${pod}",`),
      values: [...Array(lastMinute + 1).fill(value), healthy[selector] ?? 'stale'].join(' '),
    })),
  );
  const expectations = Object.entries(firing).flatMap(([minute, alerts]) =>
    alertNames.map((name) => ({ eval_time: `${minute}m`, alertname: name, exp_alerts: alerts[name] ?? [] })),
  );
  const tests = [{ interval: '1m', input_series: series, alert_rule_test: expectations }];
  return promtool(['test', 'rules', 'test.yaml'], { 'test.yaml': { rule_files: ['rules.yaml'], tests } });
}

test('promtool accepts the rules', () => promtool(['check', 'rules', 'rules.yaml']));

test('every alert has a case below', () => {
  expect(new Set(faults.map(({ alert }) => alert))).toEqual(new Set(alertNames));
});

test.each(faults)('$alert alone fires after $minutes minutes, and then resolves: $summary', (fault) => {
  const { alert, change, minutes, labels = { gvk, severity: 'warning' }, summary } = fault;
  const fired = { [alert]: [{ exp_labels: labels, exp_annotations: { summary } }] };
  return expectAlerts(change, minutes, { [minutes - 1]: {}, [minutes]: fired, [minutes + 1]: {} });
});

test("nothing fires for Workspaces that work or wait as they were told to, or for another provider's objects", () => {
  const reasons = ['Planning', 'Applying', 'AwaitingApproval', 'OutsideWindow', 'WaitingForDependency', 'PlanOnly'];
  const bucket = '{gvk="s3.aws.upbound.io/v1beta1, Kind=Bucket"}';
  const change = {
    ...Object.fromEntries(reasons.map((reason) => [attention(reason), 1])),
    [longestPass]: 1200,
    [`crossplane_managed_resource_exists${bucket}`]: 1,
    [`crossplane_managed_resource_ready${bucket}`]: 0,
    [`crossplane_managed_resource_synced${bucket}`]: 0,
    'workqueue_longest_running_processor_seconds{name="managed/bucket.s3.aws.upbound.io"}': 3600,
  };
  return expectAlerts(change, 120, { 120: {} });
});
