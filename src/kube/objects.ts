export interface ObjectName {
  namespace?: string;
  name: string;
}

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export interface Metadata extends ObjectName {
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
  deletionTimestamp?: string;
  generation?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  managedFields?: { manager?: string; fieldsV1?: { 'f:metadata'?: { 'f:annotations'?: Record<string, unknown> } } }[];
}

export interface KubeObject {
  metadata: Metadata;
}

/** The field managers that have set an annotation. */
export function managersOf({ metadata }: KubeObject, annotation: string): string[] {
  const hasSet = ({ fieldsV1 }: NonNullable<Metadata['managedFields']>[number]): boolean =>
    fieldsV1?.['f:metadata']?.['f:annotations']?.[`f:${annotation}`] !== undefined;
  return (metadata.managedFields ?? []).filter(hasSet).map(({ manager = '' }) => manager);
}

/** `namespace/name`, or just the name of a cluster-scoped object. */
export function keyOf({ namespace, name }: ObjectName): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function nameOf(key: string): ObjectName {
  const slash = key.indexOf('/');
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** A time as Kubernetes writes it: RFC 3339 in whole seconds. */
export function kubeTime(date = new Date()): string {
  return date.toISOString().replace(/\.\d+Z$/, 'Z');
}
