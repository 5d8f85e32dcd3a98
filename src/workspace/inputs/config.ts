import type { ConfigSpec } from '../../api/config-schema.ts';
import { type Config, locateConfig } from '../../api/model.ts';
import { matchesWildcard } from '../../common/wildcard.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf, type ObjectName } from '../../kube/objects.ts';
import type { Managed } from '../model/managed.ts';
import { lastAppliedInputs } from './snapshot.ts';

/** A config, and the place from which its own references start. */
export interface ResolvedConfig {
  kind: string;
  metadata: ObjectName;
  spec: ConfigSpec;
}

/** Its key in a snapshot. */
export function identityOfConfig({ kind, metadata }: Omit<ResolvedConfig, 'spec'>): string {
  return `${kind} ${keyOf(metadata)}`;
}

/** A destroy goes on with the config that was last applied if that is gone, but not if it refuses the namespace. */
export async function readConfig(
  { workspace, record }: Pick<Managed, 'workspace' | 'record'>,
  client: KubeClient,
): Promise<ResolvedConfig> {
  const {
    metadata,
    spec: { providerConfigRef },
  } = workspace;
  const location = locateConfig(metadata, providerConfigRef);
  if (!location)
    throw new Error(
      `providerConfigRef.kind is "${providerConfigRef.kind}", not ProviderConfig or ClusterProviderConfig`,
    );
  const config = { kind: location.kind.kind, metadata: { namespace: location.namespace, name: location.name } };
  const identity = identityOfConfig(config);
  const spec =
    (await client.get<Config>(location.kind, location))?.spec ??
    (metadata.deletionTimestamp && ((await lastAppliedInputs(record))[identity] as ConfigSpec | undefined));
  if (!spec) throw new Error(`${identity} not found`);
  const { namespace = '' } = metadata;
  if (spec.allowedNamespaces?.some((pattern) => matchesWildcard(pattern, namespace)) === false)
    throw new Error(
      `${identity} does not allow the namespace ${namespace}, so nothing runs, and the state is kept. Ask its administrator to add the namespace to spec.allowedNamespaces, or name another config in providerConfigRef`,
    );
  return { ...config, spec };
}
