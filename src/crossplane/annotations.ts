import type { Workspace } from '../api/model.ts';
import { parseDuration } from '../common/duration.ts';
import type { KubeObject } from '../kube/objects.ts';

export const EXTERNAL_NAME = 'crossplane.io/external-name';
export const PAUSED = 'crossplane.io/paused';
const POLL_INTERVAL = 'crossplane.io/poll-interval';
export const RECONCILE_REQUESTED = 'crossplane.io/reconcile-requested-at';
export const CREATE_PENDING = 'crossplane.io/external-create-pending';
export const CREATE_SUCCEEDED = 'crossplane.io/external-create-succeeded';
export const CREATE_FAILED = 'crossplane.io/external-create-failed';

export const MANAGED_FINALIZER = 'finalizer.managedresource.crossplane.io';

export function annotation({ metadata }: KubeObject, name: string): string | undefined {
  return metadata.annotations?.[name];
}

export function externalName(object: KubeObject): string {
  return annotation(object, EXTERNAL_NAME) || object.metadata.name;
}

/** Whether another provider began a create and never recorded how it ended. Such a provider refuses to go on. */
export function isCreateIncomplete(object: KubeObject): boolean {
  const timeOf = (name: string): number => Date.parse(annotation(object, name) ?? '') || 0;
  return timeOf(CREATE_PENDING) > Math.max(timeOf(CREATE_SUCCEEDED), timeOf(CREATE_FAILED));
}

const MIN_POLL_INTERVAL_MS = 1000;

/** As in Crossplane, a value that is no positive duration is ignored. */
export function pollIntervalMs(object: KubeObject): number | undefined {
  const ms = parseDuration(annotation(object, POLL_INTERVAL)?.trim() ?? '');
  return ms && ms > 0 ? Math.max(ms, MIN_POLL_INTERVAL_MS) : undefined;
}

export function unhandledReconcileRequest(workspace: Workspace): string | undefined {
  const token = annotation(workspace, RECONCILE_REQUESTED);
  return token && token !== workspace.status?.lastHandledReconcileAt ? token : undefined;
}
