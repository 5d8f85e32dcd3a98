import { formatWorkspaceReference, MOVED_FROM, MOVED_TO } from '../../api/annotations.ts';
import type { Workspace } from '../../api/model.ts';
import type { BlockReason } from '../../api/reasons.ts';
import { EXTERNAL_NAME } from '../../crossplane/annotations.ts';
import { keyOf, nameOf, type ObjectName } from '../../kube/objects.ts';
import { hasState } from '../../state/record/record.ts';
import { markUnrelated } from '../../state/transitions/moves.ts';
import { identityOf, isLikelyRename } from '../model/identity.ts';
import type { Managed, Peers } from '../model/managed.ts';
import { Blocked } from '../model/outcome.ts';
import { ownership } from '../model/ownership.ts';
import { askFor, redeem, tokenFor } from '../requests/acknowledge.ts';
import { areUnrelated, identityOfSource, loadOthers, loadSource, type MoveSource, verdictOn } from './source.ts';

// Keeps a Workspace from making a second time what one of another name has made.

/** For a Workspace that has found no state, and would create one. */
export async function requireNoPredecessor(managed: Managed, peers: Peers): Promise<void> {
  const { workspace, record } = managed;
  if (workspace.metadata.deletionTimestamp || hasState(record.value)) return;
  const { movedFrom } = identityOf(workspace);
  if (movedFrom) await requireNothingToTake(managed, await loadSource(peers, movedFrom));
  if (ownership(managed).role === 'Owner') return;
  for (const { key, object } of await likelyPredecessors(managed, peers)) {
    const what = object ? `Workspace ${key}` : `the orphaned Workspace ${key}`;
    const problem = `this looks like ${what} under another name, and would make all its resources a second time`;
    await waitUnlessUnrelated(
      managed,
      'StateConflict',
      key,
      `${problem}. ${howToMove(workspace, key, object !== undefined)}`,
    );
  }
}

async function requireNothingToTake(managed: Managed, source: MoveSource): Promise<void> {
  const { key, record } = source;
  const verdict = verdictOn(managed, source);
  if (verdict === 'absent') {
    const problem = `${MOVED_FROM} names Workspace ${key}, which does not exist and has left no state`;
    const remedy = `Correct the name. If its state is in a backend, give this Workspace the same backend and ${EXTERNAL_NAME}`;
    await waitUnlessUnrelated(managed, 'StateMissing', key, `${problem}. ${remedy}`);
  }
  // A namesake that goes as this one comes is more likely the same rename, merged again after a revert.
  if (verdict === 'namesake' && identityOfSource(source).isLeaving && hasState(record.value)) {
    const problem = `${MOVED_FROM} may have been written for an earlier Workspace named ${key}`;
    await waitUnlessUnrelated(
      managed,
      'StateConflict',
      key,
      `${problem}. To take the present one's state, ${moveCommand(nameOf(key), managed.workspace.metadata)}`,
    );
  }
}

async function likelyPredecessors({ workspace, record }: Managed, peers: Peers): Promise<MoveSource[]> {
  const self = identityOf(workspace);
  const { namespace, name, externalName, spec = '' } = self;
  const orphans = [{ namespace, name: externalName }, { name }, ...(await peers.store.predecessorsOf(self, spec))];
  // Only its record says where a Workspace's state is, so this asks for both cases.
  const living = peers.index.filter(
    ({ identity, hasFinalizer }) =>
      hasFinalizer && (isLikelyRename(identity, self, true) || isLikelyRename(identity, self, false)),
  );
  return (await loadOthers(peers, self, [...orphans.map(keyOf), ...living])).filter((source) => {
    const { value } = source.record;
    const isOnOffer = hasState(value) && !value.moved && !areUnrelated(record.value, value);
    return isOnOffer && isLikelyRename(identityOfSource(source), self, !value.binding?.hasBackend);
  });
}

function moveCommand(from: ObjectName, to: ObjectName): string {
  return `run "kubectl tofu move ${[from, to].map(({ namespace = '', name }) => `${namespace}/${name}`).join(' ')}"`;
}

/** The steps by which this Workspace takes the state of the one with that key. */
export function howToMove({ metadata }: Workspace, key: string, exists: boolean): string {
  const other = nameOf(key);
  const ask = `give this Workspace the annotation ${MOVED_FROM}: ${formatWorkspaceReference(other, metadata.namespace)}`;
  if (other.namespace === metadata.namespace) return `To take over its state, ${ask}`;
  const consent = `${MOVED_TO}: ${formatWorkspaceReference(metadata, other.namespace)}`;
  return `To take over its state, ${exists ? `${ask}, and the other ${consent}, or ` : ''}${moveCommand(other, metadata)}`;
}

/** Throws, unless a person says that the Workspace has nothing to do with the other. */
export async function waitUnlessUnrelated(
  managed: Managed,
  reason: BlockReason,
  other: string,
  problem: string,
): Promise<void> {
  const token = tokenFor(managed, 'predecessor', other);
  if (await redeem(managed, token, markUnrelated(other))) return;
  throw new Blocked(reason, `${problem}. To start afresh instead, ${askFor(token)}`, { token, workspaces: [other] });
}
