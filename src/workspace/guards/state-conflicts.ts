import { formatWorkspaceReference, MOVED_FROM } from '../../api/annotations.ts';
import type { Workspace } from '../../api/model.ts';
import { keyOf, type ObjectName } from '../../kube/objects.ts';
import type { WorkspaceRecord } from '../../state/record/record.ts';
import {
  bindContested,
  confirmCopy,
  type FoundState,
  refuse,
  setContested,
} from '../../state/transitions/ownership.ts';
import type { Managed, Peers } from '../model/managed.ts';
import { Blocked } from '../model/outcome.ts';
import { ownership } from '../model/ownership.ts';
import { askFor, redeem, tokenFor } from '../requests/acknowledge.ts';

// Two Workspaces that reach one state in a backend.

export async function requireNoStateConflict(
  managed: Managed,
  peers: Peers,
  found: FoundState,
  hasWork: boolean,
): Promise<void> {
  const { state } = found;
  const owner = await findStateConflict(managed, peers, found, hasWork);
  if (!owner) return;
  const token = tokenFor(managed, 'StateConflict', state.lineage);
  if (await redeem(managed, token, confirmCopy)) return;
  const { uid, namespace } = managed.workspace.metadata;
  await managed.record.update(refuse(uid));
  const sentences = [
    `Workspace ${keyOf(owner)} uses the same state (lineage ${state.lineage})`,
    'Give one of them another external name or backend, or managementPolicies [Observe]',
    ...(managed.record.value.binding?.applied
      ? []
      : [
          `If this one is to take its place, give it the annotation ${MOVED_FROM}: ${formatWorkspaceReference(owner, namespace)}`,
        ]),
    `If this state is only a copy of the other, ${askFor(token)}`,
  ];
  throw new Blocked('StateConflict', sentences.join('. '), { token, workspaces: [keyOf(owner)] });
}

/** Ties the Workspace to the state, unless another has a better right to it. Returns that other. */
async function findStateConflict(
  managed: Managed,
  peers: Peers,
  found: FoundState,
  hasWork: boolean,
): Promise<ObjectName | undefined> {
  const { state, hasBackend } = found;
  const { record, workspace } = managed;
  const known = record.value.binding;
  const isNew = known?.lineage !== state.lineage || !known.hasBackend;
  if (!state.lineage || !hasBackend) return undefined;
  if (!isNew && (known.isCopy || !(known.contested || hasWork))) return undefined;
  const { expectsState, record: whose } = ownership(managed);
  // Written before looking, so that of two that come at once, at least one sees the other.
  if (isNew) await record.update(bindContested(found, expectsState));

  const ours = record.value;
  const others: WorkspaceRecord[] = [];
  for (const other of await peers.store.withLineage(state.lineage))
    if (await hasStake(other, workspace, peers)) others.push(other);
  for (const loser of others.filter((other) => yieldsTo(other, ours) && !other.binding?.contested)) {
    await (await peers.store.load(loser.workspace)).update(setContested(true));
    peers.wake(keyOf(loser.workspace));
  }
  // An object that has not taken the state on is a newcomer, whatever an earlier one of its name was.
  const isNewcomerTo = (other: WorkspaceRecord): boolean =>
    whose === 'inherited' && Boolean(other.binding?.applied) && !isUnproven(other, ours);
  const winner = others.find((other) => yieldsTo(ours, other) || isNewcomerTo(other));
  await record.update(setContested(winner !== undefined));
  return winner?.workspace;
}

/** Of two that were both applied before we met them, we cannot know which is right. */
export function yieldsTo(one: WorkspaceRecord, other: WorkspaceRecord): boolean {
  if (isUnproven(one, other) || isUnproven(other, one)) return isUnproven(one, other);
  if (one.binding?.inherited && other.binding?.inherited) return true;
  const rank = ({ binding, workspace }: WorkspaceRecord): string =>
    `${binding?.applied || binding?.inherited ? 0 : 1} ${binding?.since} ${keyOf(workspace)}`;
  return rank(other) < rank(one);
}

/** A runner can name any lineage that it has heard of, so against another namespace only having it first counts. */
function isUnproven({ binding, workspace }: WorkspaceRecord, other: WorkspaceRecord): boolean {
  const isLater = (binding?.since ?? '') > (other.binding?.since ?? '');
  return Boolean(binding?.byRunner) && isLater && workspace.namespace !== other.workspace.namespace;
}

/** A record whose Workspace is gone or only observes has no stake in the state. */
async function hasStake(
  { workspace: name, binding }: WorkspaceRecord,
  self: Workspace,
  peers: Peers,
): Promise<boolean> {
  if (keyOf(name) === keyOf(self.metadata) || binding?.isCopy) return false;
  const other = await peers.get(name);
  return other !== undefined && !peers.isObserver(other);
}
