import { installCrds } from '../../src/dev/cluster/crds.ts';
import type { TestCluster } from '../support/index.ts';
import { firstOf } from './manifests.ts';

/** Serves a composite with its XRD's own schema. Crossplane would add its fields and conditions to that. */
export async function installCompositeCrd(
  cluster: TestCluster,
  xrd = firstOf('configuration/definition.yaml'),
): Promise<void> {
  const { metadata, spec } = xrd;
  const { group, names, scope } = spec;
  const versions = spec.versions.map(({ name, schema }) => ({ name, schema, served: true, storage: true }));
  const crd = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', metadata };
  await installCrds(cluster.api, [{ ...crd, spec: { group, names, scope, versions } }]);
}
