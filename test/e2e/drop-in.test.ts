import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { clusterScope, eventually, isInPods, namespacedScope, scopes, useCluster } from '../support/index.ts';
import { echo } from '../support/modules.ts';

const cluster = useCluster();

test('the CRDs have the names, scopes and columns of the original, and two more columns', () => {
  const summaries = readdirSync('crds').map((file) => {
    const { metadata, spec } = parse(readFileSync(join('crds', file), 'utf8'));
    const [version, ...otherVersions] = spec.versions;
    expect([version.name, otherVersions, spec.names.shortNames]).toEqual(['v1beta1', [], undefined]);
    const columns = version.additionalPrinterColumns.filter(({ priority }) => !priority).map(({ name }) => name);
    const parts = [spec.scope, spec.names.categories.toSorted(), columns, Object.keys(version.subresources ?? {})];
    return [metadata.name, parts.join(' ').trim()];
  });
  const workspace = 'crossplane,managed,opentofu SYNCED,READY,UP-TO-DATE,PLAN,AGE status';
  const config = 'crossplane,opentofu,provider AGE status';
  const usage = 'crossplane,opentofu,provider AGE,CONFIG-NAME,RESOURCE-KIND,RESOURCE-NAME';
  expect(Object.fromEntries(summaries)).toEqual({
    'workspaces.opentofu.upbound.io': `Cluster ${workspace}`,
    'providerconfigs.opentofu.upbound.io': `Cluster ${config}`,
    'providerconfigusages.opentofu.upbound.io': `Cluster ${usage}`,
    'workspaces.opentofu.m.upbound.io': `Namespaced ${workspace}`,
    'providerconfigs.opentofu.m.upbound.io': `Namespaced ${config}`,
    'clusterproviderconfigs.opentofu.m.upbound.io': `Cluster ${config}`,
    'providerconfigusages.opentofu.m.upbound.io': `Namespaced ${usage}`,
    'planpolicies.opentofu.m.upbound.io': 'Cluster crossplane,opentofu,provider READY,AGE,PROBLEM status',
  });
});

describe.each(scopes)('$name scope', (scope) => {
  test.concurrent('the least that one can write gets the defaults of the original', async () => {
    const tenant = await cluster.tenant(scope);
    const kind = scope.namespaced ? 'ClusterProviderConfig' : 'ProviderConfig';
    const config = await tenant.config({}, { kind, name: 'default' });
    const varFiles = [
      { source: 'ConfigMapKey', configMapKeyRef: tenant.keyRef(await tenant.configMap({ k: '' }), 'k') },
    ];
    const workspace = await tenant.workspace(
      { module: '', varFiles },
      {
        name: `${tenant.namespace}.with.dots`,
        config,
        connectionSecret: false,
        spec: { providerConfigRef: undefined },
      },
    );
    const { spec } = await workspace.ready();
    expect(spec).toMatchObject({
      managementPolicies: ['*'],
      forProvider: { entrypoint: '', varFiles: [{ format: 'HCL' }] },
    });
    expect(spec.providerConfigRef).toEqual({ name: 'default', ...(scope.namespaced && { kind }) });
    expect(spec.deletionPolicy).toBe(scope.namespaced ? undefined : 'Delete');
    expect((await config.get()).spec).toEqual({ pluginCache: true });
    expect(
      await cluster.api.list(
        `/api/v1/namespaces/${tenant.namespace}/secrets?labelSelector=!opentofu.upbound.io/resources`,
      ),
    ).toEqual([]);

    const [usage] = await tenant.usages();
    expect(usage.metadata.labels).toEqual({
      'crossplane.io/provider-config': 'default',
      ...(scope.namespaced && { 'crossplane.io/provider-config-kind': kind }),
    });
    expect([usage.metadata.finalizers, usage.resourceRef.uid]).toEqual([undefined, undefined]);
  });
});

// A runner Pod refuses the local backend.
test.concurrent.skipIf(isInPods)(
  'files have the names and modes of the original, and a label starts a run',
  async () => {
    const tenant = await cluster.tenant(namespacedScope);
    const secret = await tenant.secret({ git: 'https://me:s3cret@example.test\n', vars: 'v = "from file"' });
    const config = await tenant.config({
      credentials: [
        tenant.credential('.git-credentials', secret, 'git'),
        tenant.credential('x.tfvars', secret, 'vars'),
      ],
      configuration: 'terraform {\n backend "local" {}\n}',
      backendFile: 'workspace_dir = "terraform.states"',
    });
    const args = ['-var-file=x.tfvars'];
    const varFiles = [
      { source: 'ConfigMapKey', configMapKeyRef: tenant.keyRef(await tenant.configMap({ k: '' }), 'k') },
    ];
    const workspace = await tenant.workspace(
      { module: echo('v'), varFiles, varmap: { v: 'from varmap' }, planArgs: args, applyArgs: args },
      { config },
    );
    await workspace.ready();
    expect(await workspace.outputs()).toEqual({ v: 'from file' });
    for (const name of [
      '.git-credentials',
      'crossplane-provider-config.tf',
      'crossplane-provider-opentofu-0.tfvars',
      'crossplane-provider-opentofu-1.tfvars.json',
      'crossplane.remote.tfbackend',
      'main.tf',
    ]) {
      expect(statSync(join(workspace.directory, name)).mode & 0o777, name).toBe(0o600);
    }
    expect((await workspace.connectionSecretObject())?.metadata.labels).toBeUndefined();
    expect(workspace.logLines().filter((line) => line.includes('"operation":"plan"'))).toEqual([]);

    await eventually(() => expect(workspace.calls('plan').length).toBe(2));
    await workspace.patch({ metadata: { labels: { team: 'a' } } });
    await eventually(() => expect(workspace.calls('plan').length).toBe(3));
  },
);

test.concurrent('each failing step has the event reason that alerts know', async () => {
  const tenant = await cluster.tenant(clusterScope);
  const failing = (when: string) =>
    `resource "terraform_data" "a" {\n provisioner "local-exec" {\n when = ${when}\n command = "false"\n }\n}`;
  const [observe, create, destroy] = await Promise.all(
    [echo('unset'), failing('create'), failing('destroy')].map((module) => tenant.workspace({ module })),
  );
  await observe.untilEvent('CannotObserveExternalResource');
  expect((await observe.get()).metadata.finalizers).toBeUndefined();
  await create.untilEvent('CannotCreateExternalResource');
  expect((await create.get()).metadata.annotations).toHaveProperty(['crossplane.io/external-create-failed']);
  await destroy.ready();
  await destroy.delete();
  await destroy.untilEvent('CannotDeleteExternalResource');
});

test.concurrent('a finalizer declared in the manifest does not hold an orphan that never ran', async () => {
  const tenant = await cluster.tenant(clusterScope);
  const spec = { deletionPolicy: 'Orphan', managementPolicies: ['Observe', 'Create', 'Update'] };
  const workspace = await tenant.workspace({ module: '' }, { config: { name: 'missing' }, spec });
  await workspace.patch({ metadata: { finalizers: ['finalizer.managedresource.crossplane.io'] } });
  await workspace.delete();
  await workspace.gone();
});
