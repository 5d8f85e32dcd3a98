import type { ObjectName } from '../../kube/objects.ts';
import type { Resource } from '../../kube/resources.ts';

const KINDS = [
  { kind: 'GitRepository', plural: 'gitrepositories' },
  { kind: 'OCIRepository', plural: 'ocirepositories' },
  { kind: 'Bucket', plural: 'buckets' },
  { kind: 'ExternalArtifact', plural: 'externalartifacts' },
];
const VERSIONS = ['v1', 'v1beta2'];
const REFERENCE = /^(\w+)::(?:([a-z\d][a-z\d-]{0,62})\/)?([a-z\d][a-z\d.-]{0,252})$/i;

/**
 * Reads `Kind::namespace/name`. `namespace` is that of a namespaced Workspace, which may leave it out.
 * `resources` are the API versions to try, newest first.
 */
export function fluxReference(
  address: string,
  namespace: string | undefined,
): { resources: Resource[]; name: ObjectName } {
  const [, kind, target = namespace, name] = address.trim().match(REFERENCE) ?? [];
  const known = KINDS.find((candidate) => candidate.kind.toLowerCase() === kind?.toLowerCase());
  if (!known || !target || !name) {
    throw new Error(
      'a Flux module must be Kind::namespace/name, where Kind is GitRepository, OCIRepository, Bucket or ExternalArtifact',
    );
  }
  if (namespace !== undefined && target !== namespace) {
    throw new Error(
      `cannot use ${known.kind} ${target}/${name}: a namespaced Workspace reaches only its own namespace, ${namespace}`,
    );
  }
  return {
    resources: VERSIONS.map((version) => ({ apiVersion: `source.toolkit.fluxcd.io/${version}`, ...known })),
    name: { namespace: target, name },
  };
}
