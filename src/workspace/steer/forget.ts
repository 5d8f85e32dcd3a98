import { FORGET } from '../../api/annotations.ts';
import { countsOf } from '../../api/counts.ts';
import { during } from '../../crossplane/failure.ts';
import { explain } from '../../errors.ts';
import { useToken } from '../../state/transitions/requests.ts';
import { listSome } from '../../text.ts';
import { covers } from '../../tofu/state.ts';
import { acquireClaim, runClaimed } from '../apply/claimed.ts';
import { requireKnownState } from '../guard/guards.ts';
import { requireSoleOwner } from '../guard/rivals.ts';
import type { Outcome, Pass, Site } from '../pass.ts';
import { readState } from '../site/site.ts';
import { pendingRequest } from './requests.ts';

/**
 * Drops resources from the state if the annotation asks for it. It needs no plan, since it is often the way to get one.
 */
export async function forgetIfAsked(pass: Pass, site: Site): Promise<Outcome | undefined> {
  const { permissions, services, workspace } = pass;
  const request = await during('observe', () => pendingRequest(pass, FORGET, () => readState(pass, site, pass.signal)));
  const state = site.tofu.lastState;
  if (!request || !state) return undefined;
  if (services.settings.planOnly || !(permissions.update || workspace.metadata.deletionTimestamp)) {
    const message = `${FORGET} waits, since managementPolicies or --plan-only allow no change to the state`;
    pass.findings.notices.push(message);
    pass.findings.hold.requests = [{ annotation: FORGET, state: 'Waiting', message }];
    return undefined;
  }
  return during('update', async () => {
    await requireKnownState(pass, state, true);
    await requireSoleOwner(pass, state, true);
    const claim = await acquireClaim(pass, 'forget', state);
    if (typeof claim === 'string') return { next: claim };
    const what = listSome(request.addresses);
    // Spent only on success, or after a failure the next plan would delete what it was meant to spare.
    const run = { before: state, onSuccess: [useToken(request)] };
    await explain(`cannot forget ${what}`, () =>
      runClaimed(pass, site, claim, run, (control) => site.tofu.forget(request.addresses, control)),
    );
    pass.chronicle.transcript.add(`Dropped from the state: ${request.addresses.join(', ')}`);
    const forget = state.resources.filter((resource) => request.addresses.some((address) => covers(address, resource)));
    pass.chronicle.note({ operation: 'forget', result: 'Succeeded', ...countsOf({ forget: forget.length }) });
    pass.findings.events.push({ type: 'Normal', reason: 'Forgotten', message: `Dropped ${what} from the state` });
    return { next: 'again' };
  });
}
