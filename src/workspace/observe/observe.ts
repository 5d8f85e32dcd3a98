import { REPLACE } from '../../api/annotations.ts';
import { explain } from '../../errors.ts';
import { isOverwritten } from '../../state/overwrites.ts';
import type { Plan } from '../../tofu/plan.ts';
import type { State } from '../../tofu/state.ts';
import type { Pass, Site } from '../pass.ts';
import { whileInitialized } from '../site/initialize.ts';
import { readState } from '../site/site.ts';
import { pendingRequest, type Request } from '../steer/requests.ts';
import { noteFailedChecks } from './checks.ts';
import { checkOf } from './fast-check.ts';

export interface Observation {
  /** Made with `planArgs`. */
  check: Plan;
  /** Made with `applyArgs`. */
  plan: Plan;
  state: State;
  replacing: Request | undefined;
}

export async function observe(pass: Pass, site: Site): Promise<Observation> {
  const { tofu } = site;
  const { services, signal, record } = pass;
  const replacing = await pendingRequest(pass, REPLACE, () => readState(pass, site, signal));
  const planFor = (purpose: 'plan' | 'apply'): Promise<Plan> =>
    explain('cannot diff (i.e. plan) tofu configuration', () =>
      whileInitialized(pass, site, () =>
        services.metrics.time('plan', () => tofu.plan(purpose, { signal, replace: replacing?.addresses })),
      ),
    );
  const check = await checkOf(pass, site, replacing, () => planFor('plan'));
  const planned = await explain('cannot list tofu resources', () => tofu.stateBefore(check, signal));
  // A newer provider may have rewritten IDs in the plan's copy, so only the stored state can show an overwrite.
  const isSuspect =
    planned.serial === record.value.binding?.last?.serial && isOverwritten(record.value.binding, planned);
  const state = isSuspect ? await readState(pass, site, signal) : planned;
  if (state.serial !== planned.serial) throw new Error('the state changed while it was being planned');
  await explain('cannot read the results of check blocks', () => noteFailedChecks(pass, site, check));
  // Planning with applyArgs only when there are changes keeps a -replace there from acting on every poll.
  const plan = check.hasChanges && !tofu.checkCanBeApplied ? await planFor('apply') : check;
  return { check, plan, state, replacing };
}
