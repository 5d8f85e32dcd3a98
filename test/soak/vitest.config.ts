import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { withServers } from '../../vitest.config.ts';

/** `npm run test:faults`: the faults that take root to bring about. */
export default defineConfig({
  test: { ...withServers, root: fileURLToPath(new URL('../..', import.meta.url)), include: ['test/soak/*.check.ts'] },
});
