import { hasCode, messageOf } from '../common/errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { keyOf, type ObjectName } from '../kube/objects.ts';
import { PODS } from '../kube/resources.ts';
import type { Pod } from './view.ts';

/** The name that Crossplane gives to a provider's container. */
const PROVIDER_CONTAINER = 'package-runtime';

/** Kubernetes tells a container neither its image nor its digest, so this reads the provider's own Pod, once. */
export function ownImage(client: KubeClient, self: ObjectName): () => Promise<string> {
  let image: string | undefined;
  const unknown = (why: string): Error =>
    new Error(`cannot tell the provider's own image from Pod ${keyOf(self)}: ${why}. Or set --runner-image`);
  return async () => {
    if (image) return image;
    const pod = await client.get<Pod>(PODS, self).catch((error: unknown) => {
      throw unknown(
        hasCode(error, 403)
          ? 'it may not read that. Bind the Role provider-opentofu-own-pod from examples/runners/rbac.yaml'
          : messageOf(error),
      );
    });
    const containers = pod?.spec?.containers ?? [];
    image = (containers.length === 1 ? containers[0] : containers.find(({ name }) => name === PROVIDER_CONTAINER))
      ?.image;
    if (!image) throw unknown(pod ? `it has no container ${PROVIDER_CONTAINER}` : 'there is no such Pod');
    return image;
  };
}
