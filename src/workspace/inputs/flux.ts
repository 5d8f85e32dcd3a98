import { hasCode } from '../../common/errors.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf, type ObjectName } from '../../kube/objects.ts';
import type { Resource } from '../../kube/resources.ts';
import type { Artifact } from '../../runner/protocol/module.ts';

interface FluxSource {
  status?: {
    /** `checksum` is from before Flux 2.0. */
    artifact?: { url?: string; revision?: string; digest?: string; checksum?: string };
    conditions?: { type: string; status: string; message?: string }[];
  };
}

const CLUSTER_ROLE = 'provider-opentofu-flux';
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

export async function readArtifact(
  client: KubeClient,
  address: string,
  namespace: string | undefined,
): Promise<Artifact> {
  const { resources, name } = fluxReference(address, namespace);
  const title = `${resources[0]?.kind} ${keyOf(name)}`;
  for (const resource of resources) {
    const source = await client.get<FluxSource>(resource, name).catch((error: unknown) => {
      if (!hasCode(error, 403)) throw error;
      throw new Error(
        `the provider may not read ${title}; bind the ClusterRole ${CLUSTER_ROLE} from examples/flux/rbac.yaml ` +
          'to its service account',
      );
    });
    if (source) return artifactOf(source, title);
  }
  throw new Error(`${title} does not exist, or Flux is not installed`);
}

function artifactOf({ status }: FluxSource, title: string): Artifact {
  const { url, checksum, digest = checksum, revision } = status?.artifact ?? {};
  if (!url) {
    const failure = status?.conditions?.find((condition) => condition.type === 'Ready' && condition.status === 'False');
    throw new Error(`${title} has no artifact yet${failure?.message ? `: ${failure.message}` : ''}`);
  }
  if (!digest) throw new Error(`the artifact of ${title} has no digest`);
  if (digest.startsWith('blake3:'))
    throw new Error(
      `the artifact of ${title} has a blake3 digest, which cannot be checked; run Flux's source-controller with --artifact-digest-algo=sha256`,
    );
  return { url, digest, revision: revision || digest };
}
