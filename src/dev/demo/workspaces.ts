import { FAMILIES } from '../../api/kinds.ts';
import type { Workspace } from '../../api/model.ts';
import { conditionOf } from '../../crossplane/conditions.ts';
import { keyOf } from '../../kube/objects.ts';
import { type ApiClient, collectionPath } from '../cluster/api-client.ts';

export function titleOf({ metadata }: Workspace): string {
  return `Workspace ${keyOf(metadata)}`;
}

export async function listWorkspaces(api: ApiClient): Promise<Workspace[]> {
  const paths = Object.values(FAMILIES).map(({ workspace }) => collectionPath(workspace.apiVersion, workspace.kind));
  return (await Promise.all(paths.map((path) => api.list<Workspace>(path)))).flat();
}

/** Ready and Synced for the current spec, with no apply under way. */
export function isReady(workspace: Workspace): boolean {
  const synced = conditionOf(workspace, 'Synced');
  const isSynced = synced?.status === 'True' && synced.observedGeneration === workspace.metadata.generation;
  return isSynced && conditionOf(workspace, 'Ready')?.status === 'True' && !isApplying(workspace);
}

/** It has failed, or is held back, on its current spec. */
export function isStuck(workspace: Workspace): boolean {
  const conditions = ['Synced', 'UpToDate'].map((type) => conditionOf(workspace, type));
  const { generation } = workspace.metadata;
  return (
    !isApplying(workspace) &&
    conditions.some((each) => each?.status === 'False' && each.observedGeneration === generation)
  );
}

function isApplying(workspace: Workspace): boolean {
  return conditionOf(workspace, 'UpToDate')?.reason === 'Applying';
}
