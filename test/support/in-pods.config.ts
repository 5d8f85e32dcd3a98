import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { withServers } from '../../vitest.config.ts';

/** These are about the controller's own processes and disk, need no provider, or start runner Pods by themselves. */
const NOT_IN_PODS = 'runners,runner-faults,hostile-runner,kube,store,store-faults,upgrade,disk';

/** `npm run test:runners`: the end-to-end tests once more, with every tofu in a runner Pod. */
export default defineConfig({
  test: {
    root: fileURLToPath(new URL('../..', import.meta.url)),
    include: [
      'test/e2e/*.test.ts',
      'test/{source,relay}/end-to-end.test.ts',
      'test/cli/{stories,audit,fleets,previews}.test.ts',
    ],
    exclude: [`test/e2e/{${NOT_IN_PODS}}.test.ts`],
    ...withServers,
    isolate: false,
  },
});
