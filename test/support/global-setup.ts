import type { TestProject } from 'vitest/node';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { buildProvider } from '../../src/dev/provider/build.ts';
import { ensureTools } from '../../src/dev/tools/index.ts';
import { ensureSshd } from '../tools/openssh.ts';
import { servePool } from './control-plane-pool.ts';

declare module 'vitest' {
  interface ProvidedContext {
    /** A failed build fails only the tests that run the provider. */
    providerBuild: { executable: string } | { error: string };
    /** The path of its socket. */
    controlPlanePool: string;
    /** A directory that is removed when the whole run ends. */
    scratch: string;
  }
}

/** Each run builds into a directory of its own, so that runs in one checkout cannot swap each other's provider. */
export default async function setup(project: TestProject): Promise<() => Promise<void>> {
  await ensureTools();
  // Here, because the tests that use it cut themselves off from the network.
  await ensureSshd();
  const sandbox = new Sandbox();
  const build = async () => {
    const result = await buildProvider(sandbox.makeDirectory('dist')).then(
      (executable) => ({ executable }),
      (error: Error) => ({ error: error.message }),
    );
    project.provide('providerBuild', result);
  };
  await build();
  project.onTestsRerun(build);
  project.provide('scratch', sandbox.makeDirectory('scratch'));
  project.provide('controlPlanePool', sandbox.path('pool'));
  const stopPool = await servePool(sandbox.path('pool'));
  return () => stopPool().then(() => sandbox.dispose());
}
