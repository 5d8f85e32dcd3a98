import { type Config, locate, locateConfig, type Workspace } from '../../api/model.ts';
import { keyOf, type ObjectName } from '../../kube/objects.ts';
import { CONFIG_MAPS, type Resource, SECRETS } from '../../kube/resources.ts';
import { fluxReference } from '../inputs/flux.ts';
import { moduleConfigMap } from '../inputs/inputs.ts';

/** Something that happens to another object: `<change|deletion> <apiVersion> <kind> <plural> <key>`. */
export type Dependency = string;

export function changeOf({ apiVersion, kind, plural }: Resource, key: string): Dependency {
  return `change ${apiVersion} ${kind} ${plural} ${key}`;
}

export function deletionOf(resource: Resource, key: string): Dependency {
  return changeOf(resource, key).replace('change', 'deletion');
}

export function resourceOf(dependency: Dependency): Resource {
  const [, apiVersion = '', kind = '', plural = ''] = dependency.split(' ');
  return { apiVersion, kind, plural };
}

/** What calls for a reconcile of the Workspace, apart from a change to itself. */
export function dependenciesOf(workspace: Workspace): Dependency[] {
  const { forProvider, providerConfigRef, writeConnectionSecretToRef: secret } = workspace.spec;
  const varsFrom = (forProvider.varsFrom ?? []).map(({ secretRef, configMapRef }) => ({
    secretKeyRef: secretRef,
    configMapKeyRef: configMapRef,
  }));
  const config = locateConfig(workspace.metadata, providerConfigRef);
  return [
    ...(config ? [changeOf(config.kind, keyOf(config))] : []),
    ...(secret ? [deletionOf(SECRETS, keyOf(locate(workspace, secret)))] : []),
    ...keyReferences(workspace, [...(forProvider.varFiles ?? []), ...(forProvider.env ?? []), ...varsFrom]),
    ...moduleDependencies(workspace),
  ];
}

export function dependenciesOfConfig(config: Config): Dependency[] {
  const credentials = (config.spec.credentials ?? []).map(({ secretRef }) => ({ secretKeyRef: secretRef }));
  return keyReferences(config, [...credentials, ...(config.spec.env ?? [])]);
}

function keyReferences(
  from: { metadata: ObjectName },
  holders: { secretKeyRef?: ObjectName; configMapKeyRef?: ObjectName }[],
): Dependency[] {
  return holders.flatMap(({ secretKeyRef, configMapKeyRef }) => [
    ...(secretKeyRef ? [changeOf(SECRETS, keyOf(locate(from, secretKeyRef)))] : []),
    ...(configMapKeyRef ? [changeOf(CONFIG_MAPS, keyOf(locate(from, configMapKeyRef)))] : []),
  ]);
}

function moduleDependencies(workspace: Workspace): Dependency[] {
  const { source, module } = workspace.spec.forProvider;
  try {
    if (source === 'ConfigMap') return [changeOf(CONFIG_MAPS, keyOf(moduleConfigMap(workspace)))];
    if (source !== 'Flux') return [];
    const { resources, name } = fluxReference(module, workspace.metadata.namespace);
    return resources.map((resource) => changeOf(resource, keyOf(name)));
  } catch {
    // The reconcile reports a bad reference.
    return [];
  }
}
