import { formatWorkspaceReference, MOVED_FROM, MOVED_TO } from '../../api/annotations.ts';
import { keyOf } from '../../objects.ts';
import { hasState } from '../../state/record.ts';
import { consentToMove, markUnrelated, reuseName } from '../../state/transitions/moves.ts';
import { listSome } from '../../text.ts';
import { ownership } from '../guard/binding.ts';
import { askFor, Blocked, redeem, tokenFor } from '../guard/blocked.ts';
import type { Outcome, Pass } from '../pass.ts';
import { waiting } from '../steer/ordering.ts';
import { identityOf, isLikelyRename } from './identity.ts';
import { areUnrelated, loadSources } from './source.ts';

// The old Workspace's side of a move.

/** Copies moved-to into the record, where it outlasts the object, and frees the record of a name that is used again. */
export async function noteMoves(pass: Pass): Promise<void> {
  const { record, workspace } = pass;
  if (ownership(pass).role !== 'Moved') await record.update(reuseName);
  const { movedTo } = identityOf(workspace);
  // An object that has only come upon an orphaned state does not withdraw the consent of the one that made it.
  if (movedTo || ownership(pass).record === 'own') await record.updateIf(({ moved }) => !moved, consentToMove(movedTo));
}

export function requireNotMoved(pass: Pass): void {
  const { moved } = pass.record.value;
  if (!moved) return;
  const message = moved.isComplete
    ? `the state has moved to Workspace ${moved.to}. This object applies nothing any more; delete it, which destroys nothing`
    : `the state is moving to Workspace ${moved.to}, which must exist for that to end. Deleting this object destroys nothing`;
  throw new Blocked('StateConflict', message, { workspaces: [moved.to] });
}

/** Holds the destroy of a state that is meant for another Workspace. */
export async function waitForSuccessors(pass: Pass): Promise<Outcome | undefined> {
  const { workspace, record, fleet } = pass;
  const { movedTo } = identityOf(workspace);
  if (!hasState(record.value)) return undefined;
  if (movedTo) {
    const message = `not destroying, because ${MOVED_TO} says that Workspace ${movedTo} is to take over the state. To destroy after all, remove that annotation`;
    return waiting(message, [movedTo]);
  }
  if (!fleet.isWatching) return { next: 'soon' };
  const workspaces = await waitingSuccessors(pass);
  if (workspaces.length === 0) return undefined;
  const token = tokenFor(pass, 'successors', workspaces);
  if (await redeem(pass, token, markUnrelated(...workspaces))) return undefined;
  const self = formatWorkspaceReference(workspace.metadata, workspace.metadata.namespace);
  const sentences = [
    `not destroying, because this looks like a rename to Workspace ${listSome(workspaces)}`,
    `To hand over the state, give that one the annotation ${MOVED_FROM}: ${self}`,
    `To destroy, delete that one, or ${askFor(token)}`,
  ];
  throw new Blocked('StateConflict', sentences.join('. '), { token, workspaces });
}

/**
 * The Workspaces that seem to wait for this one's state. Only those of its namespace, so that no other team can hold a
 * destroy.
 */
export async function waitingSuccessors(pass: Pass): Promise<string[]> {
  const { workspace, record, fleet, services } = pass;
  const self = identityOf(workspace);
  const { binding } = record.value;
  const alike = fleet.filter(
    ({ identity: other, isFinalized, isBlocked }) =>
      other.namespace === self.namespace &&
      (other.movedFrom === keyOf(self) ||
        ((!isFinalized || isBlocked) && isLikelyRename(self, other, !binding?.reachable))),
  );
  const sharing = binding?.reachable ? await services.store.withLineage(binding.lineage) : [];
  const refused = sharing.filter((other) => other.refused && other.workspace.namespace === self.namespace);
  const candidates = await loadSources(pass, [...alike, ...refused.map((other) => keyOf(other.workspace))]);
  return candidates.flatMap(({ key, object, record: { value } }) => {
    const other = object && identityOf(object);
    const isSettled =
      hasState(value) || value.movedFrom?.workspace === keyOf(self) || areUnrelated(record.value, value);
    const isWaiting = other && !other.isLeaving && (!other.observeOnly || other.movedFrom === keyOf(self));
    return isWaiting && !isSettled ? key : [];
  });
}
