import { afterEach, beforeAll } from 'vitest';
import type { Manifest } from '../../src/dev/cluster/api-client.ts';
import { examplePath, firstOf, readExample } from '../examples/manifests.ts';
import { type KubeObject, ObjectHandle, objectPath, poll, type TestCluster, useCluster } from '../support/index.ts';
import type { ObjectWithStatus } from '../support/object-handle.ts';
import { Crossplane } from './crossplane.ts';
import { functions, startFunctions } from './functions.ts';
import { Registry } from './registry.ts';

type Package = Manifest & { spec: { package: string } };

/** Gives a test file a cluster with Crossplane and the two functions, and our packages in its registry. */
export function useInstallation({ withFunctions = true } = {}): Installation {
  const installation = new Installation(useCluster({ provider: false, crds: () => false, controllerManager: true }));
  beforeAll(() => installation.start(withFunctions));
  // Killed, it would keep the leader Lease from the next test's provider for a minute.
  afterEach(() => installation.cluster.providers.at(-1)?.stop('SIGTERM'));
  return installation;
}

export class Installation {
  readonly cluster: TestCluster;
  readonly crossplane: Crossplane;
  registry!: Registry;
  /** Our Provider package, pinned by digest. */
  ourPackage!: string;

  constructor(cluster: TestCluster) {
    this.cluster = cluster;
    this.crossplane = new Crossplane(cluster);
  }

  async start(withFunctions: boolean): Promise<void> {
    // The harness imitates the RBAC manager. Here only the real one may grant anything.
    await this.cluster.kubectl([
      'delete',
      'clusterrole,clusterrolebinding',
      'crossplane:provider:provider-opentofu:system',
    ]);
    await this.crossplane.install();
    await this.#startRegistry();
    await this.crossplane.startRbacManager();
    await this.crossplane.startCore();
    if (withFunctions) await this.#installFunctions();
  }

  async apply(...examples: string[]): Promise<void> {
    await this.cluster.kubectl(['apply', ...examples.map((file) => `--filename=${examplePath(file)}`)]);
  }

  /** Waits for an object to exist. */
  async handle<T extends ObjectWithStatus>(apiVersion: string, kind: string, name: string, namespace?: string) {
    const path = objectPath({ apiVersion, kind, metadata: { name, namespace } });
    const object = await poll(`${kind} ${name} to exist`, () => this.cluster.api.find<KubeObject>(path));
    return new ObjectHandle<T>(this.cluster, object);
  }

  /** Waits until a kind can be used. */
  async served(apiVersion: string, kind: string): Promise<void> {
    const isServed = async () => {
      const discovery = await this.cluster.api.find<{ resources: { kind: string }[] }>(`/apis/${apiVersion}`);
      return discovery?.resources.some((resource) => resource.kind === kind);
    };
    const explain = async () => (await this.cluster.kubectl(['events', '--all-namespaces', '--types=Warning'])).stdout;
    await poll(`${kind} to be served`, isServed, { explain, timeoutMs: 30_000 });
  }

  async #startRegistry(): Promise<void> {
    this.registry = await Registry.start(this.cluster.sandbox);
    const packageOf = (file: string) => firstOf<Package>(file).spec.package;
    this.ourPackage = await this.registry.pushOurs(
      packageOf('install/provider.yaml'),
      packageOf('configuration-package.yaml'),
    );
    for (const host of ['registry.example.com', 'xpkg.crossplane.io']) {
      await this.cluster.api.create({
        apiVersion: 'pkg.crossplane.io/v1beta1',
        kind: 'ImageConfig',
        metadata: { name: host },
        spec: { matchImages: [{ prefix: host }], rewriteImage: { prefix: this.registry.address } },
      });
    }
  }

  /** Their packages are stand-ins that hold only metadata. The processes are real. */
  async #installFunctions(): Promise<void> {
    const { api, sandbox } = this.cluster;
    for (const { metadata, spec } of readExample<Package>('install/functions.yaml')) {
      const meta = { apiVersion: 'meta.pkg.crossplane.io/v1', kind: 'Function', metadata };
      await this.registry.pushStream(
        JSON.stringify({ ...meta, spec: { capabilities: ['composition'] } }),
        spec.package,
      );
    }
    await this.apply('install/functions.yaml');
    await startFunctions(sandbox, `--tls-certs-dir=${this.crossplane.serverCertificates}`);
    for (const { name, port } of functions) {
      const revisions = '/apis/pkg.crossplane.io/v1/functionrevisions';
      const revision = await poll(`a revision of ${name}`, async () =>
        (await api.list<KubeObject>(`${revisions}?labelSelector=pkg.crossplane.io/package=${name}`)).at(0),
      );
      // With an external runtime, these are ours to fill in.
      const status = { endpoint: `passthrough:///localhost:${port}`, tlsServerSecretName: 'tls-server' };
      await api.patch(`${objectPath(revision)}/status`, { status });
      await new ObjectHandle(this.cluster, revision).untilCondition('RevisionHealthy', 'True');
    }
  }
}
