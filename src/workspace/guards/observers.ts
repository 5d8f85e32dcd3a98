import { EXTERNAL_NAME, externalName } from '../../crossplane/annotations.ts';
import { keyOf } from '../../kube/objects.ts';
import { exists } from '../../runner/protocol/state.ts';
import type { WorkspaceRecord } from '../../state/record/record.ts';
import type { Store } from '../../state/store.ts';
import { allowObserving, beginObserving, type FoundState, refuseObserving } from '../../state/transitions/ownership.ts';
import type { Managed } from '../model/managed.ts';
import { Blocked } from '../model/outcome.ts';
import { ownership } from '../model/ownership.ts';
import { hasDefaultExternalName, hasFinalizer } from '../model/predicates.ts';
import { askFor, redeem, tokenFor } from '../requests/acknowledge.ts';
import { notingState } from './adopt.ts';

/** An observer can harm no resource. One with a past keeps its role, so that the guards apply if it ever does more. */
export async function admitObserver(managed: Managed, store: Store, found: FoundState): Promise<void> {
  const { role, record } = ownership(managed);
  await requireMeantState(managed, store, found);
  if (role !== 'New' && record !== 'own') return;
  const observing = role === 'New' && beginObserving(managed.workspace.metadata.uid);
  await managed.record.updateIf(({ moved }) => !moved, ...notingState(managed, found.state), observing);
}

/**
 * Teams choose the same names, so on a shared backend a defaulted external name can lead to another team's state, whose
 * sensitive outputs would then be published here.
 */
async function requireMeantState(managed: Managed, store: Store, { state, hasBackend }: FoundState): Promise<void> {
  const { workspace, record, editor } = managed;
  const { uid, name } = workspace.metadata;
  const { observed, nothingToDestroy, binding } = record.value;
  const allow = allowObserving(uid, exists(state) ? state.lineage : '');
  const known = observed?.by === uid ? observed.lineage : undefined;
  // An earlier release or provider noted nothing, and has published this state's outputs already.
  const isServed =
    known === undefined &&
    hasFinalizer(workspace) &&
    !nothingToDestroy &&
    (binding?.lineage ?? state.lineage) === state.lineage;
  const isOwn = ownership(managed).role === 'Owner' && binding?.applied && binding.lineage === state.lineage;
  const isNamedByDefault = externalName(workspace) === name && hasDefaultExternalName(editor);
  const isSuspect = isNamedByDefault && hasBackend && exists(state) && known !== state.lineage && !isServed && !isOwn;
  const owner = isSuspect ? await foreignOwnerOf(managed, store, state.lineage) : undefined;
  if (!owner) return record.update(allow);
  const token = tokenFor(managed, 'observer', state.lineage);
  if (await redeem(managed, token, allow)) return;
  await record.update(refuseObserving(state.lineage, owner));
  const problem = `the name of this Workspace leads to the state of Workspace ${owner}, so nothing is published`;
  const remedy = `Set ${EXTERNAL_NAME} to the state that is meant. If it is this one, ${askFor(token)}`;
  throw new Blocked('StateConflict', `${problem}. ${remedy}`, { token, workspaces: [owner] });
}

/** Nobody, if a Workspace of the observer's own namespace has applied that state. */
async function foreignOwnerOf(
  { workspace, record }: Managed,
  store: Store,
  lineage: string,
): Promise<string | undefined> {
  const users = (await store.withLineage(lineage)).filter(({ binding }) => !binding?.isCopy);
  const isNear = (other: WorkspaceRecord): boolean => other.workspace.namespace === workspace.metadata.namespace;
  if (users.some((other) => isNear(other) && other.binding?.applied)) return undefined;
  const foreign = users.filter((other) => !isNear(other));
  const owner = foreign.find(({ binding }) => binding?.applied) ?? foreign[0];
  const { foreignState } = record.value;
  if (owner) return keyOf(owner.workspace);
  return foreignState?.lineage === lineage ? foreignState.owner : undefined;
}
