import { during } from '../../crossplane/failure.ts';
import { explain } from '../../errors.ts';
import type { State } from '../../tofu/state.ts';
import { isOvertaken } from '../guard/last-state.ts';
import { pastLocks, refuseInitLock } from '../guard/locks.ts';
import { reviewLosses, settleLosses } from '../guard/recovery.ts';
import type { Outcome, Pass, Site } from '../pass.ts';
import { announceIfSlow, waitForMemory } from '../report/slow.ts';
import { initialize, whileInitialized } from './initialize.ts';
import { placeState } from './place-state.ts';
import { prepare } from './prepare.ts';

/** Gets directory and state ready, deals with what an interrupted run left, and then runs `work` there. */
export async function onSite(pass: Pass, work: (site: Site) => Promise<Outcome>): Promise<Outcome> {
  await during('connect', () => waitForMemory(pass, () => pass.memoryShare.beginPlan(pass.signal)));
  const site = await during('connect', () =>
    announceIfSlow(pass, 'getting the module and running init', () => prepare(pass)),
  ).catch((error: unknown) => {
    refuseInitLock(error);
    throw error;
  });
  if (isOvertaken(pass.workspace, pass.editor.latest)) return { next: 'again' };
  return pastLocks(pass, site, async () => {
    await during('connect', async () => {
      await placeState(pass, site);
      if (pass.workdir.initialized?.needsState) await initialize(pass, site);
    });
    const { run } = pass.record.value;
    if (run && !run.ended) return { next: 'soon' };
    await during('observe', async () => {
      await settleLosses(pass, () => readState(pass, site, pass.signal));
      await reviewLosses(pass);
    });
    return work(site);
  });
}

export function readState(pass: Pass, site: Site, signal: AbortSignal): Promise<State> {
  return during('observe', () =>
    explain('cannot list tofu resources', () => whileInitialized(pass, site, () => site.tofu.state(signal))),
  );
}
