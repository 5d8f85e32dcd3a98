import { FORGET } from '../../api/annotations.ts';
import { countsOf } from '../../api/counts.ts';
import { wrapError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import { covers, NO_STATE } from '../../runner/protocol/state.ts';
import { useToken } from '../../state/transitions/requests.ts';
import { requireKnownState } from '../guards/known-state.ts';
import { requireNoStateConflict } from '../guards/state-conflicts.ts';
import { inStage, normalEvent, type Steps } from '../model/findings.ts';
import type { Managed, Peers } from '../model/managed.ts';
import type { Outcome } from '../model/outcome.ts';
import { waitForMemory } from '../module/prepare.ts';
import { foundIn, type ReadyModule } from '../module/restore-state.ts';
import { type OneTimeRequest, pendingRequest } from '../requests/tokens.ts';
import { claimRun, executeRun } from '../run/execute.ts';
import type { RunHost } from '../run/host.ts';
import type { RunRecorder } from '../run/recorder.ts';

/** Drops resources from the state if the annotation asks for it. It needs no plan, since it is often the way to get one. */
export async function* forgetIfAsked(
  managed: Managed,
  module: ReadyModule,
  { host, recorder, peers }: { host: RunHost; recorder: RunRecorder; peers: Peers },
): Steps<Outcome | undefined> {
  const { permissions, workspace } = managed;
  let state = NO_STATE;
  const request = await pendingRequest(managed, FORGET, async () => {
    state = await module.tofu.readState();
    return state;
  });
  if (!request) return undefined;
  if (permissions.planOnly || !(permissions.update || workspace.metadata.deletionTimestamp)) {
    const message = `${FORGET} waits, since managementPolicies or --plan-only allow no change to the state`;
    yield { type: 'notice', message, hold: { requests: [{ annotation: FORGET, state: 'Waiting', message }] } };
    return undefined;
  }
  return yield* inStage('update', forget(request));

  async function* forget(asked: OneTimeRequest): Steps<Outcome> {
    const { addresses } = asked;
    await requireKnownState(managed, foundIn(module, state), true);
    await requireNoStateConflict(managed, peers, foundIn(module, state), true);
    yield* waitForMemory(module.tofu, 'apply');
    const run = await claimRun(managed, module, host, {
      operation: 'forget',
      command: { type: 'forget', addresses },
      before: state,
      spending: [],
      // Spent only on success, or after a failure the next plan would delete what it was meant to spare.
      onSuccess: [useToken(asked)],
    });
    if ('next' in run) return run;
    await wrapError(`cannot forget ${listSome(addresses)}`, () => executeRun(managed, module, host, run));
    const dropped = state.resources.filter((resource) => addresses.some((address) => covers(address, resource)));
    recorder.transcript.add(`Dropped from the state: ${addresses.join(', ')}`);
    recorder.note({ operation: 'forget', result: 'Succeeded', ...countsOf({ forget: dropped.length }) });
    yield normalEvent('Forgotten', `Dropped ${listSome(addresses)} from the state`);
    return { next: 'again' };
  }
}
