import { FORGET } from '../../api/annotations.ts';
import { countsOf } from '../../api/counts.ts';
import { wrapError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import { covers, NO_STATE } from '../../runner/protocol/state.ts';
import { requireKnownState } from '../guards/known-state.ts';
import { requireNoStateConflict } from '../guards/state-conflicts.ts';
import { inStage, normalEvent, type Steps } from '../model/findings.ts';
import type { Managed, Peers } from '../model/managed.ts';
import type { Outcome } from '../model/outcome.ts';
import { waitForMemory } from '../module/prepare.ts';
import { foundIn, type ReadyModule, type StateLocation } from '../module/restore-state.ts';
import { type OneTimeRequest, pendingRequest } from '../requests/tokens.ts';
import { type ClaimedRun, claimRun, executeRun } from '../run/execute.ts';
import type { ApplyTools } from './follow.ts';

/** Drops resources from the state if the annotation asks for it. It needs no plan, since it is often the way to get one. */
export async function* forgetIfAsked(
  managed: Managed,
  module: ReadyModule,
  { host, recorder, peers }: ApplyTools & { peers: Peers },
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

  async function* forget({ annotation, token, addresses }: OneTimeRequest): Steps<Outcome> {
    await requireKnownState(managed, foundIn(module, state), true);
    await requireNoStateConflict(managed, peers, foundIn(module, state), true);
    yield* waitForMemory(module.tofu, 'apply');
    const run = await claimRun(managed, module, host, {
      goal: { operation: 'forget', annotation, token },
      command: { type: 'forget', addresses },
      before: state,
    });
    return 'next' in run ? run : yield* followForget(managed, module, { host, recorder }, addresses, run);
  }
}

export async function* followForget(
  managed: Managed,
  module: StateLocation,
  { host, recorder }: ApplyTools,
  addresses: string[],
  run: ClaimedRun,
): Steps<Outcome> {
  await wrapError(`cannot forget ${listSome(addresses)}`, () => executeRun(managed, module, host, run));
  const dropped = run.before.resources.filter((resource) => addresses.some((address) => covers(address, resource)));
  recorder.transcript.add(`Dropped from the state: ${addresses.join(', ')}`);
  recorder.note({ operation: 'forget', result: 'Succeeded', ...countsOf({ forget: dropped.length }) });
  yield normalEvent('Forgotten', `Dropped ${listSome(addresses)} from the state`);
  return { next: 'again' };
}
