import { isDeepStrictEqual } from 'node:util';
import { locate, type Workspace } from '../api/model.ts';
import { wrapError } from '../common/errors.ts';
import { type KubeClient, retryOnConflict } from '../kube/client.ts';
import { keyOf } from '../kube/objects.ts';
import { MAX_SECRET_BYTES, SECRETS, type Secret } from '../kube/resources.ts';
import { controlledBy, controllerOf, refuseForeign } from './ownership.ts';

const CONNECTION_SECRET_TYPE = 'connection.crossplane.io/v1alpha1';

export type ConnectionDetails = ReadonlyMap<string, Buffer>;

/**
 * Makes the connection Secret hold exactly `details`. Without them, only makes sure that it exists and is ours
 * to write. It is taken over from the object with the UID `formerOwner`.
 */
export async function publishConnectionSecret(
  client: KubeClient,
  workspace: Workspace,
  { details, formerOwner }: { details?: ConnectionDetails; formerOwner: string | undefined },
): Promise<void> {
  const reference = workspace.spec.writeConnectionSecretToRef;
  if (!reference) return;
  const name = locate(workspace, reference);
  await wrapError(`cannot create or update connection secret ${keyOf(name)}`, () =>
    retryOnConflict(async () => {
      const wanted = details && encode(details);
      const owner = controlledBy(workspace);
      const secret = await client.get<Secret>(SECRETS, name);
      if (!secret) {
        const metadata = { ...name, ownerReferences: [owner] };
        await client.create<Secret>(SECRETS, { metadata, type: CONNECTION_SECRET_TYPE, data: wanted });
        return;
      }
      const controller = controllerOf(secret)?.uid;
      if (controller !== formerOwner) refuseForeign(secret, workspace);
      const isOurs = controller === owner.uid;
      if (!controller && secret.type !== CONNECTION_SECRET_TYPE) {
        throw new Error(`refusing to modify uncontrolled secret of type "${secret.type}"`);
      }
      const data = wanted ?? secret.data ?? {};
      if (isOurs && isDeepStrictEqual(data, secret.data ?? {})) return;
      const others =
        secret.metadata.ownerReferences?.filter(({ uid }) => uid !== owner.uid && uid !== formerOwner) ?? [];
      const metadata = { ...secret.metadata, ownerReferences: [owner, ...others] };
      await client.replace<Secret>(SECRETS, { ...secret, metadata, data });
    }),
  );
}

function encode(details: ConnectionDetails): Record<string, string> {
  const entries = [...details];
  const [invalid] = entries.find(([key]) => !/^[-.\w]{1,253}$/.test(key)) ?? [];
  if (invalid)
    throw new Error(
      `output "${invalid}" cannot be a Secret key, which has only ASCII letters, digits, "-", "_" and "."`,
    );
  if (entries.reduce((total, [, value]) => total + value.length, 0) > MAX_SECRET_BYTES) {
    const [largest] = entries.reduce((a, b) => (b[1].length > a[1].length ? b : a));
    throw new Error(`the outputs are larger than the 1 MiB that a Secret holds; the largest is "${largest}"`);
  }
  return Object.fromEntries(entries.map(([key, value]) => [key, value.toString('base64')]));
}
