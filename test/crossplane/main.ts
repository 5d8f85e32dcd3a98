// `npm run test:crossplane`. Arguments go to vitest.

import { join } from 'node:path';
import { execa } from 'execa';
import { messageOf } from '../../src/common/errors.ts';
import { ensureTools, projectRoot } from '../../src/dev/tools/index.ts';
import { ensureBenchTools } from '../bench/tools.ts';

// Crossplane's programs listen on every interface, some on fixed ports, and have no flag against it.
// So they get a network of their own, which has only loopback.
const isolated = ['--map-root-user', '--net', 'sh', '-c', 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', 'sh'];
const vitest = [join(projectRoot, 'node_modules/.bin/vitest'), 'run', '--config=test/crossplane/vitest.config.ts'];

try {
  await execa('unshare', [...isolated, 'true']).catch((error) => {
    throw new Error(`cannot make a private network, which needs Linux, unshare and ip: ${messageOf(error)}`);
  });
  // Nothing can be downloaded in there.
  await ensureTools();
  if (process.env.PUBLIC_MODULES) await ensureBenchTools(true);
  const options = { cwd: projectRoot, stdio: 'inherit', reject: false } as const;
  process.exitCode =
    (await execa('unshare', [...isolated, ...vitest, ...process.argv.slice(2)], options)).exitCode ?? 1;
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
}
