import { expect, test } from 'vitest';
import type { Manifest } from '../../src/dev/cluster/api-client.ts';
import { reservePorts } from '../../src/dev/cluster/ports.ts';
import { parseFlags } from '../../src/process/flags.ts';
import { collectionPath, useCluster, WorkspaceHandle } from '../support/index.ts';
import { exampleFiles, firstOf, readExample } from './manifests.ts';

const cluster = useCluster({ ownApiServer: true });
const isOurs = ({ apiVersion }: Manifest): boolean => /^opentofu(\.m)?\.upbound\.io\//.test(apiVersion);
const filesWithOurKinds = exampleFiles().filter((file) => readExample(file).some(isOurs));

test.each(filesWithOurKinds)('the API server accepts our kinds in %s', async (file) => {
  for (const manifest of readExample(file).filter(isOurs)) {
    // The owner that `crossplane render` writes has no UID.
    const metadata = { ...manifest.metadata, ownerReferences: undefined };
    if (metadata.namespace) await cluster.createNamespace(metadata.namespace).catch(() => {});
    const path = `${collectionPath(manifest.apiVersion, manifest.kind, metadata.namespace)}?dryRun=All&fieldValidation=Strict`;
    await expect(cluster.api.text('POST', path, { ...manifest, metadata })).resolves.toContain(metadata.name);
  }
});

// quickstart.yaml is run by the tests of `npm start`.
test('the Workspace that the composite renders for the database runs with the default config', async () => {
  await cluster.api.create(firstOf('default-config.yaml'));
  const [rendered] = readExample('render/new.expected.yaml').filter(isOurs);
  if (!rendered) throw new Error('the fixture has no Workspace');
  const { spec } = firstOf<{ spec: { module: string } }>('composite/database.yaml');
  expect(rendered).toHaveProperty('spec.forProvider.module', spec.module);

  const metadata = { ...rendered.metadata, ownerReferences: undefined };
  const workspace = new WorkspaceHandle(cluster, await cluster.api.create({ ...rendered, metadata }));
  await workspace.ready();
  expect(await workspace.outputs()).toEqual({ host: 'payments.db.example.org', size_gb: 20 });
  expect((await workspace.connectionSecret())?.password).toHaveLength(24);
});

test("the runtime config's flags are valid, and its grace period outlasts the shutdown", () => {
  type Pod = { terminationGracePeriodSeconds: number; containers: [{ args: string[] }] };
  const config = firstOf<{ spec: { deploymentTemplate: { spec: { template: { spec: Pod } } } } }>(
    'install/runtime-config.yaml',
  );
  const pod = config.spec.deploymentTemplate.spec.template.spec;
  const graceSeconds = parseFlags(pod.containers[0].args, {}, '').shutdownGrace / 1000;
  expect(pod.terminationGracePeriodSeconds).toBeGreaterThanOrEqual(Math.max(graceSeconds * 1.5 + 5, graceSeconds + 15));
});

test('the alerts use only metrics that the provider serves', async () => {
  const { first: port, release } = await reservePorts();
  await cluster.provider.stop();
  await cluster.provider.start([`--metrics-bind-address=127.0.0.1:${port}`]);
  const served = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  release();

  const { spec } = firstOf<{ spec: { groups: { rules: { expr: string }[] }[] } }>('monitoring/alerts.yaml');
  const used = spec.groups.flatMap(({ rules }) =>
    rules.flatMap(({ expr }) => expr.replace(/by \(.*?\)/, '').match(/[a-z]+(_[a-z]+)+/g) ?? []),
  );
  expect(used).not.toEqual([]);
  for (const name of used) expect(served).toContain(`# TYPE ${name} `);
});
