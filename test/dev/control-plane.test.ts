import { expect, test } from 'vitest';
import { collectionPath, namespacedScope, objectPath, poll, useCluster } from '../support/index.ts';

const cluster = useCluster({ provider: false, controllerManager: true, crds: (name) => name.includes('.m.') });

test('installs only the CRDs that were picked', async () => {
  const { stdout } = await cluster.kubectl(['get', 'crds', '-o', 'name']);
  expect(stdout).toContain('workspaces.opentofu.m.upbound.io');
  expect(stdout).not.toContain('workspaces.opentofu.upbound.io');
});

test("the provider's identity holds only what Crossplane grants", async () => {
  const tenant = await cluster.tenant(namespacedScope);
  const workspace = await tenant.workspace({ module: '' });
  const api = cluster.apiServer.client('provider');

  await api.patch(workspace.path, { metadata: { labels: { seen: 'yes' } } });
  await api.list(collectionPath('apiextensions.k8s.io/v1', 'CustomResourceDefinition'));
  await expect(api.delete(workspace.path)).rejects.toMatchObject({ status: 403 });
  await expect(api.list(collectionPath('v1', 'Namespace'))).rejects.toMatchObject({ status: 403 });

  const ownerReferences = [{ apiVersion: 'v1', kind: 'Secret', name: 'owner', uid: workspace.uid }];
  await expect(api.patch(workspace.path, { metadata: { ownerReferences } })).rejects.toThrow('cannot set an ownerRef');
});

test("records the provider's writes, and nobody else's", async () => {
  const tenant = await cluster.tenant(namespacedScope);
  const secret = await tenant.secret({ key: 'value' });
  const api = cluster.apiServer.client('provider');
  await api.get(secret.path);
  await api.delete(secret.path);

  await expect
    .poll(() => cluster.providerWrites().filter(({ namespace }) => namespace === tenant.namespace))
    .toMatchObject([{ verb: 'delete', resource: 'secrets', name: secret.name, status: 200 }]);
});

test('collects what a deleted Workspace owned', async () => {
  const tenant = await cluster.tenant(namespacedScope);
  const workspace = await tenant.workspace({ module: '' });
  const { name, uid, kind } = workspace;
  const owner = { apiVersion: namespacedScope.apiVersion, kind, name, uid, blockOwnerDeletion: true };
  const secret = await cluster.apiServer.client('provider').create({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name, namespace: tenant.namespace, ownerReferences: [owner] },
  });

  await workspace.delete();
  await poll('the Secret to go', async () => !(await cluster.api.find(objectPath(secret))));
});

test('the API server comes back at the same address with its objects', async () => {
  const tenant = await cluster.tenant(namespacedScope);
  const secret = await tenant.secret({ key: 'value' });

  await cluster.stopApiServer();
  await expect(secret.get()).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  await cluster.startApiServer();
  expect((await secret.get()).metadata.uid).toBe(secret.uid);
});
