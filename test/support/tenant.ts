import { randomBytes } from 'node:crypto';
import { collectionPath, type KubeObject } from '../../src/dev/cluster/api-client.ts';
import { type Condition, ObjectHandle, type Surroundings } from './object-handle.ts';
import type { ConfigKind, Scope } from './scopes.ts';
import { type Fields, type SecretObject, WorkspaceHandle } from './workspace-handle.ts';

export interface ConfigObject extends KubeObject {
  spec: Fields;
  status?: { users?: number; conditions?: Condition[] };
}

export interface UsageObject extends KubeObject {
  providerConfigRef: { kind?: string; name: string };
  resourceRef: { apiVersion: string; kind: string; name: string; uid?: string };
}

export interface WorkspaceOptions {
  name?: string;
  /** A config from `config()`, or just a name. By default the tenant's Workspaces share an empty one. */
  config?: { name: string; kind?: string };
  /** The connection Secret's name, or false for none. By default it is the Workspace's. */
  connectionSecret?: string | false;
  annotations?: Record<string, string>;
  labels?: Record<string, string>;
  /** More of `spec`, such as `managementPolicies`. */
  spec?: Fields;
}

type Named = { name: string };

/** One test's corner of the cluster: a namespace, unique names, and one way to write both scopes. */
export class Tenant {
  readonly scope: Scope;
  /** Holds its Secrets and ConfigMaps in both scopes. */
  readonly namespace = `t${randomBytes(4).toString('hex')}`;
  readonly workspaces: WorkspaceHandle[] = [];
  readonly #cluster: Surroundings & { providerKubeconfig: string };
  #emptyConfig: Promise<ObjectHandle> | undefined;
  #namesTaken = 0;

  constructor(cluster: Surroundings & { providerKubeconfig: string }, scope: Scope) {
    this.#cluster = cluster;
    this.scope = scope;
  }

  uniqueName(label: string): string {
    return `${this.namespace}-${label}-${++this.#namesTaken}`;
  }

  /** Creates a Workspace. `source` defaults to Inline. */
  async workspace(forProvider: Fields, options: WorkspaceOptions = {}): Promise<WorkspaceHandle> {
    const { name = this.uniqueName('ws'), connectionSecret = name, annotations, labels } = options;
    const object = await this.#cluster.api.create({
      apiVersion: this.scope.apiVersion,
      kind: 'Workspace',
      metadata: { name, namespace: this.#scopeNamespace, annotations, labels },
      spec: {
        forProvider: { source: 'Inline', ...forProvider },
        providerConfigRef: this.configRef(options.config ?? (await this.#sharedConfig())),
        writeConnectionSecretToRef: connectionSecret ? this.ref({ name: connectionSecret }) : undefined,
        ...options.spec,
      },
    });
    const workspace = new WorkspaceHandle(this.#cluster, object);
    this.workspaces.push(workspace);
    return workspace;
  }

  async config(
    spec: Fields = {},
    { kind = 'ProviderConfig', name = this.uniqueName('config') }: { kind?: ConfigKind; name?: string } = {},
  ): Promise<ObjectHandle<ConfigObject>> {
    const metadata = { name, namespace: kind === 'ProviderConfig' ? this.#scopeNamespace : undefined };
    const object = await this.#cluster.api.create({ apiVersion: this.scope.apiVersion, kind, metadata, spec });
    return new ObjectHandle(this.#cluster, object);
  }

  secret(
    values: Record<string, string | Buffer>,
    name = this.uniqueName('secret'),
  ): Promise<ObjectHandle<SecretObject>> {
    const encoded = Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
    return this.#createData('Secret', name, Object.fromEntries(encoded));
  }

  configMap(data: Record<string, string>, name = this.uniqueName('map')): Promise<ObjectHandle> {
    return this.#createData('ConfigMap', name, data);
  }

  /** The ProviderConfigUsages of its Workspaces. */
  async usages(): Promise<UsageObject[]> {
    const path = collectionPath(this.scope.apiVersion, 'ProviderConfigUsage', this.#scopeNamespace);
    const usages = await this.#cluster.api.list<UsageObject>(path);
    return usages.filter(({ resourceRef }) => this.workspaces.some(({ name }) => name === resourceRef.name));
  }

  /** How a Workspace names an object in the tenant's namespace, as in `writeConnectionSecretToRef`. */
  ref({ name }: Named): Fields {
    return this.scope.namespaced ? { name } : { name, namespace: this.namespace };
  }

  /** A Workspace's `secretKeyRef` or `configMapKeyRef`. */
  keyRef(object: Named, key: string): Fields {
    return { ...this.ref(object), key };
  }

  /** A Workspace's `providerConfigRef`. */
  configRef({ name, kind = 'ProviderConfig' }: Named & { kind?: string }): Fields {
    return this.scope.namespaced ? { kind, name } : { name };
  }

  /** An entry of a config's `credentials`. */
  credential(filename: string, { name }: Named, key: string): Fields {
    return { filename, source: 'Secret', secretRef: { namespace: this.namespace, name, key } };
  }

  /** The part of `spec` that leaves the resources alone on deletion. */
  get orphanSpec(): Fields {
    return this.scope.namespaced
      ? { managementPolicies: ['Observe', 'Create', 'Update', 'LateInitialize'] }
      : { deletionPolicy: 'Orphan' };
  }

  /** HCL for a config's `configuration`, which keeps state in the tenant's namespace as the provider's identity. */
  kubernetesBackend(secretSuffix = 'state'): string {
    return `terraform {
  backend "kubernetes" {
    secret_suffix = "${secretSuffix}"
    namespace     = "${this.namespace}"
    config_path   = ${JSON.stringify(this.#cluster.providerKubeconfig)}
  }
}
`;
  }

  /** The `kubernetes` backend's Secrets, named `tfstate-<tofu workspace>-<suffix>`. */
  stateSecrets(): Promise<SecretObject[]> {
    return this.#cluster.api.list(`${collectionPath('v1', 'Secret', this.namespace)}?labelSelector=tfstate%3Dtrue`);
  }

  get #scopeNamespace(): string | undefined {
    return this.scope.namespaced ? this.namespace : undefined;
  }

  #sharedConfig(): Promise<ObjectHandle> {
    this.#emptyConfig ??= this.config();
    return this.#emptyConfig;
  }

  async #createData<T extends KubeObject>(kind: string, name: string, data: Fields): Promise<ObjectHandle<T>> {
    const metadata = { name, namespace: this.namespace };
    return new ObjectHandle(this.#cluster, await this.#cluster.api.create({ apiVersion: 'v1', kind, metadata, data }));
  }
}
