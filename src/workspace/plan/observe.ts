import { IMPORT_BLOCKS, type ImportRequest, REPLACE } from '../../api/annotations.ts';
import type { AtProvider } from '../../api/workspace-schema.ts';
import { wrapError } from '../../common/errors.ts';
import { truncate } from '../../common/text.ts';
import type { TofuClient } from '../../runner/protocol/client.ts';
import type { Plan, PlanResult } from '../../runner/protocol/plan.ts';
import type { State } from '../../runner/protocol/state.ts';
import { announcing, type Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import type { ReadyModule } from '../module/restore-state.ts';
import { pendingImport } from '../requests/import.ts';
import { type OneTimeRequest, pendingRequest } from '../requests/tokens.ts';
import { isOverwritten } from '../run/overwrite.ts';
import { type PlanPace, planWithRelay } from './relay-use.ts';

export interface Observation {
  /** Made with `planArgs`. It decides whether anything is to be done. */
  check: Plan;
  /** Made with `applyArgs`. It is `check` itself if those ask for nothing else. */
  plan: Plan;
  state: State;
  replacing: OneTimeRequest | undefined;
  /** If so, both plans are only of that resource and of what it depends on. */
  importing: ImportRequest | undefined;
  /** Masked. */
  failedChecks: AtProvider['failedChecks'];
}

const MAX_FAILED_CHECKS = 20;
const MAX_MESSAGE_LENGTH = 500;

export async function* observe(managed: Managed, module: ReadyModule, pace: PlanPace): Steps<Observation> {
  const { record } = managed;
  const { tofu } = module;
  const importing = await pendingImport(managed, () => tofu.readState());
  // The plan of an import leaves the other resources out, so a replacement waits for the next.
  const replacing = importing ? undefined : await pendingRequest(managed, REPLACE, () => tofu.readState());
  const result = yield* planWithRelay(managed, module, pace, (relay) =>
    announcing('planning', () =>
      importing ? planImport(tofu, importing) : tofu.plan({ replace: replacing?.addresses, relay }),
    ),
  );

  const { check, forApply: plan = check, state: planned } = result;
  // A newer provider may have rewritten IDs in the plan's copy, so only the stored state can show an overwrite.
  const isSuspect = planned.serial >= (record.value.binding?.last?.serial ?? 0) && isOverwritten(record.value, planned);
  const state = isSuspect ? await tofu.readState() : planned;
  if (state.serial !== planned.serial) throw new Error('the state changed while it was being planned');

  // To tofu, a `check` block that fails is a warning, so it stops nothing.
  return { check, plan, state, replacing, importing, failedChecks: failedChecksOf(result, tofu) };
}

export function failedChecksOf({ failedChecks }: PlanResult, { redactor }: TofuClient): AtProvider['failedChecks'] {
  const failed = failedChecks.slice(0, MAX_FAILED_CHECKS).map(({ address, message }) => ({
    address: redactor.mask(address),
    message: truncate(redactor.mask(message), MAX_MESSAGE_LENGTH),
  }));
  return failed.length > 0 ? failed : undefined;
}

function planImport(tofu: TofuClient, { address, id }: ImportRequest): Promise<PlanResult> {
  return wrapError(`cannot import ${address}, and ${IMPORT_BLOCKS}`, async () => {
    const result = await tofu.plan({ importing: { address, id } });
    const { changes, isUnknown } = result.forApply ?? result.check;
    if (isUnknown || changes.some((change) => change.importing && change.address === address)) return result;
    throw new Error('tofu plans no import to that address; write it as "tofu state list" would');
  });
}
