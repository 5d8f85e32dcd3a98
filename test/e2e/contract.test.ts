import { describe, expect, test } from 'vitest';
import { eventually, namespacedScope, scopes, useCluster } from '../support/index.ts';
import { echo, Ledger, vars } from '../support/modules.ts';

const cluster = useCluster({ controllerManager: true });
const scope = namespacedScope;
const FINALIZER = 'finalizer.managedresource.crossplane.io';

describe.each(scopes)('$name scope', (scope) => {
  test.concurrent.each([
    [
      'the annotation',
      { metadata: { annotations: { 'crossplane.io/paused': 'true' } } },
      { metadata: { annotations: { 'crossplane.io/paused': 'false' } } },
    ],
    ['empty policies', { spec: { managementPolicies: [] } }, { spec: { managementPolicies: ['*'] } }],
  ])('pausing by %s holds changes and deletion', async (_, pause, resume) => {
    const { workspace, ledger } = await setUp(scope);
    await workspace.ready();
    await workspace.patch(pause);
    await workspace.update({ vars: vars({ v: '2' }) });
    await workspace.delete();
    await workspace.untilCondition('Synced', 'ReconcilePaused');
    await workspace.untilEvent('ReconciliationPaused');
    expect(ledger.entries).toEqual(['+a']);
    await workspace.patch(resume);
    await workspace.gone();
    expect(ledger.entries).toEqual(['+a', '-a']);
  });

  test.concurrent('each policy allows its step and no other', async () => {
    const { workspace, ledger } = await setUp(scope, { managementPolicies: ['Observe'] });
    const allow = (...policies: string[]) => workspace.patch({ spec: { managementPolicies: policies } });
    expect(await workspace.failure()).toBe('observe failed: external resource does not exist');
    await allow('Observe', 'Update');
    await workspace.untilCondition('UpToDate', 'PlanOnly');
    await allow('Create', 'Delete');
    expect(await workspace.failure()).toContain('[Create, Delete] is not supported');
    await workspace.untilEvent('CannotUseInvalidManagementPolicy');
    expect(ledger.entries).toEqual([]);

    await allow('Observe', 'Create');
    await workspace.ready();
    await workspace.update({ vars: vars({ v: '2' }) });
    await workspace.untilCondition('UpToDate', 'Drifted');
    expect(await workspace.outputs()).toEqual({ v: '1' });
    expect(await workspace.conditions()).toEqual(
      expect.arrayContaining(['Ready', 'Synced'].map((type) => expect.objectContaining({ type, status: 'True' }))),
    );
    await allow('Observe', 'Update');
    await workspace.until(({ status }) => status?.atProvider?.outputs?.v === '2');
    await workspace.patch({
      spec: { managementPolicies: ['Observe', 'Delete'], ...(!scope.namespaced && { deletionPolicy: 'Orphan' }) },
    });
    await workspace.delete();
    await workspace.gone();
    expect(ledger.entries).toEqual(['+a', '-a', '+a', '-a']);
  });

  test.concurrent('a connection Secret that is not ours blocks the apply', async () => {
    const { tenant, workspace: owner } = await setUp(scope);
    await owner.ready();
    const ledger = new Ledger(cluster.tempDirectory());
    const opaque = await tenant.secret({ keep: 'me' });
    const workspace = await tenant.workspace({ module: ledger.resource('b') }, { connectionSecret: opaque.name });
    expect(await workspace.failure()).toContain('refusing to modify uncontrolled secret of type "Opaque"');
    await workspace.patch({ spec: { writeConnectionSecretToRef: { name: owner.name } } });
    expect(await workspace.failure()).toContain(`is controlled by Workspace ${owner.name}`);
    await workspace.untilEvent('CannotPublishConnectionDetails');
    expect(ledger.entries).toEqual([]);

    const metadata = { name: 'restored', namespace: tenant.namespace };
    await cluster.api.create({ apiVersion: 'v1', kind: 'Secret', metadata, type: 'connection.crossplane.io/v1alpha1' });
    await workspace.patch({ spec: { writeConnectionSecretToRef: { name: 'restored' } } });
    await workspace.ready();
    expect((await workspace.connectionSecretObject())?.metadata.ownerReferences).toMatchObject([
      { uid: workspace.uid },
    ]);
  });

  test.concurrent.each(scope.configKinds)('a %s counts its users and outlives them', async (kind) => {
    const tenant = await cluster.tenant(scope);
    const [config, other] = [await tenant.config({}, { kind }), await tenant.config({}, { kind })];
    await other.until(({ metadata }) => metadata.finalizers?.includes('in-use.crossplane.io'));
    const [staying, moving] = [
      await tenant.workspace({ module: '' }, { config }),
      await tenant.workspace({ module: '' }, { config }),
    ];
    await config.until(({ status }) => status?.users === 2);
    const usages = await cluster.api.list(
      `/apis/${scope.apiVersion}/providerconfigusages?labelSelector=crossplane.io/provider-config=${config.name}`,
    );
    expect(usages.find(({ metadata }) => metadata.name === staying.uid)).toMatchObject({
      metadata: { ownerReferences: [{ uid: staying.uid, controller: true }] },
      providerConfigRef: tenant.configRef(config),
      resourceRef: { apiVersion: scope.apiVersion, kind: 'Workspace', name: staying.name },
    });

    await moving.patch({ spec: { providerConfigRef: tenant.configRef(other) } });
    await other.until(({ status }) => status?.users === 1);
    await config.delete();
    await config.untilCondition('Terminating', 'InUse');
    await config.untilEvent('UsageAccounting');
    await config.until(({ status }) => status?.users === 1);
    await staying.ready();
    await staying.delete();
    await config.gone();
    await eventually(async () =>
      expect(await cluster.api.find(`/api/v1/namespaces/${tenant.namespace}/secrets/${staying.name}`)).toBeUndefined(),
    );
  });
});

async function setUp(scope, spec = {}) {
  const tenant = await cluster.tenant(scope);
  const ledger = new Ledger(cluster.tempDirectory());
  const module = ledger.resource('a', 'triggers_replace = var.v') + echo('v');
  return { tenant, ledger, workspace: await tenant.workspace({ module, vars: vars({ v: '1' }) }, { spec }) };
}

test.concurrent('destroy waits for other finalizers, and conditions of others are kept', async () => {
  const { workspace, ledger } = await setUp(scope);
  await workspace.ready();
  const theirs = { type: 'Audited', status: 'True', reason: 'Fine', lastTransitionTime: '2020-01-01T00:00:00Z' };
  await cluster.api.patch(`${workspace.path}/status`, { status: { conditions: [theirs] } });
  await workspace.patch({
    metadata: { finalizers: [FINALIZER, 'example.org/hold'] },
    spec: { forProvider: { initArgs: [] } },
  });
  await workspace.ready();
  expect(await workspace.condition('Audited')).toEqual(theirs);
  await workspace.delete();
  expect((await workspace.untilCondition('UpToDate', 'WaitingForDependency')).message).toContain('example.org/hold');
  expect(ledger.entries).toEqual(['+a']);
  await workspace.patch({ metadata: { finalizers: [FINALIZER] } });
  await workspace.gone();
  expect(ledger.entries).toEqual(['+a', '-a']);
});

test.concurrent('a plan is dropped if the spec changes meanwhile, but not for a mere annotation', async () => {
  const ledger = new Ledger(cluster.tempDirectory());
  const module = (name: string) => ledger.slowPlan(name) + ledger.resource(name);
  const workspace = await (await cluster.tenant(scope)).workspace({ module: module('mistake') });
  await ledger.untilStarted('mistake');
  await workspace.update({ module: module('meant') });
  ledger.release('mistake');
  await ledger.untilStarted('meant');
  await workspace.annotate({ stamped: '1' });
  ledger.release('meant');
  await workspace.ready();
  expect(ledger.entries).toEqual(['+meant']);
  expect(
    workspace
      .calls()
      .map(({ command }) => command)
      .slice(0, 5),
  ).toEqual(['init', 'plan', 'init', 'plan', 'apply']);
});

test.concurrent('configs of one name in two namespaces are counted apart, and a wrong kind is named', async () => {
  const [one, two] = [await cluster.tenant(namespacedScope), await cluster.tenant(namespacedScope)];
  const [used, unused] = [await one.config({}, { name: 'same' }), await two.config({}, { name: 'same' })];
  await one.workspace({ module: '' }, { config: used });
  await used.until(({ status }) => status?.users === 1);
  await unused.delete();
  await unused.gone();
  const wrong = await two.workspace({ module: '' }, { config: { name: 'same', kind: 'Secret' } });
  expect(await wrong.failure()).toContain('providerConfigRef.kind is "Secret"');
});
