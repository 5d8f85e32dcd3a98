import { formatWorkspaceReference, MOVED_FROM, MOVED_TO } from '../../api/annotations.ts';
import { EXTERNAL_NAME } from '../../crossplane/annotations.ts';
import { keyOf, nameOf, type ObjectName } from '../../objects.ts';
import { hasState } from '../../state/record.ts';
import { markUnrelated } from '../../state/transitions/moves.ts';
import { ownership } from '../guard/binding.ts';
import { askFor, Blocked, redeem, tokenFor } from '../guard/blocked.ts';
import type { BlockReason, Pass } from '../pass.ts';
import { identityOf, isLikelyRename } from './identity.ts';
import { areUnrelated, identityOfSource, loadSource, loadSources, type Source, verdictOn } from './source.ts';

// Keeps a Workspace from making a second time what one of another name has made.

/** Call when the Workspace has found no state, and would create one. */
export async function requireNoPredecessor(pass: Pass): Promise<void> {
  const { workspace, record } = pass;
  if (workspace.metadata.deletionTimestamp || hasState(record.value)) return;
  const { movedFrom } = identityOf(workspace);
  if (movedFrom) await requireNothingToTake(pass, await loadSource(pass, movedFrom));
  if (ownership(pass).role === 'Owner') return;
  for (const { key, object } of await likelyPredecessors(pass)) {
    const what = object ? `Workspace ${key}` : `the orphaned Workspace ${key}`;
    const problem = `this looks like ${what} under another name, and would make all its resources a second time`;
    await waitUnlessUnrelated(pass, 'StateConflict', key, `${problem}. ${howToMove(pass, key, object !== undefined)}`);
  }
}

async function requireNothingToTake(pass: Pass, source: Source): Promise<void> {
  const { key, record } = source;
  const verdict = verdictOn(pass, source);
  if (verdict === 'absent') {
    const problem = `${MOVED_FROM} names Workspace ${key}, which does not exist and has left no state`;
    const remedy = `Correct the name. If its state is in a backend, give this Workspace the same backend and ${EXTERNAL_NAME}`;
    await waitUnlessUnrelated(pass, 'StateMissing', key, `${problem}. ${remedy}`);
  }
  // A namesake that goes as this one comes is more likely the same rename, merged again after a revert.
  if (verdict === 'namesake' && identityOfSource(source).isLeaving && hasState(record.value)) {
    const problem = `${MOVED_FROM} may have been written for an earlier Workspace named ${key}`;
    await waitUnlessUnrelated(
      pass,
      'StateConflict',
      key,
      `${problem}. To take the present one's state, ${moveCommand(nameOf(key), pass.workspace.metadata)}`,
    );
  }
}

async function likelyPredecessors(pass: Pass): Promise<Source[]> {
  const { workspace, record, fleet, services } = pass;
  const self = identityOf(workspace);
  const { namespace, name, externalName, spec = '' } = self;
  const orphans = [{ namespace, name: externalName }, { name }, ...(await services.store.predecessorsOf(self, spec))];
  // Only its record says where a Workspace's state is, so this asks for both cases.
  const living = fleet.filter(
    ({ identity, isFinalized }) =>
      isFinalized && (isLikelyRename(identity, self, true) || isLikelyRename(identity, self, false)),
  );
  return (await loadSources(pass, [...orphans.map(keyOf), ...living])).filter((source) => {
    const { value } = source.record;
    const isOnOffer = hasState(value) && !value.moved && !areUnrelated(record.value, value);
    return isOnOffer && isLikelyRename(identityOfSource(source), self, !value.binding?.reachable);
  });
}

function moveCommand(from: ObjectName, to: ObjectName): string {
  return `run "kubectl tofu move ${[from, to].map(({ namespace = '', name }) => `${namespace}/${name}`).join(' ')}"`;
}

/** The steps by which this Workspace takes the state of the one with that key. */
export function howToMove({ workspace: { metadata } }: Pass, key: string, exists: boolean): string {
  const other = nameOf(key);
  const ask = `give this Workspace the annotation ${MOVED_FROM}: ${formatWorkspaceReference(other, metadata.namespace)}`;
  if (other.namespace === metadata.namespace) return `To take over its state, ${ask}`;
  const consent = `${MOVED_TO}: ${formatWorkspaceReference(metadata, other.namespace)}`;
  return `To take over its state, ${exists ? `${ask}, and the other ${consent}, or ` : ''}${moveCommand(other, metadata)}`;
}

/** Throws, unless a person says that the Workspace has nothing to do with the other. */
export async function waitUnlessUnrelated(
  pass: Pass,
  reason: BlockReason,
  other: string,
  problem: string,
): Promise<void> {
  const token = tokenFor(pass, 'predecessor', other);
  if (await redeem(pass, token, markUnrelated(other))) return;
  throw new Blocked(reason, `${problem}. To start afresh instead, ${askFor(token)}`, { token, workspaces: [other] });
}
