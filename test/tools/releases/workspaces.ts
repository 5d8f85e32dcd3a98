import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { collectionPath, type Manifest } from '../../../src/dev/cluster/api-client.ts';
import { poll } from '../../../src/dev/cluster/poll.ts';
import { pins } from '../../../src/dev/tools/pins.ts';
import { ENCRYPTION, echo, vars } from '../../support/modules.ts';
import type { Surroundings } from '../../support/object-handle.ts';
import { stored } from '../../support/records.ts';
import { clusterScope, namespacedScope } from '../../support/scopes.ts';
import { WorkspaceHandle } from '../../support/workspace-handle.ts';
import { namespace } from './fixture.ts';

// Takes Workspaces into each situation that an upgrade has to carry on from. test/e2e/upgrade.test.ts has their names.

const A = 'opentofu.upbound.io/';

/** A resource that adds `+<name>` to the file `ledger` when it is made, and `-<name>` when it is destroyed. */
function resource(name: string, body = ''): string {
  return `resource "terraform_data" "${name}" {
  ${body}
  provisioner "local-exec" { command = "echo +${name} >> $OUTSIDE/ledger" }
  provisioner "local-exec" {
    when    = destroy
    command = "echo -${name} >> $OUTSIDE/ledger"
  }
}
`;
}

/** A resource that follows the variable `v`, which is also an output. */
function basic(name: string): object {
  return { module: echo('v') + resource(name, 'input = var.v'), vars: vars({ v: '1' }) };
}

function manifestOf(name: string, forProvider: object, spec = {}): Manifest {
  return {
    apiVersion: namespacedScope.apiVersion,
    kind: 'Workspace',
    metadata: { name, namespace },
    spec: { forProvider: { source: 'Inline', ...forProvider }, writeConnectionSecretToRef: { name }, ...spec },
  };
}

async function create(cluster: Surroundings, manifest: Manifest): Promise<WorkspaceHandle> {
  return new WorkspaceHandle(cluster, await cluster.api.create(manifest));
}

async function applied(cluster: Surroundings, manifest: Manifest): Promise<WorkspaceHandle> {
  const workspace = await create(cluster, manifest);
  await workspace.untilCondition('UpToDate', 'NoChanges');
  return workspace;
}

async function untilApplies(workspace: WorkspaceHandle, count: number): Promise<void> {
  await workspace.until(() => workspace.calls('apply').length === count);
  await workspace.until(({ status }) => status.atProvider.lastApply.result === 'Succeeded');
  await reconcile(workspace);
}

async function reconcile(workspace: WorkspaceHandle): Promise<void> {
  const token = new Date().toISOString();
  await workspace.annotate({ 'crossplane.io/reconcile-requested-at': token });
  await workspace.until(({ status }) => status.lastHandledReconcileAt === token);
}

/** Its lock file keeps an older provider than the newest that the module allows. Another reads its sensitive output. */
async function keptState(cluster: Surroundings): Promise<void> {
  const module = (constraint: string) => `terraform {
  required_providers {
    random = { version = "${constraint}" }
  }
}
resource "random_password" "admin" { length = 16 }
output "password" {
  value     = random_password.admin.result
  sensitive = true
}
${echo('v')}${resource('kept', 'input = var.v')}`;
  const { version } = pins.oldRandom;
  const workspace = await applied(cluster, manifestOf('kept', { module: module(version), vars: vars({ v: '0' }) }));
  await workspace.update({ module: module(`>= ${version}`), vars: vars({ v: '1' }) });
  await untilApplies(workspace, 2);

  const consumer = {
    module: `variable "password" { sensitive = true }\n${resource('consumer', 'input = var.password')}`,
    varsFrom: [{ workspaceRef: { name: 'kept' }, keys: [{ key: 'password' }] }],
  };
  await applied(cluster, manifestOf('consumer', consumer));
}

async function encryptedState(cluster: Surroundings): Promise<void> {
  const metadata = { name: 'passphrase', namespace };
  const stringData = { passphrase: 'a passphrase that is only for tests' };
  await cluster.api.create({ apiVersion: 'v1', kind: 'Secret', metadata, stringData });
  const forProvider = basic('encrypted');
  const more = { module: ENCRYPTION + forProvider.module, varsFrom: [{ secretRef: { name: metadata.name } }] };
  await applied(cluster, manifestOf('encrypted', { ...forProvider, ...more }));
}

async function clusterScoped(cluster: Surroundings): Promise<void> {
  const [{ apiVersion }, name] = [clusterScope, 'cluster-scoped'];
  await cluster.api.create({ apiVersion, kind: 'ProviderConfig', metadata: { name: 'default' }, spec: {} });
  const manifest = manifestOf(name, basic(name), { writeConnectionSecretToRef: { name, namespace } });
  await applied(cluster, { ...manifest, apiVersion, metadata: { name } });
}

async function kubernetesBackend(cluster: Surroundings): Promise<void> {
  const [kind, name] = ['ProviderConfig', 'backend'];
  const configuration = `terraform {
  backend "kubernetes" {
    secret_suffix = "state"
    namespace     = "${namespace}"
  }
}
`;
  const { apiVersion } = namespacedScope;
  await cluster.api.create({ apiVersion, kind, metadata: { name, namespace }, spec: { configuration } });
  await applied(cluster, manifestOf(name, basic(name), { providerConfigRef: { kind, name } }));
}

/** Each follows the file `<name>.json`. The test changes that of `drifts-in-upgrade` while no provider runs. */
async function reportedDrift(cluster: Surroundings, outside: string): Promise<void> {
  for (const name of ['report', 'drifts-in-upgrade', 'drifted']) {
    const file = join(outside, `${name}.json`);
    writeFileSync(file, '{"size":"small"}');
    const data = `data "external" "outside" { program = ["sh", "-c", "cat $OUTSIDE/${name}.json"] }\n`;
    const module = data + echo('v') + resource(name, 'input = data.external.outside.result.size');
    const workspace = await applied(cluster, manifestOf(name, { ...basic(name), module, driftPolicy: 'Report' }));
    await reconcile(workspace);
    if (name !== 'drifted') continue;
    writeFileSync(file, '{"size":"large"}');
    await reconcile(workspace);
    await workspace.untilCondition('UpToDate', 'Drifted');
  }
}

/** Its first plan was approved, and that annotation is still there. A replacement waits. */
async function awaitingApproval(cluster: Surroundings): Promise<void> {
  const module = echo('v') + resource('approval', 'triggers_replace = var.v');
  const forProvider = { module, vars: vars({ v: '1' }), requireApproval: 'Always' };
  const workspace = await create(cluster, manifestOf('approval', forProvider));
  await workspace.untilCondition('UpToDate', 'AwaitingApproval');
  await workspace.annotate({ [`${A}approve`]: (await workspace.get()).status.atProvider.plan.id });
  await workspace.untilCondition('UpToDate', 'NoChanges');
  await workspace.update({ vars: vars({ v: '2' }) });
  await workspace.untilCondition('UpToDate', 'AwaitingApproval');
}

async function usedTokens(cluster: Surroundings): Promise<void> {
  const module = resource('replaced') + resource('forgotten');
  const workspace = await applied(cluster, manifestOf('tokens', { module }));
  await workspace.annotate({ [`${A}replace`]: 'first:terraform_data.replaced' });
  await untilApplies(workspace, 2);
  // The module still declares it, so it is made again.
  await workspace.annotate({ [`${A}forget`]: 'second:terraform_data.forgotten' });
  await untilApplies(workspace, 3);
}

async function orphanedRecord(cluster: Surroundings): Promise<Manifest> {
  const managementPolicies = ['Observe', 'Create', 'Update', 'LateInitialize'];
  const manifest = manifestOf('orphan', basic('orphan'), { managementPolicies });
  const workspace = await applied(cluster, manifest);
  await workspace.delete();
  await workspace.gone();
  const isOwned = ({ metadata }) => metadata.ownerReferences?.[0].uid === workspace.uid;
  const secrets = collectionPath('v1', 'Secret', namespace);
  await poll("the orphan's Secrets to go", async () => !(await cluster.api.list(secrets)).some(isOwned));
  return manifest;
}

/** Makes every Workspace that is at rest, and returns the manifest of the orphan. */
export async function makeWorkspaces(cluster: Surroundings, outside: string): Promise<Manifest> {
  const { apiVersion } = namespacedScope;
  await cluster.api.create({ apiVersion, kind: 'ClusterProviderConfig', metadata: { name: 'default' }, spec: {} });
  const situations = [
    keptState,
    encryptedState,
    clusterScoped,
    kubernetesBackend,
    reportedDrift,
    awaitingApproval,
    usedTokens,
  ];
  for (const situation of situations) await situation(cluster, outside);
  return orphanedRecord(cluster);
}

/** Starts an apply that lasts until the file `released` exists, and waits until its journal has both resources. */
export async function beginLongApply(cluster: Surroundings): Promise<WorkspaceHandle> {
  const wait = 'provisioner "local-exec" { command = "until [ -e $OUTSIDE/released ]; do sleep 0.1; done" }';
  const workspace = await applied(
    cluster,
    manifestOf('killed', { module: resource('old'), onInterruptedApply: 'Hold' }),
  );
  const added = resource('quick') + resource('slow', `depends_on = [terraform_data.quick]\n  ${wait}`);
  await workspace.update({ module: resource('old') + added });
  await poll('the journal', async () => (await stored(cluster, workspace)).record.run?.journal['terraform_data.slow']);
  await workspace.until(({ status }) => status.atProvider.progress);
  return workspace;
}
