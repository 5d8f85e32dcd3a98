import { fingerprint } from '../common/digest.ts';
import { keyOf, type ObjectName } from '../kube/objects.ts';

/** The type and the label of the Secrets with plans and logs. The label's value is `recordId`. */
export const HISTORY_LABEL = 'opentofu.upbound.io/history';
/** On the list of a state's addresses. Scripts take a Secret with the other label for a run. */
export const RESOURCES_LABEL = 'opentofu.upbound.io/resources';

/** The type of records and their parts. */
export const STORE_SECRET_TYPE = 'opentofu.upbound.io/store';

/** On a record and its parts. The value is `recordId`. */
export const RECORD_LABEL = 'opentofu.upbound.io/record';
export const BLOB_LABEL = 'opentofu.upbound.io/blob';
export const LINEAGE_LABEL = 'opentofu.upbound.io/lineage';
/** On a record whose state another Workspace may take. The value is a hash of that one's name or spec. */
export const SUCCESSOR_LABEL = 'opentofu.upbound.io/successor';
export const WORKSPACE_ANNOTATION = 'opentofu.upbound.io/workspace';

/** A cluster-scoped key has no slash, so the scope is part of it. The UID is not: a record outlives its object. */
export function recordId(workspace: ObjectName): string {
  return fingerprint(keyOf(workspace));
}

export function recordSecretName(workspace: ObjectName): string {
  return `tofu-${recordId(workspace)}`;
}
