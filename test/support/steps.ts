import { rmSync } from 'node:fs';
import { expect } from 'vitest';
import { providerNamespace } from '../../src/dev/cluster/provider-identity.ts';
import { Ledger } from './modules.ts';
import type { Scope } from './scopes.ts';
import type { TestCluster } from './test-cluster.ts';
import { decodeSecret, type WorkspaceHandle } from './workspace-handle.ts';

// What many tests do with a Workspace.

export const A = 'opentofu.upbound.io/';
export const EXTERNAL_NAME = 'crossplane.io/external-name';
export const PAUSED = 'crossplane.io/paused';
export const FINALIZER = 'finalizer.managedresource.crossplane.io';

export async function setUp(cluster: TestCluster, scope: Scope) {
  return { tenant: await cluster.tenant(scope), ledger: new Ledger(cluster.tempDirectory()) };
}

let requests = 0;
/** Has a reconcile run that begins after this call, and returns `status.atProvider`. */
export async function recheck(workspace: WorkspaceHandle) {
  const token = String(++requests);
  await workspace.annotate({ 'crossplane.io/reconcile-requested-at': token });
  return (await workspace.until(({ status }) => status?.lastHandledReconcileAt === token)).status?.atProvider ?? {};
}

export async function pause(workspace: WorkspaceHandle) {
  await workspace.annotate({ [PAUSED]: 'true' });
  await workspace.untilCondition('Synced', 'ReconcilePaused');
}

/** Does something behind the provider's back while no reconcile runs. */
export async function whilePaused(workspace: WorkspaceHandle, meddle: () => unknown) {
  await pause(workspace);
  await meddle();
  await workspace.annotate({ [PAUSED]: null });
  await workspace.until(({ status }) => !JSON.stringify(status).includes('ReconcilePaused'));
}

export const removeDirectory = (workspace: WorkspaceHandle) => rmSync(workspace.directory, { recursive: true });
export const loseDisk = (workspace: WorkspaceHandle) => whilePaused(workspace, () => removeDirectory(workspace));

/** Waits for a reason of UpToDate, and checks what Synced says in the same version of the object. */
async function waitsAs(workspace: WorkspaceHandle, reason: string, synced: string) {
  const conditionIn = ({ status }, type) => status?.conditions?.find((condition) => condition.type === type);
  const object = await workspace.until((each) => {
    const upToDate = conditionIn(each, 'UpToDate');
    return upToDate?.reason === reason && upToDate.observedGeneration === each.metadata.generation;
  });
  expect(conditionIn(object, 'Synced')).toMatchObject({ status: synced });
  const { message = '' } = conditionIn(object, 'UpToDate');
  return { ...object.status.atProvider, message, error: conditionIn(object, 'Synced').message };
}

/** A wait that is no error. */
export const held = (workspace: WorkspaceHandle, reason: string) => waitsAs(workspace, reason, 'True');
/** A wait along with an error. */
export const failing = (workspace: WorkspaceHandle, reason: string) => waitsAs(workspace, reason, 'False');
export const blocked = async (workspace: WorkspaceHandle, reason: string) => (await failing(workspace, reason)).message;
export const settled = (workspace: WorkspaceHandle) => held(workspace, 'NoChanges');

export async function deleted(workspace: WorkspaceHandle) {
  await workspace.delete();
  await workspace.gone();
}

/** The history Secrets, oldest run first after the pending plan. */
export async function history(cluster: TestCluster, workspace: WorkspaceHandle) {
  const secrets = await cluster.api.list(
    `/api/v1/namespaces/${workspace.namespace ?? providerNamespace}/secrets?labelSelector=${A}history`,
  );
  const files = secrets.filter(({ metadata }) => metadata.ownerReferences?.[0].uid === workspace.uid).map(decodeSecret);
  return files
    .map((each) => ({ ...JSON.parse(each['run.json']), plan: each['plan.txt'], log: each['log.txt'] }))
    .sort((a, b) => a.sequence - b.sequence);
}
