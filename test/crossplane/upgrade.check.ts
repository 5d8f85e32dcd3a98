// An upgrade of the package while the old pod is in the middle of an apply.
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { readStream } from '../../package/xpkg.ts';
import { projectRoot } from '../../src/dev/tools/index.ts';
import { eventually, namespacedScope, providerNamespace } from '../support/index.ts';
import { midApply } from '../support/mid-apply.ts';
import { recheck, settled } from '../support/steps.ts';
import { useInstallation } from './installation.ts';
import { providerObject, runOurs } from './provider-pod.ts';
import { WORKSPACE_API } from './tofu-workspace.ts';

const installation = useInstallation({ withFunctions: false });
const { cluster } = installation;

beforeAll(async () => {
  await installation.apply('install/runtime-config.yaml', 'install/provider.yaml', 'install/activation.yaml');
  await installation.served(WORKSPACE_API, 'Workspace');
});

/** Changes the package, and returns once Crossplane has unbound the old revision and has yet to bind the new. */
async function beginUpgrade(version: string): Promise<void> {
  const provider = await providerObject(installation);
  const { currentRevision } = (await provider.get()).status;
  const reference = `registry.example.com/provider-opentofu:${version}`;
  const stream = await readStream(['package/crossplane.yaml', 'crds'].map((path) => join(projectRoot, path)));
  await installation.registry.pushStream(`${stream}\n# ${version}\n`, reference);
  // The new revision's Deployment comes only when its package has been pulled, which takes a real cluster a while.
  await provider.patch({ spec: { package: reference, revisionActivationPolicy: 'Manual' } });
  await cluster.kubectl([
    'patch',
    'providerrevision',
    currentRevision,
    '--type=merge',
    '--patch={"spec":{"desiredState":"Inactive"}}',
  ]);
  const binding = `/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/crossplane:provider:${currentRevision}:system`;
  await eventually(async () => expect((await cluster.api.get(binding)).subjects ?? []).toEqual([]));
}

async function finishUpgrade(): Promise<void> {
  // Not by changing the Provider again, for which some versions of Crossplane make yet another revision.
  const provider = await providerObject(installation);
  const { status } = await provider.until(({ spec, status }) => status.currentIdentifier === spec.package);
  await cluster.api.patch(`/apis/pkg.crossplane.io/v1/providerrevisions/${status.currentRevision}`, {
    spec: { desiredState: 'Active' },
  });
  await runOurs(installation);
}

test('without the binding, the old pod cannot save its state, and says so', async () => {
  const old = await runOurs(installation);
  const { ledger, workspace } = await midApply(cluster, namespacedScope, 'own');
  await beginUpgrade('v1.0.1');
  const exited = old.stop('SIGTERM');
  ledger.release('slow');
  await exited;
  expect(old.logs('only on this disk')).toMatchObject([
    { level: 'error', problem: expect.stringContaining('forbidden') },
  ]);
  await workspace.annotate({ 'crossplane.io/paused': 'true' });
  // It could not give up its Lease either.
  await cluster.kubectl(['delete', 'leases', '--all', `--namespace=${providerNamespace}`]);
  await finishUpgrade();
});

test("with the example's binding, the apply ends well, and the new pod makes nothing again", async () => {
  await installation.apply('install/rbac.yaml');
  const old = await runOurs(installation);
  const { ledger, workspace } = await midApply(cluster, namespacedScope, 'own');
  await beginUpgrade('v1.0.2');
  const refusedBefore = cluster.providerRequests().filter(({ status }) => status === 403).length;
  const exited = old.stop('SIGTERM');
  ledger.release('slow');
  expect(await exited).toMatchObject({ code: 0 });
  expect(await settled(workspace)).toMatchObject({ lastApply: { result: 'Succeeded' } });
  expect(
    cluster
      .providerRequests()
      .filter(({ status }) => status === 403)
      .slice(refusedBefore),
  ).toEqual([]);

  await finishUpgrade();
  expect(await recheck(workspace)).not.toHaveProperty('unrecorded');
  expect(ledger.entries).toEqual(['+quick', '+slow']);
});
