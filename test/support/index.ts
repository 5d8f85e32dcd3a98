/**
 * The end-to-end harness: a real API server, the built provider and real tofu.
 *
 *   const cluster = useCluster({ provider: { args: ['--poll=2s'] } });
 *
 *   // Where the scope does not matter, one is enough.
 *   describe.each(scopes)('$name scope', (scope) => {
 *     test.concurrent('publishes an output', async () => {
 *       const tenant = await cluster.tenant(scope);
 *       const config = await tenant.config({ configuration: tenant.kubernetesBackend() });
 *       const workspace = await tenant.workspace({ module: 'output "a" { value = "b" }' }, { config });
 *       await workspace.ready();
 *       expect(await workspace.outputs()).toEqual({ a: 'b' });
 *       expect(await workspace.connectionSecret()).toEqual({ a: 'b' });
 *       expect(workspace.calls('apply')).toHaveLength(1);
 *       await workspace.delete();
 *       await workspace.gone();
 *     });
 *   });
 */
export { collectionPath, type KubeObject, objectPath } from '../../src/dev/cluster/api-client.ts';
export { poll } from '../../src/dev/cluster/poll.ts';
export { providerNamespace } from '../../src/dev/cluster/provider-identity.ts';
export type { Provider } from '../../src/dev/provider/provider.ts';
export { ensureTools, isTofuBefore, pins } from '../../src/dev/tools/index.ts';
export { eventually } from './eventually.ts';
export { conditionOf, ObjectHandle } from './object-handle.ts';
export { isAlive } from './processes.ts';
export { clusterScope, namespacedScope, type Scope, scopes } from './scopes.ts';
export type { Tenant } from './tenant.ts';
export { isInPods, providerExecutable, type TestCluster, useCluster } from './test-cluster.ts';
export { decodeSecret, type Fields, WorkspaceHandle } from './workspace-handle.ts';
