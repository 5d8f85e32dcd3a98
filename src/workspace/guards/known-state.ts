import { LAST_STATE } from '../../api/annotations.ts';
import { listSome } from '../../common/text.ts';
import { exists } from '../../runner/protocol/state.ts';
import { placeOf, type WorkspaceRecord } from '../../state/record/record.ts';
import { type FoundState, giveUpState } from '../../state/transitions/ownership.ts';
import { giveUpMade } from '../../state/transitions/runs.ts';
import { laterStateThan } from '../model/last-state.ts';
import type { Managed } from '../model/managed.ts';
import { Blocked } from '../model/outcome.ts';
import { ownership } from '../model/ownership.ts';
import { askFor, redeem, tokenFor } from '../requests/acknowledge.ts';
import { isOverwritten, missingFrom } from '../run/overwrite.ts';
import { takingOver } from './adopt.ts';

/** Holds a Workspace whose applied state is gone or has been swapped, where a plan would make everything again. */
export async function requireKnownState(managed: Managed, found: FoundState, hasWork: boolean): Promise<void> {
  const { state } = found;
  const expected = expectedState(managed, found, hasWork);
  if (!expected) return;
  const missing = missingFrom(state, managed.record.value);
  const token = tokenFor(
    managed,
    'StateMissing',
    managed.record.value.binding?.lineage,
    exists(state) && state.lineage,
  );
  if (await redeem(managed, token, giveUpState(found), giveUpMade(missing), ...takingOver(managed, state))) {
    // The object must give it up too, or a later guard of this reconcile could keep it asking.
    return managed.editor.editMetadata(() => ({ annotations: { [LAST_STATE]: null } }));
  }
  const version = state.serial >= (expected.serial ?? Infinity) ? 'another version' : 'an older version';
  const other =
    expected.lineage === state.lineage
      ? `${version} of it (serial ${state.serial})`
      : `another state (lineage ${state.lineage})`;
  const host = hostWithUnsavedState(managed.record.value);
  const remedy = host
    ? `The run on ${host} could not save its state, and that pod saves it as soon as it can. Only if its disk is lost, ${askFor(token)}`
    : `Restore the state, or the backend and external name that lead to it. To go on without it, ${askFor(token)}`;
  const lack =
    missing.length > 0
      ? `, without the ${listSome(missing.map(({ address }) => address))} that the last apply made`
      : '';
  const message = `this Workspace ${expected.past}, but tofu now finds ${exists(state) ? other + lack : 'no state'}. ${remedy}`;
  throw new Blocked('StateMissing', message, { token });
}

/** A run notes the state that it has left even if it cannot store it, so that no other pod makes everything again. */
function hostWithUnsavedState({ run, binding, states }: WorkspaceRecord): string | undefined {
  if (!run || !binding?.last || binding.hasBackend) return undefined;
  const { lineage, last } = binding;
  return states.some((each) => each.lineage === lineage && each.serial >= last.serial) ? undefined : placeOf(run);
}

interface ExpectedState {
  past: string;
  lineage?: string;
  serial?: number | undefined;
}

/** What we know of the state that should be there, if tofu has found another. */
function expectedState(managed: Managed, found: FoundState, hasWork: boolean): ExpectedState | undefined {
  const { state } = found;
  const { binding } = managed.record.value;
  const isBehind = isOverwritten(managed.record.value, state) || hostWithUnsavedState(managed.record.value);
  if (binding?.applied && (binding.lineage !== state.lineage || isBehind)) {
    const { lineage, tofuWorkspace, last } = binding;
    const name =
      tofuWorkspace && tofuWorkspace !== found.tofuWorkspace ? ` under the external name ${tofuWorkspace}` : '';
    return { past: `was applied to the state of lineage ${lineage}${name}`, lineage, serial: last?.serial };
  }
  if (!binding?.applied && hasWork && !exists(state) && ownership(managed).expectsState)
    return { past: 'has been applied before, or is a copy of one that was' };
  const later = laterStateThan(state, managed.record.value, managed.editor.latest);
  return (
    later && {
      past: `was applied up to serial ${later.serial} of the state of lineage ${later.lineage}`,
      lineage: later.lineage,
    }
  );
}
