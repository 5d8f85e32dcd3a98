import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { type KubeObject, objectPath } from '../../src/dev/cluster/api-client.ts';
import type { TofuCall } from '../../src/dev/provider/tofu-recorder.ts';
import { type Condition, conditionOf, ObjectHandle, type WaitOptions } from './object-handle.ts';

/** Loose on purpose: tests send what users send, valid or not, and the API server checks it. */
export type Fields = Record<string, unknown>;

export interface WorkspaceObject extends KubeObject {
  spec: Fields & { forProvider: Fields; writeConnectionSecretToRef?: { name: string; namespace?: string } };
  status?: {
    observedGeneration?: number;
    conditions?: Condition[];
    atProvider?: Fields & { outputs?: Fields };
  };
}

export interface SecretObject extends KubeObject {
  type: string;
  data?: Record<string, string>;
}

export function decodeSecret({ data = {} }: SecretObject): Record<string, string> {
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]));
}

/** Ready, Synced and up to date for the current spec. The original provider has no UpToDate. */
export function isReady(workspace: WorkspaceObject): boolean {
  const synced = conditionOf(workspace, 'Synced');
  return (
    synced?.status === 'True' &&
    synced.observedGeneration === workspace.metadata.generation &&
    conditionOf(workspace, 'Ready')?.status === 'True' &&
    (conditionOf(workspace, 'UpToDate')?.status ?? 'True') === 'True'
  );
}

export class WorkspaceHandle extends ObjectHandle<WorkspaceObject> {
  /** Its working directory under the work root of a runner that has one, or else of the newest provider. */
  get directory(): string {
    const provider = this.cluster.providers.at(-1);
    if (!provider) throw new Error('no provider has been started');
    const inPods = this.cluster.kubelet?.running.map(({ workRoot }) => join(workRoot, this.uid));
    return inPods?.findLast((path) => existsSync(path)) ?? join(provider.workRoot, this.uid);
  }

  /** Merges into `spec.forProvider`. */
  update(forProvider: Fields): Promise<WorkspaceObject> {
    return this.patch({ spec: { forProvider } });
  }

  ready(options?: WaitOptions): Promise<WorkspaceObject> {
    return this.untilObject('to be Ready, Synced and up to date', isReady, options);
  }

  /** Waits for Synced=False on the current spec, and returns the message. */
  async failure(options?: WaitOptions): Promise<string> {
    return (await this.untilCondition('Synced', 'False', options)).message ?? '';
  }

  async outputs(): Promise<Fields> {
    return (await this.get()).status?.atProvider?.outputs ?? {};
  }

  async connectionSecretObject(): Promise<SecretObject | undefined> {
    const ref = (await this.get()).spec.writeConnectionSecretToRef;
    if (!ref) return undefined;
    const metadata = { name: ref.name, namespace: ref.namespace ?? this.namespace };
    return this.cluster.api.find(objectPath({ apiVersion: 'v1', kind: 'Secret', metadata }));
  }

  /** The connection Secret's decoded values, if it exists. */
  async connectionSecret(): Promise<Record<string, string> | undefined> {
    const secret = await this.connectionSecretObject();
    return secret && decodeSecret(secret);
  }

  /** The tofu commands started for it so far, or only those of one kind, such as `apply`. */
  calls(command?: string): TofuCall[] {
    const calls = this.cluster.providers.flatMap((provider) => provider.calls(this.uid));
    return calls.filter((call) => command === undefined || call.command === command);
  }

  /** Waits until `count` more plans have started. With a short --poll, this shows that something does not happen. */
  async morePlans(count: number, options?: WaitOptions): Promise<void> {
    const target = this.calls('plan').length + count;
    await this.wait(`to be planned ${count} more times`, async () => this.calls('plan').length >= target, options);
  }
}
