import { LAST_STATE } from '../../api/annotations.ts';
import {
  annotation,
  CREATE_FAILED,
  CREATE_SUCCEEDED,
  isCreateIncomplete,
  MANAGED_FINALIZER,
} from '../../crossplane/annotations.ts';
import { kubeTime } from '../../kube/objects.ts';
import { exists, type State } from '../../runner/protocol/state.ts';
import { formatLastState } from '../model/last-state.ts';
import type { Managed } from '../model/managed.ts';

// After a restore from backup, these annotations are what says that there must be a state, and which.

/** The finalizer comes no earlier than this, so that a Workspace which the guards never admitted can be deleted freely. */
export async function markAdmitted(managed: Managed, state: State): Promise<void> {
  const { workspace, editor, permissions } = managed;
  await editor.addFinalizer(MANAGED_FINALIZER);
  const isUnmarked =
    isCreateIncomplete(workspace) || (!annotation(workspace, CREATE_SUCCEEDED) && !permissions.observeOnly);
  await markState(managed, state, exists(state) && isUnmarked);
}

export function markState({ editor, record, permissions }: Managed, state: State, isCreated: boolean): Promise<void> {
  return editor.editMetadata((workspace) => {
    const known = annotation(workspace, LAST_STATE);
    const last = permissions.observeOnly ? known : formatLastState(record.value, state);
    if (last === known && !isCreated) return undefined;
    return { annotations: { [LAST_STATE]: last ?? null, ...(isCreated && { [CREATE_SUCCEEDED]: kubeTime() }) } };
  });
}

export function markCreateFailed({ editor }: Managed): Promise<void> {
  return editor.editMetadata(() => ({ annotations: { [CREATE_FAILED]: kubeTime() } }));
}
