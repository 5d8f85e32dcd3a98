import { REPLACE } from '../../api/annotations.ts';
import type { AtProvider } from '../../api/workspace-schema.ts';
import { truncate } from '../../common/text.ts';
import type { Plan } from '../../runner/protocol/plan.ts';
import type { State } from '../../runner/protocol/state.ts';
import { isOverwritten } from '../../state/record/versions.ts';
import { announcing, type Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import type { ReadyModule } from '../module/restore-state.ts';
import { type OneTimeRequest, pendingRequest } from '../requests/tokens.ts';
import { type PlanPace, planWithRelay } from './relay-use.ts';

export interface Observation {
  /** Made with `planArgs`. It decides whether anything is to be done. */
  check: Plan;
  /** Made with `applyArgs`. It is `check` itself if those ask for nothing else. */
  plan: Plan;
  state: State;
  replacing: OneTimeRequest | undefined;
  /** Masked. */
  failedChecks: AtProvider['failedChecks'];
}

const MAX_FAILED_CHECKS = 20;
const MAX_MESSAGE_LENGTH = 500;

export async function* observe(managed: Managed, module: ReadyModule, pace: PlanPace): Steps<Observation> {
  const { record } = managed;
  const { tofu } = module;
  const replacing = await pendingRequest(managed, REPLACE, () => tofu.readState());
  const result = yield* planWithRelay(managed, module, pace, (relay) =>
    announcing('planning', () => tofu.plan({ replace: replacing?.addresses, relay })),
  );

  const { check, forApply: plan = check, state: planned } = result;
  // A newer provider may have rewritten IDs in the plan's copy, so only the stored state can show an overwrite.
  const { binding } = record.value;
  const isSuspect = planned.serial === binding?.last?.serial && isOverwritten(binding, planned);
  const state = isSuspect ? await tofu.readState() : planned;
  if (state.serial !== planned.serial) throw new Error('the state changed while it was being planned');

  // To tofu, a `check` block that fails is a warning, so it stops nothing.
  const failed = result.failedChecks.slice(0, MAX_FAILED_CHECKS).map(({ address, message }) => ({
    address: tofu.redactor.mask(address),
    message: truncate(tofu.redactor.mask(message), MAX_MESSAGE_LENGTH),
  }));
  return { check, plan, state, replacing, failedChecks: failed.length > 0 ? failed : undefined };
}
