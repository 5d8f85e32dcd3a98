import { wrapError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Policies } from '../../policy/policies.ts';
import type { State } from '../../runner/protocol/state.ts';
import { isInUseBy } from '../../state/record/versions.ts';
import type { StoredRecord } from '../../state/store.ts';
import { forgetDestroyed } from '../../state/transitions/ownership.ts';
import { holdForGates } from '../gates/decide.ts';
import { waitForDependents, waitForWatches } from '../gates/dependencies.ts';
import { gatesFor, holdProposal } from '../gates/gather.ts';
import { requireKnownState } from '../guards/known-state.ts';
import { announcing, inStage, type Steps, warningEvent } from '../model/findings.ts';
import type { Managed, Peers } from '../model/managed.ts';
import type { Outcome } from '../model/outcome.ts';
import { foundIn, isStateCurrent, type ReadyModule } from '../module/restore-state.ts';
import { waitForSuccessors } from '../moves/successors.ts';
import { proposePlan } from '../plan/proposal.ts';
import { type PlanPace, planWithRelay } from '../plan/relay-use.ts';
import { apply } from './apply.ts';
import type { ApplyTools } from './follow.ts';

/** Holds a destroy while another Workspace depends on this one, or is to take over its state. */
export async function waitForOthers(managed: Managed, peers: Peers): Promise<Outcome | undefined> {
  const { workspace } = managed;
  if (!peers.index.isHealthy || !peers.index.hasSeenDeletionOf(workspace)) return waitForWatches();
  return waitForDependents(workspace, peers.index) ?? waitForSuccessors(managed, peers);
}

/** Plans a destroy, puts it to the gates, and applies it. Returns the state that is left. */
export async function* applyDestroy(
  managed: Managed,
  module: ReadyModule,
  tools: ApplyTools & PlanPace & { peers: Peers; policies: Policies; client: KubeClient },
  state: State,
): Steps<State | Outcome> {
  const { plan: planned, isTargeted } = yield* planWithRelay(managed, module, tools, (relay) =>
    announcing('planning the destroy', () => module.tofu.planDestroy({ relay })),
  );
  // Whatever a backend that runs remotely leaves unsaid, a destroy can delete all that the state has.
  const everything = state.resources.map((address) => ({ address, action: 'delete' }));
  const plan = planned.isUnknown ? { ...planned, changes: everything } : planned;
  // Asked again here, since Git can bring the new name of a Workspace a moment after it has deleted the old.
  const wait = yield* inStage('observe', waitForOthers(managed, tools.peers));
  if (wait) return wait;
  // If all has been deleted from outside, the plan is empty, and it takes its apply to drop that from the state.
  if (!plan.hasChanges && isTargeted) return state;

  const proposal = yield* inStage('observe', proposePlan(managed, module, tools.policies, { plan, state }));
  if ('next' in proposal) return proposal;
  const gates = gatesFor(managed, module, proposal, tools.pollMs);
  const hold = holdForGates(gates);
  if (hold) return holdProposal(managed, module, tools.recorder, proposal, hold);
  const result = yield* apply(managed, module, tools, { operation: 'delete', proposal, gates });
  if ('next' in result) return result;
  const forgotten = plan.changes.flatMap(({ address, action }) => (action === 'remove' ? address : []));
  if (forgotten.length > 0)
    yield warningEvent('ResourcesLeftBehind', `Left behind, as destroy = false asks: ${listSome(forgotten, 20)}`);
  yield* inStage('observe', requireKnownState(managed, foundIn(module, result), false));
  return result;
}

/** Removes what a destroy has left of a state. False if the record has one by now that we have not found empty. */
export async function removeState(record: StoredRecord, module: ReadyModule, state: State): Promise<boolean> {
  const { tofu, tofuWorkspace, localState } = module;
  // A destroy with -target succeeds and leaves the rest.
  if (state.resources.length > 0)
    throw new Error(`the state still has ${listSome(state.resources)} after the destroy; check destroyArgs`);
  // With its high serial, the emptied file could later win over a state that another pod saves late.
  if (localState) await tofu.session.removeStateFile('local');
  // Before the backend's, so that the state's absence is not taken for a loss if we are stopped in between.
  if (!(await record.updateIf((value) => isStateCurrent(module, value), forgetDestroyed(foundIn(module, state)))))
    return false;
  await wrapError('cannot delete tofu workspace', () => tofu.deleteWorkspace());
  await tofu.session.noteLocalState(undefined);
  await record.reload();
  return !record.value.states.some((version) => isInUseBy(tofuWorkspace, version));
}
