import type { Workspace } from '../api/model.ts';
import type { KubeObject, OwnerReference } from '../kube/objects.ts';

export function controlledBy({ apiVersion, kind, metadata: { name, uid } }: Workspace): OwnerReference {
  return { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
}

export function controllerOf({ metadata }: KubeObject): OwnerReference | undefined {
  return metadata.ownerReferences?.find((owner) => owner.controller);
}

export function refuseForeign(object: KubeObject, workspace: Workspace): void {
  const owner = controllerOf(object);
  if (owner && owner.uid !== workspace.metadata.uid) {
    throw new Error(`it is controlled by ${owner.kind} ${owner.name} with UID ${owner.uid}, not by this Workspace`);
  }
}
