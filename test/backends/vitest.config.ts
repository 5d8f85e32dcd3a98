import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { withServers } from '../../vitest.config.ts';

/** `npm run test:backends`: the backends that need a server of their own. */
export default defineConfig({
  test: {
    ...withServers,
    root: fileURLToPath(new URL('../..', import.meta.url)),
    include: ['test/backends/*.check.ts'],
  },
});
