import { hasCode } from '../../common/errors.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf } from '../../kube/objects.ts';
import type { Artifact } from '../../runner/protocol/module.ts';
import { fluxReference } from './flux-reference.ts';

interface FluxSource {
  status?: {
    /** `checksum` is from before Flux 2.0. */
    artifact?: { url?: string; revision?: string; digest?: string; checksum?: string };
    conditions?: { type: string; status: string; message?: string }[];
  };
}

const CLUSTER_ROLE = 'provider-opentofu-flux';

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
