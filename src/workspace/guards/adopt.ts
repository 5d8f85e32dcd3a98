import type { State } from '../../runner/protocol/state.ts';
import { noteExistence, setOwnerUid } from '../../state/transitions/ownership.ts';
import type { Transitions } from '../../state/transitions/transition.ts';
import type { Managed } from '../model/managed.ts';
import { ownership } from '../model/ownership.ts';
import { hasFinalizer } from '../model/predicates.ts';
import { spendingCarriedRequests } from '../requests/tokens.ts';

/** Notes whether anything exists, and spends the requests of an object that the record has not met before. */
export function notingState(managed: Managed, state: State): Transitions {
  const requests = ownership(managed).record === 'own' ? [] : spendingCarriedRequests(managed, state);
  return [noteExistence(state, !hasFinalizer(managed.workspace)), ...requests];
}

/** Makes the record this object's. The owner is set last, since `noteExistence` asks whether there was one. */
export function takingOver(managed: Managed, state: State): Transitions {
  return [...notingState(managed, state), setOwnerUid(managed.workspace.metadata.uid)];
}
