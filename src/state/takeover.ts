import { signalProcess } from '../tofu/process.ts';
import { isRunning, processesOfRun, reach } from './liveness.ts';
import type { ProcessIdentity, Run } from './record.ts';
import type { StoredRecord } from './store.ts';
import { noteRunDead, noteRunSignalled } from './transitions/runs.ts';

/** What can be seen of a run's processes. Undefined means that we cannot tell. */
export interface Sighting {
  controller: boolean | undefined;
  tofu: boolean | undefined;
}

/** `wait`: the run's controller may be at work. `outlived`: only its tofu is. */
export type Verdict = 'over' | 'wait' | 'outlived' | 'interrupt' | 'kill';

export function judge(run: Run, { controller, tofu }: Sighting, now: number): Verdict {
  if (run.ended || (controller === false && tofu === false)) return 'over';
  const expiresAt = Date.parse(run.expiresAt);
  if (now <= expiresAt) return controller === false ? 'outlived' : 'wait';
  if (!tofu) return now > expiresAt + run.graceMs ? 'over' : 'wait';
  if (run.signalledAt) return now > Date.parse(run.signalledAt) + run.graceMs ? 'kill' : 'outlived';
  // A living controller has sent the one interrupt itself, and kills when the grace is over.
  return controller && now <= expiresAt + run.graceMs ? 'wait' : 'interrupt';
}

/**
 * Whether the record's run is over. A tofu on this host that has outlived its claim is brought to an end. Call it only
 * where no pass of this process can be running the Workspace.
 */
export async function isOver(record: StoredRecord, run: Run, self: ProcessIdentity): Promise<boolean> {
  if (run.ended) return true;
  const view = run.process.instance === self.instance ? 'ended' : reach(run.process, self);
  const { tofu, others = [] } = view === 'visible' ? await processesOfRun(run.id) : { tofu: undefined };
  const sighting: Sighting = {
    visible: { controller: view === 'visible' && (await isRunning(run.process)), tofu: tofu !== undefined },
    ended: { controller: false, tofu: false },
    unknown: { controller: undefined, tofu: undefined },
  }[view];
  const verdict = judge(run, sighting, Date.now());
  if (tofu && verdict === 'interrupt') {
    await record.updateIf((value) => value.run?.id === run.id, noteRunSignalled);
    signalProcess(tofu, 'SIGTERM');
  }
  if (tofu && verdict === 'kill') signalProcess(-tofu, 'SIGKILL');
  if (verdict !== 'over') return false;
  // Plugins and provisioners do not end with their tofu, and could still be making things.
  for (const pid of others) signalProcess(pid, 'SIGKILL');
  // The run may have renewed its claim or ended while we looked.
  return record.updateIf((value) => value.run?.id === run.id && value.run.expiresAt === run.expiresAt, noteRunDead);
}
