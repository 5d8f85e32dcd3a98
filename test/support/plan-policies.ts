import { ObjectHandle } from './object-handle.ts';
import type { Tenant } from './tenant.ts';
import type { TestCluster } from './test-cluster.ts';

/** A PlanPolicy for the Workspaces of one tenant, in either scope. */
export async function policyFor(cluster: TestCluster, tenant: Tenant, spec: object): Promise<ObjectHandle> {
  const match = tenant.scope.namespaced ? { namespaces: [tenant.namespace] } : { configs: [`${tenant.namespace}-*`] };
  const metadata = { name: tenant.uniqueName('policy') };
  const policy = {
    apiVersion: 'opentofu.m.upbound.io/v1beta1',
    kind: 'PlanPolicy',
    metadata,
    spec: { match, ...spec },
  };
  return new ObjectHandle(cluster, await cluster.api.create(policy));
}

export const NOT_PUBLIC = {
  name: 'private',
  resourceTypes: ['terraform_*'],
  expression: "after.input != 'public'",
  message: 'it must not be public',
};
