import { EXTERNAL_NAME, externalName } from '../../crossplane/annotations.ts';
import { keyOf } from '../../objects.ts';
import type { WorkspaceRecord } from '../../state/record.ts';
import { allowObserving, beginObserving, refuseObserving } from '../../state/transitions/ownership.ts';
import { exists, type State } from '../../tofu/state.ts';
import { hasDefaultExternalName } from '../moves/receive.ts';
import type { Pass } from '../pass.ts';
import { hasOurFinalizer } from '../standing.ts';
import { asFound, notingState, ownership } from './binding.ts';
import { askFor, Blocked, redeem, tokenFor } from './blocked.ts';

/** An observer can harm no resource. One with a past keeps its role, so that the guards apply if it ever does more. */
export async function admitObserver(pass: Pass, state: State): Promise<void> {
  const { role, record } = ownership(pass);
  await requireMeantState(pass, state);
  if (role !== 'New' && record !== 'own') return;
  const observing = role === 'New' && beginObserving(pass.workspace.metadata.uid);
  await pass.record.updateIf(({ moved }) => !moved, ...notingState(pass, state), observing);
}

/**
 * Teams choose the same names, so on a shared backend a defaulted external name can lead to another team's state, whose
 * sensitive outputs would then be published here.
 */
async function requireMeantState(pass: Pass, state: State): Promise<void> {
  const { workspace, record, findings } = pass;
  const { uid, name } = workspace.metadata;
  const { observed, pristine, binding } = record.value;
  const allow = allowObserving(uid, exists(state) ? state.lineage : '');
  const known = observed?.by === uid ? observed.lineage : undefined;
  // An earlier release or provider noted nothing, and has published this state's outputs already.
  const isServed =
    known === undefined &&
    hasOurFinalizer(workspace) &&
    !pristine &&
    (binding?.lineage ?? state.lineage) === state.lineage;
  const isOwn = ownership(pass).role === 'Owner' && binding?.applied && binding.lineage === state.lineage;
  const isNamedByDefault = externalName(workspace) === name && hasDefaultExternalName(pass);
  const isSuspect =
    isNamedByDefault &&
    asFound(pass, state).hasBackend &&
    exists(state) &&
    known !== state.lineage &&
    !isServed &&
    !isOwn;
  const owner = isSuspect ? await foreignOwnerOf(pass, state) : undefined;
  if (!owner) return record.update(allow);
  const token = tokenFor(pass, 'observer', state.lineage);
  if (await redeem(pass, token, allow)) return;
  await record.update(refuseObserving(state.lineage, owner));
  findings.atProvider.failedChecks = undefined;
  const problem = `the name of this Workspace leads to the state of Workspace ${owner}, so nothing is published`;
  const remedy = `Set ${EXTERNAL_NAME} to the state that is meant. If it is this one, ${askFor(token)}`;
  throw new Blocked('StateConflict', `${problem}. ${remedy}`, { token, workspaces: [owner] });
}

/** Nobody, if a Workspace of the observer's own namespace has applied that state. */
async function foreignOwnerOf({ services, workspace, record }: Pass, { lineage }: State): Promise<string | undefined> {
  const users = (await services.store.withLineage(lineage)).filter(({ binding }) => !binding?.isCopy);
  const isNear = (other: WorkspaceRecord): boolean => other.workspace.namespace === workspace.metadata.namespace;
  if (users.some((other) => isNear(other) && other.binding?.applied)) return undefined;
  const foreign = users.filter((other) => !isNear(other));
  const owner = foreign.find(({ binding }) => binding?.applied) ?? foreign[0];
  const { foreignState } = record.value;
  if (owner) return keyOf(owner.workspace);
  return foreignState?.lineage === lineage ? foreignState.owner : undefined;
}
