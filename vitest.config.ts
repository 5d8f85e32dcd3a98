import { defineConfig } from 'vitest/config';

/** For tests that run the provider, its tools or a server. */
export const withServers = {
  globalSetup: 'test/support/global-setup.ts',
  // Each end-to-end file has a control plane, a provider and several tofu processes. The third fills their waits.
  maxWorkers: 3,
  // Longer than the harness's waits, whose time-outs say what went wrong.
  testTimeout: 180_000,
  hookTimeout: 180_000,
};

/** `npm run test:release`: slow checks of what an everyday change to the controller seldom touches. */
const RELEASE_CHECKS = [
  // What is shipped and shown, and the upgrade from each release.
  'test/{package,examples,dev,tools,support}/*.test.ts',
  'test/e2e/upgrade.test.ts',
  // Other people's servers, networks, plugins and tofu versions.
  'test/source/{git,packages}.test.ts',
  'test/relay/differential.test.ts',
  'test/e2e/{clusters,tofu-versions}.test.ts',
  // Input at and past the limits, and a fault at each step.
  'test/e2e/{limits,containment,store-faults,interrupted-moves}.test.ts',
  'test/soak/campaign.test.ts',
];

export default defineConfig({
  test: {
    projects: [
      { test: { name: 'unit', include: ['test/unit/*.test.ts'], isolate: false, testTimeout: 60_000, maxWorkers: 3 } },
      {
        test: {
          name: 'e2e',
          include: ['test/**/*.test.ts'],
          exclude: ['test/unit/**', ...RELEASE_CHECKS],
          ...withServers,
          // Loading the harness anew for each file would take an eighth of the time.
          isolate: false,
        },
      },
      { test: { name: 'release', include: RELEASE_CHECKS, ...withServers } },
    ],
  },
});
