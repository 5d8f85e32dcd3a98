import { vi } from 'vitest';
import { waitMs } from '../../src/dev/cluster/poll.ts';

/** Retries an assertion until it holds. vitest's `expect.poll` loses track of concurrent tests. */
export function eventually<T>(assertion: () => T | Promise<T>): Promise<T> {
  return vi.waitFor(assertion, { timeout: waitMs, interval: 200 });
}
