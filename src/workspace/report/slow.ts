import { conditionOf } from '../../crossplane/conditions.ts';
import { kubeTime } from '../../objects.ts';
import { pause } from '../../timers.ts';
import type { Pass } from '../pass.ts';
import { recordEvent } from './events.ts';
import { writeStatus } from './status.ts';

const SLOW_MS = 10_000;

/**
 * Says what a pass is doing once it has taken long. Only for a spec that has no verdict yet, so that a drift check
 * writes nothing.
 */
export async function announceIfSlow<T>(pass: Pass, activity: string, work: () => Promise<T>): Promise<T> {
  const { workspace, startedAt, timeoutMs } = pass;
  const { observedGeneration, reason } = conditionOf(workspace, 'UpToDate') ?? {};
  if (observedGeneration === workspace.metadata.generation && reason !== 'Planning') return work();
  const done = new AbortController();
  const announce = async (): Promise<void> => {
    await pause(Math.max(startedAt + SLOW_MS - Date.now(), 1000), done.signal);
    if (done.signal.aborted) return;
    const until = kubeTime(new Date(startedAt + timeoutMs));
    const message = `${activity}, in a pass that began at ${kubeTime(new Date(startedAt))} and times out at ${until}`;
    await writeStatus(pass, { upToDate: { reason: 'Planning', message, hold: { until } } });
    await recordEvent(pass, { type: 'Normal', reason: 'Planning', message: `Still ${message}` });
  };
  const announcing = announce().catch(() => {});
  try {
    return await work();
  } finally {
    done.abort();
    await announcing;
  }
}

export function waitForMemory(pass: Pass, untilThereIsRoom: () => Promise<void>): Promise<void> {
  return announceIfSlow(
    pass,
    'waiting for memory, since other runs have the provider near its limit',
    untilThereIsRoom,
  );
}
