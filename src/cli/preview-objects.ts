import { randomBytes } from 'node:crypto';
import { MOVED_FROM, PREVIEW_TTL, parseWorkspaceReference, REAL_CONFIG } from '../api/annotations.ts';
import type { ConfigRef } from '../api/common.ts';
import { FAMILIES, familyOf, type Kind, WORKSPACE_KINDS } from '../api/kinds.ts';
import type { Workspace } from '../api/model.ts';
import { expiryOf, formatConfigRef } from '../api/preview.ts';
import { hasCode, messageOf, wrapError } from '../common/errors.ts';
import { isJsonObject } from '../common/json.ts';
import { EXTERNAL_NAME } from '../crossplane/annotations.ts';
import type { Draft } from '../kube/client.ts';
import { keyOf, type ObjectName } from '../kube/objects.ts';
import type { Cluster } from './cluster.ts';
import type { Manifest } from './manifests.ts';

const PREVIEW_LABEL = 'opentofu.upbound.io/preview';
const MAX_NAME_PREFIX = 40;
/** Time to read the result of a preview that ends just before the timeout. */
const TTL_MARGIN_MS = 5000;

/** The preview that stands for one manifest. */
export interface PreviewDraft {
  /** Of the Workspace in the manifest. */
  name: ObjectName;
  manifest: Manifest;
  object: Draft<Workspace>;
  notes: string[];
}

export interface DraftOptions {
  /** Takes the place of each manifest's own. */
  config?: ConfigRef | undefined;
  /** In milliseconds. */
  timeout: number;
}

export function workspaceKindOf({ apiVersion, kind }: Manifest): Kind | undefined {
  return WORKSPACE_KINDS.find((each) => each.apiVersion === apiVersion && each.kind === kind);
}

/** The objects that one `diff` makes in the cluster. */
export class PreviewObjects {
  readonly #cluster: Cluster;
  /** Each creation that has been sent, whether or not it has been answered. */
  readonly #made = new Map<ObjectName, Promise<unknown>>();
  #isClosed = false;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /** Has the API server check it, and makes nothing. */
  draft(manifest: Manifest, options: DraftOptions): Promise<PreviewDraft> {
    return wrapError(`Workspace "${manifest.metadata.name}" in ${manifest.source}`, async () => {
      const name = this.#nameOf(manifest);
      const { of, notes } = await this.#predecessorOf(name, manifest);
      const object = previewFor(manifest, name, of, options);
      await this.#cluster.client
        .create(familyOf(name).workspace, object, { strict: true, dryRun: true })
        .catch((error: unknown) => {
          if (hasCode(error, 400) && messageOf(error).includes('forProvider.previewOf'))
            throw new Error('the provider in this cluster is too old for previews');
          throw hasCode(error, 422) ? new Error(messageOf(error).replace(/^.*? is invalid: /s, '')) : error;
        });
      return { name, manifest, object, notes };
    });
  }

  create({ object }: PreviewDraft): Promise<Workspace> {
    if (this.#isClosed) throw new Error('the command was stopped');
    const creation = this.#cluster.client.create(familyOf(object.metadata).workspace, object);
    this.#made.set(
      object.metadata,
      creation.catch(() => {}),
    );
    return creation;
  }

  async remove(name: ObjectName): Promise<void> {
    await this.#made.get(name);
    await this.#cluster.client.delete(familyOf(name).workspace, name).catch((error: unknown) => {
      this.#cluster.terminal.note(`The preview ${keyOf(name)} stays until it expires: ${messageOf(error)}`);
    });
    this.#made.delete(name);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#made.keys()].map((name) => this.remove(name)));
  }

  /** The provider sees to these too, but not where an admission plugin keeps it from changing their owner. */
  async removeExpired(drafts: PreviewDraft[]): Promise<void> {
    for (const namespace of new Set(drafts.map(({ name }) => name.namespace))) {
      const selection = { namespace, labelSelector: PREVIEW_LABEL };
      const found = await this.#cluster.client
        .list<Workspace>(familyOf({ namespace }).workspace, selection)
        .catch(() => []);
      for (const preview of found)
        if ((expiryOf(preview) ?? Infinity) < Date.now()) await this.remove({ namespace, name: preview.metadata.name });
    }
  }

  #nameOf(manifest: Manifest): ObjectName {
    const { name, namespace } = manifest.metadata;
    const { options, namespace: usual } = this.#cluster;
    if (!name) throw new Error('it has no metadata.name');
    if (workspaceKindOf(manifest) === FAMILIES.Cluster.workspace) return { name };
    if (namespace && options.namespace && namespace !== options.namespace)
      throw new Error(`it is in the namespace ${namespace}, and not in ${options.namespace}; leave out -n`);
    return { namespace: namespace || usual, name };
  }

  /** A Workspace that is being renamed is planned against the state that it is going to take over. */
  async #predecessorOf(name: ObjectName, { metadata }: Manifest): Promise<{ of: string; notes: string[] }> {
    const from = parseWorkspaceReference(String(metadata.annotations?.[MOVED_FROM] ?? ''), name.namespace);
    const own = from && (await this.#cluster.client.get<Workspace>(familyOf(name).workspace, name));
    if (!from || own?.metadata.finalizers?.length) return { of: name.name, notes: [] };
    return from.namespace === name.namespace
      ? { of: from.name, notes: [`It is planned against the state of ${from.name}, which its moved-from names.`] }
      : { of: name.name, notes: [`Its moved-from names ${keyOf(from)}, whose state a preview cannot reach.`] };
  }
}

function previewFor(
  { apiVersion, kind, metadata, spec }: Manifest,
  { namespace, name }: ObjectName,
  of: string,
  { config, timeout }: DraftOptions,
): Draft<Workspace> {
  if (!isJsonObject(spec) || !isJsonObject(spec.forProvider)) throw new Error('it has no spec.forProvider');
  const { writeConnectionSecretToRef: _, ...rest } = spec as unknown as Workspace['spec'];
  const usual = { ...(namespace && { kind: 'ClusterProviderConfig' }), name: 'default' };
  const real = rest.providerConfigRef ?? usual;
  const externalName = metadata.annotations?.[EXTERNAL_NAME];
  return {
    apiVersion,
    kind,
    metadata: {
      namespace,
      name: `${name.slice(0, MAX_NAME_PREFIX).replace(/[.-]+$/, '')}-preview-${randomBytes(4).toString('hex')}`,
      // Policies, and a provider with a selector, go by these.
      labels: { ...metadata.labels, [PREVIEW_LABEL]: 'true' },
      annotations: {
        ...(externalName && { [EXTERNAL_NAME]: externalName }),
        [PREVIEW_TTL]: `${Math.ceil((timeout + TTL_MARGIN_MS) / 1000)}s`,
        [REAL_CONFIG]: formatConfigRef(real),
      },
    },
    spec: {
      ...rest,
      managementPolicies: ['Observe'],
      providerConfigRef: config ? { ...(namespace && { kind: config.kind ?? real.kind }), name: config.name } : real,
      forProvider: { ...rest.forProvider, previewOf: { name: of } },
    },
  };
}
