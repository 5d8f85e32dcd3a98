import type { Scope } from './common.ts';

export interface Kind {
  apiVersion: string;
  kind: string;
  plural: string;
  /** Whether objects of this kind live in a namespace. */
  scope: Scope;
}

const CLUSTER_API = 'opentofu.upbound.io/v1beta1';
const NAMESPACED_API = 'opentofu.m.upbound.io/v1beta1';

function kind(apiVersion: string, name: string, scope: Scope): Kind {
  return { apiVersion, kind: name, plural: `${name.toLowerCase()}s`, scope };
}

/** The kinds of one API group. */
export interface Family {
  workspace: Kind;
  usage: Kind;
  configs: Kind[];
}

export const FAMILIES: Record<Scope, Family> = {
  Cluster: {
    workspace: kind(CLUSTER_API, 'Workspace', 'Cluster'),
    usage: kind(CLUSTER_API, 'ProviderConfigUsage', 'Cluster'),
    configs: [kind(CLUSTER_API, 'ProviderConfig', 'Cluster')],
  },
  Namespaced: {
    workspace: kind(NAMESPACED_API, 'Workspace', 'Namespaced'),
    usage: kind(NAMESPACED_API, 'ProviderConfigUsage', 'Namespaced'),
    configs: [
      kind(NAMESPACED_API, 'ProviderConfig', 'Namespaced'),
      kind(NAMESPACED_API, 'ClusterProviderConfig', 'Cluster'),
    ],
  },
};

export const WORKSPACE_KINDS = [FAMILIES.Cluster.workspace, FAMILIES.Namespaced.workspace];

export const PLAN_POLICY: Kind = { ...kind(NAMESPACED_API, 'PlanPolicy', 'Cluster'), plural: 'planpolicies' };

export function groupOf({ apiVersion }: { apiVersion: string }): string {
  return apiVersion.split('/')[0] ?? '';
}

/** Only objects of the namespaced group have a namespace, so it tells the family. */
export function familyOf({ namespace }: { namespace?: string | undefined }): Family {
  return namespace ? FAMILIES.Namespaced : FAMILIES.Cluster;
}
