import { createHash } from 'node:crypto';
import type { ApiClient } from '../../src/dev/cluster/api-client.ts';
import { installCrds } from '../../src/dev/cluster/crds.ts';
import { file, type WebServer } from './web.ts';

const group = 'source.toolkit.fluxcd.io';

/** OCIRepository has only its older version, as before Flux 2.6. */
const kinds = {
  GitRepository: { plural: 'gitrepositories', version: 'v1' },
  OCIRepository: { plural: 'ocirepositories', version: 'v1beta2' },
  Bucket: { plural: 'buckets', version: 'v1' },
};

export type FluxKind = keyof typeof kinds;

export function installFluxCrds(api: ApiClient): Promise<void> {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const crds = Object.entries(kinds).map(([kind, { plural, version }]) => ({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: version, served: true, storage: true, schema }],
    },
  }));
  return installCrds(api, crds);
}

/** Serves an archive as Flux's source-controller would, and returns the `status.artifact` for it. */
export function serveArtifact(web: WebServer, archive: Buffer, revision: string) {
  const hex = createHash('sha256').update(archive).digest('hex');
  return { url: web.route(`/artifacts/${hex}.tar.gz`, file(archive)), digest: `sha256:${hex}`, revision };
}

/** Creates a source, and returns its path on the API server. */
export async function createFluxSource(
  api: ApiClient,
  kind: FluxKind,
  metadata: { namespace: string; name: string },
  status: object,
): Promise<string> {
  const { plural, version } = kinds[kind];
  const collection = `/apis/${group}/${version}/namespaces/${metadata.namespace}/${plural}`;
  await api.text('POST', collection, { apiVersion: `${group}/${version}`, kind, metadata, status });
  return `${collection}/${metadata.name}`;
}
