import type { ApiClient } from './api-client.ts';
import type { Crd } from './crds.ts';

export const providerNamespace = 'crossplane-system';
const serviceAccount = 'provider-opentofu';
export const providerUser = `system:serviceaccount:${providerNamespace}:${serviceAccount}`;

/** Grants what Crossplane's RBAC manager grants to a provider with the safe-start capability, and nothing more. */
export async function grantProviderRole(api: ApiClient, crds: Crd[]): Promise<void> {
  const apiVersion = 'rbac.authorization.k8s.io/v1';
  const metadata = { name: 'crossplane:provider:provider-opentofu:system' };
  const rules = [
    ...crds.map(({ spec: { group, names } }) => ({
      apiGroups: [group],
      resources: [names.plural, `${names.plural}/status`],
      verbs: ['get', 'list', 'watch', 'update', 'patch', 'create'],
    })),
    { apiGroups: [...new Set(crds.map((crd) => crd.spec.group))], resources: ['*/finalizers'], verbs: ['update'] },
    { apiGroups: ['', 'coordination.k8s.io'], resources: ['secrets', 'configmaps', 'events', 'leases'], verbs: ['*'] },
    { apiGroups: ['apiextensions.k8s.io'], resources: ['customresourcedefinitions'], verbs: ['get', 'list', 'watch'] },
  ];
  await api.create({ apiVersion, kind: 'ClusterRole', metadata, rules });
  await api.create({
    apiVersion,
    kind: 'ClusterRoleBinding',
    metadata,
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: metadata.name },
    subjects: [{ kind: 'ServiceAccount', namespace: providerNamespace, name: serviceAccount }],
  });
}
