import { formatWorkspaceReference, MOVED_FROM, MOVED_TO } from '../../api/annotations.ts';
import { listSome } from '../../common/text.ts';
import { keyOf } from '../../kube/objects.ts';
import { hasState, type WorkspaceRecord } from '../../state/record/record.ts';
import { consentToMove, markUnrelated, reuseName } from '../../state/transitions/moves.ts';
import { identityOf, isLikelyRename } from '../model/identity.ts';
import type { Managed, Peers } from '../model/managed.ts';
import { Blocked, type Outcome, waiting } from '../model/outcome.ts';
import { ownership } from '../model/ownership.ts';
import { askFor, redeem, tokenFor } from '../requests/acknowledge.ts';
import { areUnrelated, loadOthers } from './source.ts';

// The old Workspace's side of a move.

/** Copies moved-to into the record, where it outlasts the object, and frees the record of a name that is used again. */
export async function noteMoves(managed: Managed): Promise<void> {
  const { record, workspace } = managed;
  if (ownership(managed).role !== 'Moved') await record.update(reuseName);
  const { movedTo } = identityOf(workspace);
  // An object that has only come upon an orphaned state does not withdraw the consent of the one that made it.
  if (movedTo || ownership(managed).record === 'own')
    await record.updateIf(({ moved }) => !moved, consentToMove(movedTo));
}

export function requireNotMoved({ moved }: WorkspaceRecord): void {
  if (!moved) return;
  const message = moved.isComplete
    ? `the state has moved to Workspace ${moved.to}. This object applies nothing any more; delete it, which destroys nothing`
    : `the state is moving to Workspace ${moved.to}, which must exist for that to end. Deleting this object destroys nothing`;
  throw new Blocked('StateConflict', message, { workspaces: [moved.to] });
}

/** Holds the destroy of a state that is meant for another Workspace. */
export async function waitForSuccessors(managed: Managed, peers: Peers): Promise<Outcome | undefined> {
  const { workspace, record } = managed;
  const { movedTo } = identityOf(workspace);
  if (!hasState(record.value)) return undefined;
  if (movedTo) {
    const message = `not destroying, because ${MOVED_TO} says that Workspace ${movedTo} is to take over the state. To destroy after all, remove that annotation`;
    return waiting(message, [movedTo]);
  }
  const workspaces = await waitingSuccessors(managed, peers);
  if (workspaces.length === 0) return undefined;
  const token = tokenFor(managed, 'successors', workspaces);
  if (await redeem(managed, token, markUnrelated(...workspaces))) return undefined;
  const self = formatWorkspaceReference(workspace.metadata, workspace.metadata.namespace);
  const sentences = [
    `not destroying, because this looks like a rename to Workspace ${listSome(workspaces)}`,
    `To hand over the state, give that one the annotation ${MOVED_FROM}: ${self}`,
    `To destroy, delete that one, or ${askFor(token)}`,
  ];
  throw new Blocked('StateConflict', sentences.join('. '), { token, workspaces });
}

/** The Workspaces that seem to wait for this one's state. Only in its namespace, so no other team can hold a destroy. */
export async function waitingSuccessors({ workspace, record }: Managed, peers: Peers): Promise<string[]> {
  const self = identityOf(workspace);
  const { binding } = record.value;
  const alike = peers.index.filter(
    ({ identity: other, hasFinalizer, isBlocked }) =>
      other.namespace === self.namespace &&
      (other.movedFrom === keyOf(self) ||
        ((!hasFinalizer || isBlocked) && isLikelyRename(self, other, !binding?.hasBackend))),
  );
  const sharing = binding?.hasBackend ? await peers.store.withLineage(binding.lineage) : [];
  const refused = sharing.filter((other) => other.refused && other.workspace.namespace === self.namespace);
  const candidates = await loadOthers(peers, self, [...alike, ...refused.map((other) => keyOf(other.workspace))]);
  return candidates.flatMap(({ key, object, record: { value } }) => {
    const other = object && identityOf(object);
    const isSettled =
      hasState(value) || value.movedFrom?.workspace === keyOf(self) || areUnrelated(record.value, value);
    const isWaiting = other && !other.isLeaving && (!other.observeOnly || other.movedFrom === keyOf(self));
    return isWaiting && !isSettled ? key : [];
  });
}
