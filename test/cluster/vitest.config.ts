import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

/** main.ts runs this once it has a cluster. */
export default defineConfig({
  test: {
    root: fileURLToPath(new URL('../..', import.meta.url)),
    include: ['test/cluster/*.check.ts'],
    testTimeout: 10 * 60_000,
    hookTimeout: 10 * 60_000,
  },
});
