import { isDeepStrictEqual } from 'node:util';
import { APPROVE, FORGET, IMPORT, LAST_STATE, MOVED_TO } from '../../api/annotations.ts';
import type { Workspace } from '../../api/model.ts';
import { fingerprint } from '../../common/digest.ts';
import { matchesWildcard } from '../../common/wildcard.ts';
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
} from '../../crossplane/annotations.ts';
import { conditionOf } from '../../crossplane/conditions.ts';
import { permissionsOf } from '../../crossplane/policies.ts';
import type { Editor } from '../../kube/editor.ts';
import { keyOf, type ObjectName } from '../../kube/objects.ts';

// Questions that are answered from the object alone.

const WRITTEN_BY_US = [EXTERNAL_NAME, CREATE_PENDING, CREATE_SUCCEEDED, CREATE_FAILED, LAST_STATE];

export function hasFinalizer({ metadata }: Workspace): boolean {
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

/** Whether `UpToDate` says more of the current spec than that a plan is yet to come. */
export function hasVerdict(workspace: Workspace): boolean {
  const { observedGeneration, reason } = conditionOf(workspace, 'UpToDate') ?? {};
  return observedGeneration === workspace.metadata.generation && reason !== 'Planning' && reason !== 'WaitingForRunner';
}

/** Whether one of its conditions has that sentence. */
export function isPublished({ status }: Workspace, sentence: string): boolean {
  return status?.conditions?.some(({ message }) => message?.includes(sentence)) ?? false;
}

export function locateWorkspace({ metadata }: { metadata: ObjectName }, reference: ObjectName): ObjectName {
  return { namespace: (reference.namespace ?? metadata.namespace) || undefined, name: reference.name };
}

/** Whether it takes the consent of the Workspace named `owner` for `consumer` to go by it. */
export function isForeign(consumer: ObjectName, owner: ObjectName): boolean {
  return consumer.namespace !== undefined && consumer.namespace !== owner.namespace;
}

export function isSharedWith(consumer: ObjectName, { metadata, spec }: Workspace): boolean {
  const { shareOutputsWith = [] } = spec.forProvider;
  return (
    !isForeign(consumer, metadata) ||
    shareOutputsWith.some((pattern) => matchesWildcard(pattern, consumer.namespace ?? ''))
  );
}

/** A foreign consumer is not told which of the two it is. */
export function whyUnavailable(consumer: ObjectName, owner: ObjectName): string {
  return `does not exist${isForeign(consumer, owner) ? `, or lacks ${consumer.namespace} in its shareOutputsWith` : ''}`;
}

/** The keys of the Workspaces that are applied before this one. */
export function upstreamOf(workspace: Workspace): string[] {
  const { dependsOn = [], varsFrom = [] } = workspace.spec.forProvider;
  const references = [...dependsOn, ...varsFrom.flatMap(({ workspaceRef }) => workspaceRef ?? [])];
  return [...new Set(references.map((reference) => keyOf(locateWorkspace(workspace, reference))))];
}

/** Changes when someone else has changed the object in a way that calls for a reconcile. Our own writes leave it alone. */
export function reconcileTriggerHash(workspace: Workspace): string {
  const { uid, generation, labels, annotations = {}, deletionTimestamp, finalizers } = workspace.metadata;
  const theirs = Object.entries(annotations).filter(([name]) => !WRITTEN_BY_US.includes(name));
  return fingerprint(uid, generation, labels, theirs, externalName(workspace), deletionTimestamp && finalizers);
}

/**
 * Whether a plan that was made for `planned` may still be applied. Other annotations and labels do not count, or a tool
 * that keeps stamping objects could prevent every apply.
 */
export function asksTheSame(planned: Workspace, latest: Workspace): boolean {
  const requestOf = (workspace: Workspace): unknown[] => {
    const { uid, generation, deletionTimestamp, finalizers } = workspace.metadata;
    const annotations = [PAUSED, APPROVE, FORGET, IMPORT, MOVED_TO].map((name) => annotation(workspace, name));
    return [uid, generation, annotations, externalName(workspace), deletionTimestamp && finalizers];
  };
  return isDeepStrictEqual(requestOf(planned), requestOf(latest));
}

/** An external name that a manifest sets is not ours to change: GitOps would put it back. */
export function hasDefaultExternalName(editor: Editor<Workspace>): boolean {
  return editor.isOnlyManagerOf(EXTERNAL_NAME);
}
