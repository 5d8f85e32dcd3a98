import { type Manifest, objectPath } from '../../src/dev/cluster/api-client.ts';
import { ControlPlane } from '../../src/dev/cluster/control-plane.ts';
import { conditionOf } from '../support/object-handle.ts';
import { namespacedScope } from '../support/scopes.ts';
import type { WorkspaceObject } from '../support/workspace-handle.ts';
import { cliConfigFor, kubernetesBackend } from './modules.ts';
import { until } from './wait.ts';

const { apiVersion } = namespacedScope;
const namespace = 'default';

/** `backend` has the `kubernetes` backend, which both providers can use. With `store`, ours keeps the state. */
type ConfigName = 'backend' | 'store';

/** A control plane with the configs that the scenarios' Workspaces use. */
export class Cluster extends ControlPlane {
  readonly cliConfig: string;
  #created = 0;

  constructor(mirrors: string[]) {
    super();
    this.cliConfig = cliConfigFor(mirrors);
  }

  get backend(): string {
    return kubernetesBackend(this.providerKubeconfig);
  }

  override async start(): Promise<void> {
    await super.start();
    const stringData = { config: this.cliConfig };
    await this.api.create({ apiVersion: 'v1', kind: 'Secret', metadata: { namespace, name: 'tofurc' }, stringData });
    const secretRef = { namespace, name: 'tofurc', key: 'config' };
    const credentials = [{ filename: '.tofurc', source: 'Secret', secretRef }];
    const specs = { backend: { credentials, configuration: this.backend }, store: { credentials } };
    for (const [name, spec] of Object.entries(specs))
      await this.api.create({ apiVersion, kind: 'ClusterProviderConfig', metadata: { name }, spec });
  }

  createWorkspace(module: string, config: ConfigName, more = {}): Promise<WorkspaceObject> {
    const manifest: Manifest = {
      apiVersion,
      kind: 'Workspace',
      metadata: { namespace, name: `workspace-${this.#created++}` },
      spec: {
        providerConfigRef: { kind: 'ClusterProviderConfig', name: config },
        forProvider: { source: 'Inline', module, ...more },
      },
    };
    return this.api.create(manifest);
  }

  async annotate(workspace: WorkspaceObject, annotations: Record<string, string>): Promise<void> {
    await this.api.patch(objectPath(workspace), { metadata: { annotations } });
  }

  pause(workspace: WorkspaceObject): Promise<void> {
    return this.annotate(workspace, { 'crossplane.io/paused': 'true' });
  }

  /** Fails as soon as the Workspace does, since a retry would spoil the figure. */
  untilWorkspace(workspace: WorkspaceObject, what: string, test: (now: WorkspaceObject) => unknown): Promise<void> {
    return until(`${workspace.metadata.name} ${what}`, async () => {
      const now = await this.api.get<WorkspaceObject>(objectPath(workspace));
      if (test(now)) return true;
      const synced = conditionOf(now, 'Synced');
      if (synced?.reason === 'ReconcileError') throw new Error(`${now.metadata.name} failed: ${synced.message}`);
      return false;
    });
  }

  untilReady(workspace: WorkspaceObject): Promise<void> {
    return this.untilWorkspace(workspace, 'to be Ready', (now) => conditionOf(now, 'Ready')?.status === 'True');
  }
}
