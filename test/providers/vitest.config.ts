import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { withServers } from '../../vitest.config.ts';

/** `npm run test:providers`: the relay beside plain tofu, with providers that manage something real. */
export default defineConfig({
  test: {
    ...withServers,
    root: fileURLToPath(new URL('../..', import.meta.url)),
    include: ['test/providers/*.check.ts'],
    // A plain command with the AWS provider takes up to a minute.
    testTimeout: 30 * 60_000,
    hookTimeout: 10 * 60_000,
  },
});
