import type { Metadata, ObjectName } from '../kube/objects.ts';
import type { ConfigRef } from './common.ts';
import type { ConfigSpec, ConfigStatus, UsageFields } from './config-schema.ts';
import { familyOf, type Kind } from './kinds.ts';
import type { PolicySpec, PolicyStatus } from './policy-schema.ts';
import type { WorkspaceSpec, WorkspaceStatus } from './workspace-schema.ts';

interface Typed {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

/** A Workspace of either scope. Only `locate` and `locateConfig` need to tell them apart. */
export interface Workspace extends Typed {
  spec: WorkspaceSpec;
  status?: WorkspaceStatus;
}

export interface Config extends Typed {
  spec: ConfigSpec;
  status?: ConfigStatus;
}

export interface PlanPolicy extends Typed {
  spec: PolicySpec;
  status?: PolicyStatus;
}

export type Usage = Typed & UsageFields;

/** Where a reference leads. One made by a namespaced object stays in that namespace, whatever it says. */
export function locate(from: { metadata: ObjectName }, reference: ObjectName): Required<ObjectName> {
  return { namespace: from.metadata.namespace ?? reference.namespace ?? '', name: reference.name };
}

export interface ConfigLocation extends ObjectName {
  kind: Kind;
}

/** Where a config reference of a Workspace or usage leads; undefined if it names no config kind. */
export function locateConfig(from: ObjectName, reference: ConfigRef): ConfigLocation | undefined {
  const kind = familyOf(from).configs.find((config) => config.kind === (reference.kind ?? 'ProviderConfig'));
  return kind && { kind, name: reference.name, namespace: kind.scope === 'Namespaced' ? from.namespace : undefined };
}
