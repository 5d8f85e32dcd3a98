import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  conditionOf,
  decodeSecret,
  eventually,
  objectPath,
  providerExecutable,
  useCluster,
  WorkspaceHandle,
} from '../support/index.ts';
import { vars } from '../support/modules.ts';
import { requestIn, stored } from '../support/records.ts';
import { capturedVersions, namespace, providerEnvironment, readFixture } from '../tools/releases/fixture.ts';
import { restoreObjects } from '../tools/releases/restore.ts';

// The current build starts, with an empty disk, on what a release left in a cluster. tools/releases/workspaces.ts says
// how each Workspace got there. The tests run in order: those that change nothing come first.

const A = 'opentofu.upbound.io/';
const settled = ['kept', 'consumer', 'encrypted', 'cluster-scoped', 'backend', 'report', 'tokens'];

describe.each(capturedVersions())('an upgrade from %s', (version) => {
  const cluster = useCluster({ provider: false });
  const fixture = readFixture(version);
  const [workspaces, secrets] = ['Workspace', 'Secret'].map((kind) => fixture.objects.filter((o) => o.kind === kind));
  const released = (name) => workspaces.find(({ metadata }) => metadata.name === name);
  const handle = (name) => new WorkspaceHandle(cluster, released(name));
  const ledger = () => readFileSync(join(outside, 'ledger'), 'utf8').split('\n').slice(0, -1);
  const recordsBefore = new Map();
  let outside: string;

  beforeAll(async () => {
    outside = cluster.tempDirectory();
    const files = { ...fixture.outside, ledger: '', released: '', 'drifts-in-upgrade.json': '{"size":"large"}' };
    for (const [name, content] of Object.entries(files)) writeFileSync(join(outside, name), content);
    await cluster.createNamespace(namespace);
    await restoreObjects(cluster, fixture.objects);
    for (const { metadata } of [...workspaces, fixture.orphan])
      recordsBefore.set(metadata, await stored(cluster, metadata));
    await cluster.startProvider({ env: providerEnvironment(cluster, outside) });

    // The restored status would pass most checks, so each Workspace gets the reconcile of a restart and then another.
    const checks = workspaces.map(async ({ metadata: { name } }) => {
      const workspace = handle(name);
      await workspace.until(() => workspace.calls().length > 0);
      await reconcile(workspace);
    });
    await Promise.all(checks);
  });

  async function reconcile(workspace) {
    await workspace.annotate({ 'crossplane.io/reconcile-requested-at': 'upgraded' });
    await workspace.until(({ status }) => status.lastHandledReconcileAt === 'upgraded');
  }

  async function plugin(...args) {
    const program = join(dirname(providerExecutable()), 'kubectl-tofu.js');
    const options = { env: { KUBECONFIG: cluster.kubeconfig, HOME: cluster.sandbox.directory }, extendEnv: false };
    return (await execa(process.execPath, [program, ...args, '-n', namespace], options)).stdout;
  }

  /** What the release kept of a Workspace's runs, newest first. */
  function releasedRuns(name) {
    const { uid } = released(name).metadata;
    return secrets
      .filter(({ metadata }) => /-run-\d$/.test(metadata.name) && metadata.ownerReferences?.[0].uid === uid)
      .map(decodeSecret)
      .map((data) => ({ summary: JSON.parse(data['run.json']), plan: data['plan.txt'], log: data['log.txt'] }))
      .sort((a, b) => b.summary.sequence - a.summary.sequence);
  }

  test.each(settled)('%s has no changes, and keeps its outputs and its last apply', async (name) => {
    const [workspace, before] = [handle(name), released(name)];
    const now = await workspace.ready();
    expect(workspace.calls('plan')).not.toEqual([]);
    expect(conditionOf(now, 'UpToDate')).toMatchObject({ status: 'True', reason: 'NoChanges' });
    expect(now.status.atProvider.outputs).toEqual(before.status.atProvider.outputs);
    expect(now.status.atProvider.lastApply).toMatchObject(before.status.atProvider.lastApply);
    const connection = secrets.find(({ metadata }) => metadata.name === name);
    expect((await workspace.connectionSecretObject())?.data).toEqual(connection?.data);
    expect((await workspace.events()).filter(({ type }) => type === 'Warning')).toEqual([]);
  });

  test('nothing is applied, replaced or forgotten, and every state is byte for byte the same', async () => {
    expect(cluster.provider.calls().filter(({ command }) => ['apply', 'destroy'].includes(command))).toEqual([]);
    expect(ledger()).toEqual([]);

    for (const [metadata, before] of recordsBefore) {
      const now = await stored(cluster, metadata);
      expect(before.state() !== undefined, metadata.name).toBe(metadata.name !== 'backend');
      expect(now.state(), metadata.name).toBe(before.state());
      expect(now.record.states, metadata.name).toMatchObject(before.record.states);
    }
    const inBackend = secrets.filter(({ metadata }) => metadata.labels?.tfstate === 'true');
    expect(inBackend).not.toEqual([]);
    for (const secret of inBackend) expect((await cluster.api.get(objectPath(secret))).data).toEqual(secret.data);
  });

  test('the provider version that tofu chose under the release is still used', () => {
    expect(readFileSync(join(handle('kept').directory, '.terraform.lock.hcl'), 'utf8')).toMatch(/version += "3\.6\.3"/);
  });

  test.each(['drifted', 'drifts-in-upgrade'])('%s is reported as drift, not taken for new inputs', async (name) => {
    expect(await handle(name).condition('UpToDate')).toMatchObject({ reason: 'Drifted' });
  });

  test.each(['kept', 'cluster-scoped'])('the plugin reads the history of %s', async (name) => {
    const runs = releasedRuns(name);
    const first = runs.at(-1);
    const run = `--run=${first.summary.sequence}`;
    const [history, plan, log] = await Promise.all([
      plugin('history', name, '-o', 'json'),
      plugin('plan', name, run),
      plugin('logs', name, run),
    ]);
    expect(JSON.parse(history)).toMatchObject(runs.map(({ summary }) => summary));
    expect(plan).toContain(`# terraform_data.${name} will be created`);
    expect(log).toContain(first.log.trim());
  });

  test("the release's plan ID is still the one that waits, and approving it applies", async () => {
    const workspace = handle('approval');
    const { id } = released('approval').status.atProvider.plan;
    const waiting = await workspace.get();
    expect(conditionOf(waiting, 'UpToDate')).toMatchObject({ reason: 'AwaitingApproval' });
    expect(waiting.status.atProvider.plan.id).toBe(id);

    await workspace.annotate({ [`${A}approve`]: id });
    await workspace.untilCondition('UpToDate', 'NoChanges');
    expect((await workspace.get()).status.atProvider.lastApply).toMatchObject({ planId: id, result: 'Succeeded' });
    expect(ledger()).toEqual(expect.arrayContaining(['-approval', '+approval']));
  });

  test('the journal of a killed apply becomes unrecorded resources, until they are acknowledged', async () => {
    const workspace = handle('killed');
    const { message } = await workspace.untilCondition('UpToDate', 'Interrupted');
    const unrecorded = [{ address: 'terraform_data.quick' }, { address: 'terraform_data.slow' }];
    expect((await workspace.get()).status.atProvider.unrecorded).toEqual(unrecorded);
    await eventually(async () => {
      const runs = JSON.parse(await plugin('history', 'killed', '-o', 'json'));
      const last = runs.find(({ operation }) => operation !== 'plan');
      expect(last).toMatchObject({ result: 'Interrupted', unrecorded: [{ id: expect.any(String) }, unrecorded[1]] });
    });

    await workspace.annotate(requestIn(message));
    await workspace.untilCondition('UpToDate', 'NoChanges');
    expect((await workspace.get()).status.atProvider.unrecorded).toBeUndefined();
    expect(ledger()).toContain('+slow');
    expect(ledger()).not.toContain('+old');
  });

  test('a new Workspace takes on the orphaned state', async () => {
    const workspace = new WorkspaceHandle(cluster, await cluster.api.create(fixture.orphan));
    await workspace.untilCondition('UpToDate', 'NoChanges');
    expect(await workspace.outputs()).toEqual({ v: '1' });
    expect(workspace.calls('apply')).toEqual([]);
  });

  test('a new token is acted on', async () => {
    await handle('tokens').annotate({ [`${A}replace`]: 'third:terraform_data.replaced' });
    await eventually(() => expect(ledger()).toContain('+replaced'));
    expect(ledger()).not.toContain('+forgotten');
  });

  test.concurrent.each(['kept', 'encrypted', 'cluster-scoped', 'backend', 'report'])(
    '%s takes a change, and is destroyed on deletion',
    async (name) => {
      const workspace = handle(name);
      await workspace.update({ vars: vars({ v: '2' }) });
      await workspace.untilCondition('UpToDate', 'NoChanges');
      expect(await workspace.outputs()).toEqual({ v: '2' });

      if (name === 'kept') await handle('consumer').delete();
      await workspace.delete();
      await workspace.gone();
      expect(ledger().filter((entry) => entry.slice(1) === name)).toEqual([`-${name}`]);
      await eventually(async () => expect((await stored(cluster, workspace)).secrets).toEqual([]));
    },
  );
});
