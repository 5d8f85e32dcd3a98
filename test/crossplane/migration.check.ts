// Follows docs/guides/migrate.md: from the original provider to ours and back, on the same Provider object.
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { readStream } from '../../package/xpkg.ts';
import { eventually, providerNamespace, WorkspaceHandle } from '../support/index.ts';
import { Ledger } from '../support/modules.ts';
import { useInstallation } from './installation.ts';
import { findPrograms } from './programs.ts';
import { providerObject, runOurs, withOriginal } from './provider-pod.ts';
import { COMPOSITE_API, composedWorkspace, createComposite, isApplied, WORKSPACE_API } from './tofu-workspace.ts';

const ORIGINAL = 'registry.example.com/upbound/provider-opentofu:v1.0.2';
const CLUSTER_API = 'opentofu.upbound.io/v1beta1';
const ARGS = ['--max-reconcile-rate=2'];
const configuration = `terraform {
  backend "kubernetes" {
    secret_suffix = "state"
    namespace     = "default"
  }
}`;

const installation = useInstallation();
const { cluster } = installation;
const workspaces: WorkspaceHandle[] = [];
let composite: Awaited<ReturnType<typeof createComposite>>;
let ledger: Ledger;
let created: unknown;

const moduleFor = (name: string) => `${ledger.resource(name)}output "id" { value = terraform_data.${name}.id }`;

function runtimeConfigSpec(args: string[]): object {
  return {
    serviceAccountTemplate: { metadata: { name: 'provider-opentofu' } },
    deploymentTemplate: {
      spec: { selector: {}, template: { spec: { containers: [{ name: 'package-runtime', args }] } } },
    },
  };
}

async function swap(source: string, args: string[]): Promise<void> {
  const runtimeConfig = await installation.handle('pkg.crossplane.io/v1beta1', 'DeploymentRuntimeConfig', 'tofu');
  await runtimeConfig.patch({ spec: runtimeConfigSpec(args) });
  await (await providerObject(installation)).patch({ spec: { package: source } });
}

async function setPaused(paused: boolean): Promise<void> {
  for (const workspace of workspaces) await workspace.annotate({ 'crossplane.io/paused': paused ? 'true' : null });
  for (const workspace of workspaces) await workspace.untilCondition('Synced', paused ? 'ReconcilePaused' : 'True');
}

/** All that an apply, a lost object or a lost state would change. */
async function world(): Promise<unknown> {
  const states = await cluster.api.list<{ data: unknown }>('/api/v1/namespaces/default/secrets?labelSelector=tfstate');
  const objects = workspaces.map(async (workspace) => {
    const { uid, deletionTimestamp } = (await workspace.get()).metadata;
    return { uid, deletionTimestamp, outputs: await workspace.outputs(), secret: await workspace.connectionSecret() };
  });
  return { ledger: ledger.entries, states: states.map(({ data }) => data), objects: await Promise.all(objects) };
}

beforeAll(async () => {
  ledger = new Ledger(cluster.tempDirectory());
  const sources = ['crossplane.yaml', 'crds'].map((name) =>
    join(findPrograms('originalPackage').originalPackage, name),
  );
  await installation.registry.pushStream(await readStream(sources), ORIGINAL);
  await cluster.api.create({
    apiVersion: 'pkg.crossplane.io/v1beta1',
    kind: 'DeploymentRuntimeConfig',
    metadata: { name: 'tofu' },
    spec: runtimeConfigSpec(ARGS),
  });
  await cluster.api.create({
    apiVersion: 'pkg.crossplane.io/v1',
    kind: 'Provider',
    metadata: { name: 'provider-opentofu' },
    spec: { package: ORIGINAL, runtimeConfigRef: { name: 'tofu' } },
  });
  await installation.apply(
    'install/activation.yaml',
    'configuration/definition.yaml',
    'configuration/composition.yaml',
  );
  await installation.served(WORKSPACE_API, 'Workspace');
  await installation.served(CLUSTER_API, 'Workspace');
  await installation.served(COMPOSITE_API, 'TofuWorkspace');
});

test('the original creates a cluster-scoped Workspace and a composed one, on the kubernetes backend', async () => {
  const config = { metadata: { name: 'default' }, spec: { configuration } };
  await cluster.api.create({ apiVersion: CLUSTER_API, kind: 'ProviderConfig', ...config });
  await cluster.api.create({ apiVersion: WORKSPACE_API, kind: 'ClusterProviderConfig', ...config });
  await withOriginal(installation, async () => {
    const plain = await cluster.api.create({
      apiVersion: CLUSTER_API,
      kind: 'Workspace',
      metadata: { name: 'plain' },
      spec: {
        forProvider: { source: 'Inline', module: moduleFor('plain') },
        writeConnectionSecretToRef: { name: 'plain', namespace: 'default' },
      },
    });
    composite = await createComposite(installation, 'composed', { module: moduleFor('composed') });
    workspaces.push(new WorkspaceHandle(cluster, plain), await composedWorkspace(installation, composite));
    for (const workspace of workspaces) {
      await workspace.untilCondition('Ready', 'True', { timeoutMs: 120_000 });
      await workspace.until(async () => (await workspace.outputs()).id && (await workspace.connectionSecret())?.id);
    }
    await composite.untilCondition('Ready', 'True');
    await setPaused(true);
  });
  expect(ledger.entries.toSorted()).toEqual(['+composed', '+plain']);
  created = await world();
  // The third is the empty one that init makes for the workspace "default".
  expect(created).toHaveProperty('states.length', 3);
});

test('after the swap, ours finds no changes under --plan-only', async () => {
  await swap(installation.ourPackage, [...ARGS, '--plan-only']);
  await runOurs(installation);
  await setPaused(false);
  for (const workspace of workspaces) await workspace.untilCondition('UpToDate', 'NoChanges');
  await composite.until(isApplied);
  expect(await world()).toEqual(created);
});

test('without --plan-only, ours still applies nothing', async () => {
  await swap(installation.ourPackage, ARGS);
  await eventually(async () => {
    const { stdout } = await cluster.kubectl(['get', 'deployments', `--namespace=${providerNamespace}`, '-ojson']);
    expect(stdout).not.toContain('--plan-only');
  });
  const provider = await runOurs(installation);
  await setPaused(true);
  await setPaused(false);
  await setPaused(true);
  for (const { uid } of workspaces) expect(provider.calls(uid).map(({ command }) => command)).toContain('plan');
  expect(workspaces.flatMap((workspace) => workspace.calls('apply'))).toEqual([]);
  expect(await world()).toEqual(created);
});

test('after the swap back, the original applies nothing, and can destroy', async () => {
  await swap(ORIGINAL, ARGS);
  await withOriginal(installation, async () => {
    await setPaused(false);
    // Only the original writes a checksum.
    for (const workspace of workspaces) await workspace.until(({ status }) => status?.atProvider?.checksum);
    expect(await world()).toEqual(created);

    await composite.delete();
    await workspaces[0]?.delete();
    for (const workspace of workspaces) await workspace.gone({ timeoutMs: 120_000 });
  });
  expect(ledger.entries.toSorted()).toEqual(['+composed', '+plain', '-composed', '-plain']);
});
