import PQueue from 'p-queue';
import { collectionPath, type KubeObject, type Manifest, objectPath } from '../../src/dev/cluster/api-client.ts';
import { providerNamespace } from '../../src/dev/cluster/provider-identity.ts';
import { recordId } from '../../src/state/labels.ts';
import { decodeRecord, encodeRecord } from '../../src/state/record/record.ts';
import { namespacedScope } from '../support/scopes.ts';
import type { Cluster } from './cluster.ts';
import { builtinModule } from './modules.ts';
import type { Rig } from './rig.ts';
import { until } from './wait.ts';

const RECORD_KEY = 'record.json.gz';
const CRD = `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/workspaces.${namespacedScope.group}`;

interface Template {
  workspace: KubeObject;
  /** Its ProviderConfigUsage, and the Secrets of its record and state. */
  belongings: KubeObject[];
}

/** Settled Workspaces of the builtin module. One is really applied; the rest are copies of all that this left. */
export class Fleet {
  readonly cluster: Cluster;
  size = 1;
  readonly #template: Template;

  private constructor(cluster: Cluster, template: Template) {
    this.cluster = cluster;
    this.#template = template;
  }

  static async create(rig: Rig): Promise<Fleet> {
    const cluster = await rig.cluster();
    const controller = await rig.ours(cluster, '10m');
    const created = await cluster.createWorkspace(builtinModule, 'store');
    await cluster.untilReady(created);
    await controller.untilPlans(2);
    await controller.untilIdle();
    await controller.stop();
    const { api } = cluster;
    const { apiVersion } = namespacedScope;
    const secrets = `${collectionPath('v1', 'Secret', providerNamespace)}?labelSelector=opentofu.upbound.io/record`;
    const belongings = [
      ...(await api.list(collectionPath(apiVersion, 'ProviderConfigUsage'))),
      ...(await api.list(secrets)).map((secret) => ({ ...secret, apiVersion: 'v1', kind: 'Secret' })),
    ];
    return new Fleet(cluster, { workspace: await api.get(objectPath(created)), belongings });
  }

  addUnrelatedSecrets(count: number): Promise<void> {
    const stringData = { value: 'x'.repeat(1024) };
    return inParallel(0, count, (index) => {
      const metadata = { namespace: 'default', name: `unrelated-${index}` };
      return this.cluster.api.create({ apiVersion: 'v1', kind: 'Secret', metadata, stringData });
    });
  }

  /** No provider may be running. */
  async growTo(size: number): Promise<void> {
    if (size <= this.size) return;
    // Without the subresource, an object can be created with its status, which halves the dearest requests.
    await this.#setStatusSubresource(false);
    await inParallel(this.size, size, (index) => this.#copy(`copy-${index}`));
    await this.#setStatusSubresource(true);
    this.size = size;
  }

  async #copy(name: string): Promise<void> {
    const { api } = this.cluster;
    const { workspace, belongings } = this.#template;
    const from = workspace.metadata;
    const copy = draftOf(workspace);
    const { metadata: to } = await api.create({ ...copy, metadata: { ...copy.metadata, name } });
    const [fromId, toId] = [from, to].map(recordId);
    for (const object of belongings) {
      const text = JSON.stringify(draftOf(object));
      const draft = JSON.parse(text.replaceAll(from.uid, to.uid).replaceAll(fromId, toId).replaceAll(from.name, name));
      if (draft.data?.[RECORD_KEY]) {
        const record = decodeRecord(Buffer.from(draft.data[RECORD_KEY], 'base64'));
        const changed = { ...record, uid: to.uid, workspace: { ...record.workspace, name } };
        draft.data[RECORD_KEY] = encodeRecord(changed).toString('base64');
      }
      await api.create(draft);
    }
  }

  async #setStatusSubresource(isOn: boolean): Promise<void> {
    const { api } = this.cluster;
    const { spec } = await api.get<{ spec: { versions: object[] } }>(CRD);
    const versions = spec.versions.map((version) => ({ ...version, subresources: isOn ? { status: {} } : undefined }));
    await api.patch(CRD, { spec: { versions } });
    const status = `${objectPath(this.#template.workspace)}/status`;
    // The API server can drop a request that comes while it switches.
    await until('the CRD to take effect', () =>
      api.find(status).then(
        (found) => Boolean(found) === isOn,
        () => false,
      ),
    );
  }
}

function draftOf(object: KubeObject): Manifest {
  const { namespace, name, labels, annotations, finalizers, ownerReferences } = object.metadata;
  return { ...object, metadata: { namespace, name, labels, annotations, finalizers, ownerReferences } };
}

async function inParallel(from: number, to: number, work: (index: number) => Promise<unknown>): Promise<void> {
  const tasks = Array.from({ length: to - from }, (_, offset) => () => work(from + offset));
  await new PQueue({ concurrency: 8 }).addAll(tasks);
}
