import { pino } from 'pino';
import { expect, test, vi } from 'vitest';
import type { KubeClient } from '../../src/kube/client.ts';
import { Election } from '../../src/kube/leader.ts';

test('a Lease whose grant arrives after the renew deadline is not acted on', async ({ onTestFinished }) => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const story: string[] = [];
  const delays = [50_000, 0];
  const create = async (): Promise<void> => {
    const ms = delays.shift() ?? 0;
    vi.advanceTimersByTime(ms);
    story.push(`granted after ${ms}`);
  };
  const election = new Election({
    client: { get: async () => undefined, create } as unknown as KubeClient,
    log: pino({ enabled: false }),
    lease: { namespace: 'default', name: 'slow' },
    identity: 'me',
    process: { description: 'mine', hasEnded: async () => false },
    timing: { leaseSeconds: 60, renewDeadlineMs: 45_000, retryMs: 10 },
  });
  await election.lead(
    new AbortController().signal,
    () => {},
    async () => void story.push('leads'),
  );
  expect(story).toEqual(['granted after 50000', 'granted after 0', 'leads']);
});
