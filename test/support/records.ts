import { gunzipSync } from 'node:zlib';
import { providerNamespace } from '../../src/dev/cluster/provider-identity.ts';
import type { TestCluster } from './test-cluster.ts';
import type { SecretObject } from './workspace-handle.ts';

export const STORE_PATH = `/api/v1/namespaces/${providerNamespace}/secrets`;

type Named = { name: string; namespace?: string };

/** What the provider keeps for a Workspace, read by the documented format and with none of the provider's code. */
export async function stored(cluster: TestCluster, { name, namespace }: Named) {
  const key = namespace ? `${namespace}/${name}` : name;
  const isIts = ({ metadata }: SecretObject) => metadata.annotations?.['opentofu.upbound.io/workspace'] === key;
  const select = (selector: string) =>
    cluster.api.list<SecretObject>(`${STORE_PATH}?labelSelector=${encodeURIComponent(selector)}`);
  const head = (await select('opentofu.upbound.io/record,!opentofu.upbound.io/blob')).find(isIts);
  const id = head?.metadata.labels?.['opentofu.upbound.io/record'];
  const secrets = id
    ? await select(`opentofu.upbound.io/record=${id}`)
    : (await select('opentofu.upbound.io/blob')).filter(isIts);
  const unpack = (...pieces: string[]) =>
    gunzipSync(Buffer.concat(pieces.map((piece) => Buffer.from(piece, 'base64')))).toString();
  const data = (secretName: string) => secrets.find(({ metadata }) => metadata.name === secretName)?.data;
  const record = head && data(head.metadata.name) && JSON.parse(unpack(data(head.metadata.name)['record.json.gz']));
  const state = (kind = 'current') => {
    const { blob } = record?.states.find((version) => version.kind === kind) ?? {};
    return (
      blob &&
      unpack(...Array.from({ length: blob.parts }, (_, n) => data(`${head.metadata.name}-${blob.id}-${n}`).part))
    );
  };
  return { secrets, record, state };
}

/** The annotation that a condition's message asks for. */
export function requestIn(message = ''): Record<string, string> {
  const [, name, value] = message.match(/(opentofu\.upbound\.io\/\w+)=([\w-]+)/) ?? [];
  if (!name) throw new Error(`no annotation is asked for in: ${message}`);
  return { [name]: value };
}
