import { bind, type FoundState, noteExistence, takeOver } from '../../state/transitions/ownership.ts';
import type { Transitions } from '../../state/transitions/transition.ts';
import type { State } from '../../tofu/state.ts';
import type { Pass } from '../pass.ts';
import { hasOurFinalizer } from '../standing.ts';
import { spendingCarriedRequests } from '../steer/requests.ts';
import { type Ownership, ownershipOf } from './ownership.ts';

/** As the record stands now. */
export function ownership({ record, workspace }: Pick<Pass, 'record' | 'workspace'>): Ownership {
  return ownershipOf(record.value, workspace);
}

/** The state with the place where this pass has found it. */
export function asFound({ workdir: { initialized } }: Pass, state: State): FoundState {
  return { state, tofuWorkspace: initialized?.tofuWorkspace ?? '', hasBackend: Boolean(initialized?.backend) };
}

/** Notes whether anything exists, and spends the requests of an object that the record has not met before. */
export function notingState(pass: Pass, state: State): Transitions {
  const requests = ownership(pass).record === 'own' ? [] : spendingCarriedRequests(pass, state);
  return [noteExistence(state, !hasOurFinalizer(pass.workspace)), ...requests];
}

/** Makes the record this object's. */
export function takingOver(pass: Pass, state: State): Transitions {
  return [...notingState(pass, state), takeOver(pass.workspace.metadata.uid)];
}

/** Makes the record this object's, and the state the record's. */
export function adopting(pass: Pass, state: State): Transitions {
  return [...takingOver(pass, state), bind(asFound(pass, state))];
}
