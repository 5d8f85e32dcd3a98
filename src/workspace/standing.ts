import { APPROVE, FORGET, LAST_STATE, MOVED_TO } from '../api/annotations.ts';
import type { Workspace } from '../api/model.ts';
import {
  annotation,
  CREATE_FAILED,
  CREATE_PENDING,
  CREATE_SUCCEEDED,
  EXTERNAL_NAME,
  externalName,
  MANAGED_FINALIZER,
  PAUSED,
  unhandledReconcileRequest,
} from '../crossplane/annotations.ts';
import { conditionOf } from '../crossplane/conditions.ts';
import { permissionsOf } from '../crossplane/policies.ts';
import { fingerprint } from '../digest.ts';
import { keyOf, type ObjectName } from '../objects.ts';

// Questions that are answered from the object alone.

const WRITTEN_BY_US = [EXTERNAL_NAME, CREATE_PENDING, CREATE_SUCCEEDED, CREATE_FAILED, LAST_STATE];

export function hasOurFinalizer({ metadata }: Workspace): boolean {
  return metadata.finalizers?.includes(MANAGED_FINALIZER) ?? false;
}

/** Whether its status says that the current spec is applied, and nothing else has been asked for. */
export function isSettled(workspace: Workspace): boolean {
  const { generation, deletionTimestamp } = workspace.metadata;
  const holds = (type: string): boolean => {
    const condition = conditionOf(workspace, type);
    return condition?.status === 'True' && condition.observedGeneration === generation;
  };
  const hasRequest = deletionTimestamp || unhandledReconcileRequest(workspace) || permissionsOf(workspace, true).paused;
  return holds('Synced') && holds('UpToDate') && !hasRequest;
}

export function locateWorkspace({ metadata }: { metadata: ObjectName }, reference: ObjectName): ObjectName {
  return { namespace: metadata.namespace ?? (reference.namespace || undefined), name: reference.name };
}

/** The keys of the Workspaces that are applied before this one. */
export function upstreamOf(workspace: Workspace): string[] {
  const { dependsOn = [], varsFrom = [] } = workspace.spec.forProvider;
  const references = [...dependsOn, ...varsFrom.flatMap(({ workspaceRef }) => workspaceRef ?? [])];
  return [...new Set(references.map((reference) => keyOf(locateWorkspace(workspace, reference))))];
}

/** Changes when someone else has changed the object in a way that calls for a pass. Our own writes leave it alone. */
export function triggerOf(workspace: Workspace): string {
  const { uid, generation, labels, annotations = {}, deletionTimestamp, finalizers } = workspace.metadata;
  const theirs = Object.entries(annotations).filter(([name]) => !WRITTEN_BY_US.includes(name));
  return fingerprint(uid, generation, labels, theirs, externalName(workspace), deletionTimestamp && finalizers);
}

/**
 * Changes when a plan made before must not be applied. Tools that keep stamping objects must not be able to prevent
 * every apply.
 */
export function intentOf(workspace: Workspace): string {
  const { uid, generation, deletionTimestamp, finalizers } = workspace.metadata;
  return fingerprint(
    uid,
    generation,
    [PAUSED, APPROVE, FORGET, MOVED_TO].map((name) => annotation(workspace, name)),
    externalName(workspace),
    deletionTimestamp && finalizers,
  );
}
