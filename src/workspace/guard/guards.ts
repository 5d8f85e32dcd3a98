import { LAST_STATE } from '../../api/annotations.ts';
import { isOverwritten } from '../../state/overwrites.ts';
import { giveUpState, refuse } from '../../state/transitions/ownership.ts';
import { listSome } from '../../text.ts';
import { deletedBy, type Plan } from '../../tofu/plan.ts';
import { exists, type State } from '../../tofu/state.ts';
import { requireNoPredecessor } from '../moves/predecessors.ts';
import { requireNotMoved } from '../moves/successors.ts';
import type { Pass } from '../pass.ts';
import { refusalsOf } from '../steer/requests.ts';
import { adopting, asFound, ownership, takingOver } from './binding.ts';
import { askFor, Blocked, redeem, tokenFor } from './blocked.ts';
import { laterStateThan } from './last-state.ts';
import { admitObserver } from './observers.ts';
import { requireSoleOwner } from './rivals.ts';

// Checks that the state which tofu has found is the one that this Workspace may act on.

export interface Candidacy {
  state: State;
  /** Whether a run would follow. */
  hasWork: boolean;
  /** What the spec would do to the state. Needed unless the object may delete. */
  plan: Plan | undefined;
}

/**
 * Makes sure that the state is this Workspace's to act on, and notes that in the record. Applies and destroys both pass
 * here.
 */
export async function admit(pass: Pass, { state, hasWork, plan }: Candidacy): Promise<void> {
  if (pass.permissions.observeOnly) return admitObserver(pass, state);
  const refusals = refusalsOf(pass).map(({ message }) => message);
  await requireKnownState(pass, state, hasWork);
  await requireSoleOwner(pass, state, hasWork);
  if (hasWork && !exists(state)) await requireNoPredecessor(pass);
  if (!ownership(pass).mayDelete) await requireHarmlessStart(pass, state, plan);
  await pass.record.updateIf(({ moved }) => !moved, ...adopting(pass, state));
  requireNotMoved(pass);
  for (const { message } of refusalsOf(pass))
    if (!refusals.includes(message)) pass.findings.events.push({ type: 'Warning', reason: 'RequestRefused', message });
}

/** Holds a Workspace whose applied state is gone or has been swapped, where a plan would make everything again. */
export async function requireKnownState(pass: Pass, state: State, hasWork: boolean): Promise<void> {
  const expected = expectedState(pass, state, hasWork);
  if (!expected) return;
  const token = tokenFor(pass, 'StateMissing', pass.record.value.binding?.lineage, exists(state) && state.lineage);
  if (await redeem(pass, token, giveUpState(asFound(pass, state)), ...takingOver(pass, state))) {
    // The object must give it up too, or a later guard of this pass could keep it asking.
    return pass.editor.editMetadata(() => ({ annotations: { [LAST_STATE]: null } }));
  }
  const version = state.serial === expected.serial ? 'another version' : 'an older version';
  const other =
    expected.lineage === state.lineage
      ? `${version} of it (serial ${state.serial})`
      : `another state (lineage ${state.lineage})`;
  const remedy = `Restore the state, or the backend and external name that lead to it. To go on without it, ${askFor(token)}`;
  const message = `this Workspace ${expected.past}, but tofu now finds ${exists(state) ? other : 'no state'}. ${remedy}`;
  throw new Blocked('StateMissing', message, { token });
}

interface ExpectedState {
  past: string;
  lineage?: string;
  serial?: number | undefined;
}

/** What we know of the state that should be there, if `state` is not it. */
function expectedState(pass: Pass, state: State, hasWork: boolean): ExpectedState | undefined {
  const { binding } = pass.record.value;
  if (binding?.applied && (binding.lineage !== state.lineage || isOverwritten(binding, state))) {
    const { lineage, tofuWorkspace, last } = binding;
    const name =
      tofuWorkspace && tofuWorkspace !== asFound(pass, state).tofuWorkspace
        ? ` under the external name ${tofuWorkspace}`
        : '';
    return { past: `was applied to the state of lineage ${lineage}${name}`, lineage, serial: last?.serial };
  }
  if (!binding?.applied && hasWork && !exists(state) && ownership(pass).expectsState)
    return { past: 'has been applied before, or is a copy of one that was' };
  const later = laterStateThan(state, pass.record.value, pass.editor.latest);
  return (
    later && {
      past: `was applied up to serial ${later.serial} of the state of lineage ${later.lineage}`,
      lineage: later.lineage,
    }
  );
}

/**
 * An object that did not make the state may have come upon it by an accident of naming, so it may not begin by
 * deleting.
 */
async function requireHarmlessStart(pass: Pass, state: State, plan: Plan | undefined): Promise<void> {
  const { metadata, spec } = pass.workspace;
  const doomed = plan ? deletedBy(plan) : state.resources;
  const plansAgain = spec.forProvider.applyMode === 'Direct' && plan?.hasChanges && !metadata.deletionTimestamp;
  if (doomed.length === 0 && !((plansAgain || plan?.isUnknown) && state.resources.length > 0)) return;
  const token = tokenFor(pass, 'StateConflict', state.lineage, doomed);
  if (await redeem(pass, token, ...takingOver(pass, state))) return;
  await pass.record.update(refuse(metadata.uid));
  const deletion = `its first plan would delete or replace ${listSome(doomed)}`;
  const cause = plan?.isUnknown ? 'with a backend that runs remotely' : 'under applyMode: Direct';
  const unseen = `${cause} nobody can tell beforehand whether its first apply deletes any`;
  const inState =
    doomed.length > 0 ? `finds a state from which ${deletion}` : `finds a state with resources, and ${unseen}`;
  const risk = state.resources.length > 0 ? inState : `${deletion}, which it imports`;
  const message = `this object is new, but ${risk}. If that is intended, ${askFor(token)}`;
  throw new Blocked('StateConflict', message, { token });
}
