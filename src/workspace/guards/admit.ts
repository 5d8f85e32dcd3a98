import { listSome } from '../../common/text.ts';
import { deletedBy, type Plan } from '../../runner/protocol/plan.ts';
import { exists, type State } from '../../runner/protocol/state.ts';
import { bind, type FoundState, refuse } from '../../state/transitions/ownership.ts';
import type { Managed, Peers } from '../model/managed.ts';
import { Blocked } from '../model/outcome.ts';
import { ownership } from '../model/ownership.ts';
import { requireNoPredecessor } from '../moves/predecessors.ts';
import { requireNotMoved } from '../moves/successors.ts';
import { askFor, redeem, tokenFor } from '../requests/acknowledge.ts';
import { takingOver } from './adopt.ts';
import { requireKnownState } from './known-state.ts';
import { admitObserver } from './observers.ts';
import { requireNoStateConflict } from './state-conflicts.ts';

// A guard checks that the state which tofu has found is the one that this Workspace may act on. It throws `Blocked` if not.

interface Admission {
  found: FoundState;
  /** Whether a run would follow. */
  hasWork: boolean;
  /** What the spec would do to the state. Needed unless the object may delete. */
  plan: Plan | undefined;
}

/** Puts an apply or a destroy to all guards, and then makes the record this object's and the state the record's. */
export async function admit(managed: Managed, peers: Peers, { found, hasWork, plan }: Admission): Promise<void> {
  const { record, permissions } = managed;
  const { state } = found;
  if (permissions.observeOnly) return admitObserver(managed, peers.store, found);
  await requireKnownState(managed, found, hasWork);
  await requireNoStateConflict(managed, peers, found, hasWork);
  if (hasWork && !exists(state)) await requireNoPredecessor(managed, peers);
  if (!ownership(managed).mayDelete) await requireHarmlessStart(managed, state, plan);
  await record.updateIf(({ moved }) => !moved, ...takingOver(managed, state), bind(found));
  requireNotMoved(record.value);
}

/**
 * An object that did not make the state may have come upon it by an accident of naming, so it may not begin by
 * deleting.
 */
async function requireHarmlessStart(managed: Managed, state: State, plan: Plan | undefined): Promise<void> {
  const { metadata, spec } = managed.workspace;
  const doomed = plan ? deletedBy(plan) : state.resources;
  const plansAgain = spec.forProvider.applyMode === 'Direct' && plan?.hasChanges && !metadata.deletionTimestamp;
  const cause =
    (plan?.isUnknown && 'with a backend that runs remotely') ||
    (plansAgain && 'under applyMode: Direct') ||
    (plan?.importing && 'with an import to come first');
  if (doomed.length === 0 && !(cause && state.resources.length > 0)) return;
  const token = tokenFor(managed, 'StateConflict', state.lineage, doomed);
  if (await redeem(managed, token, ...takingOver(managed, state))) return;
  await managed.record.update(refuse(metadata.uid));
  const deletion = `its first plan would delete or replace ${listSome(doomed)}`;
  const unseen = `${cause} nobody can tell beforehand whether its first apply deletes any`;
  const inState =
    doomed.length > 0 ? `finds a state from which ${deletion}` : `finds a state with resources, and ${unseen}`;
  const risk = state.resources.length > 0 ? inState : `${deletion}, which it imports`;
  const message = `this object is new, but ${risk}. If that is intended, ${askFor(token)}`;
  throw new Blocked('StateConflict', message, { token });
}
