import type { Credential } from '../../api/config-schema.ts';
import type { KeyRef } from '../../api/environment.ts';
import { familyOf } from '../../api/kinds.ts';
import { locate, type Workspace } from '../../api/model.ts';
import { type Json, leavesOf } from '../../common/json.ts';
import type { Redactor } from '../../common/masking/redactor.ts';
import type { KubeClient } from '../../kube/client.ts';
import { keyOf, type ObjectName } from '../../kube/objects.ts';
import { CONFIG_MAPS, type ConfigMap, type Resource, SECRETS, type Secret } from '../../kube/resources.ts';
import type { Session } from '../../runner/protocol/runner.ts';
import type { Output } from '../../runner/protocol/state.ts';
import { readOutputs } from '../../state/outputs.ts';
import type { Store } from '../../state/store.ts';
import { isForeign, isSharedWith, whyUnavailable } from '../model/predicates.ts';

/** Config specs and base64 values, by kind, name and key. This is a stored format. */
export type InputSnapshot = Record<string, unknown>;

/** Where inputs are read from. */
export interface InputSources {
  client: KubeClient;
  store: Store;
  session: Pick<Session, 'readCredential'>;
}

class Missing extends Error {}

type Referrer = { metadata: ObjectName };

/** Reads what a Workspace refers to. Each object is read once a reconcile, so its keys belong to one version of it. */
export class References {
  readonly #client: KubeClient;
  readonly #store: Store;
  readonly #session: InputSources['session'];
  readonly #redactor: Redactor;
  readonly #objects = new Map<string, unknown>();
  readonly #used: InputSnapshot = {};
  readonly #recall: () => Promise<InputSnapshot>;

  /** `recall` gives what stands in for an object or key that is gone. */
  constructor(
    { client, store, session }: InputSources,
    redactor: Redactor,
    recall: () => Promise<InputSnapshot> = async () => ({}),
  ) {
    this.#recall = recall;
    this.#store = store;
    this.#session = session;
    this.#client = client;
    this.#redactor = redactor;
  }

  /** All that has been read from the API server. */
  get used(): InputSnapshot {
    return this.#used;
  }

  async secretKey(from: Referrer, reference: KeyRef): Promise<Buffer> {
    const name = locate(from, reference);
    const holder = `Secret ${keyOf(name)}`;
    const value = await this.#remembered(`${holder} ${reference.key}`, async () =>
      lookUp((await this.#object<Secret>(SECRETS, name)).data ?? {}, reference.key, holder),
    );
    return this.#secret(Buffer.from(value, 'base64'));
  }

  async configMapKey(from: Referrer, reference: KeyRef): Promise<Buffer> {
    const name = locate(from, reference);
    const holder = `ConfigMap ${keyOf(name)}`;
    const value = await this.#remembered(`${holder} ${reference.key}`, async () =>
      lookUp(await this.#configMapData(name), reference.key, holder),
    );
    return Buffer.from(value, 'base64');
  }

  /** Unlike a module's files, variables that were there at the last apply are needed to destroy. */
  async configMapVariables(from: Referrer, reference: ObjectName): Promise<Map<string, Buffer>> {
    const name = locate(from, reference);
    const data = await this.#rememberedKeys(`ConfigMap ${keyOf(name)}`, () => this.#configMapData(name));
    return new Map(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64')]));
  }

  async configMap(from: Referrer, reference: ObjectName): Promise<Map<string, Buffer>> {
    const name = locate(from, reference);
    const data = await this.#remembered(`ConfigMap ${keyOf(name)}`, () => this.#configMapData(name));
    return new Map(Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64')]));
  }

  async secret(from: Referrer, reference: ObjectName): Promise<Map<string, Buffer>> {
    const name = locate(from, reference);
    const data = await this.#rememberedKeys(
      `Secret ${keyOf(name)}`,
      async () => (await this.#object<Secret>(SECRETS, name)).data ?? {},
    );
    return new Map(Object.entries(data).map(([key, value]) => [key, this.#secret(Buffer.from(value ?? '', 'base64'))]));
  }

  async outputs({ metadata: consumer }: Referrer, name: ObjectName): Promise<Map<string, Json>> {
    const identity = `Workspace ${keyOf(name)}`;
    const outputs = await this.#rememberedKeys(identity, async () => {
      const owner = await this.#find<Workspace>(familyOf(name).workspace, name);
      if (!owner || !isSharedWith(consumer, owner)) throw new Missing(`${identity} ${whyUnavailable(consumer, name)}`);
      const { shown, hidden } = await readOutputs(await this.#store.load(name), owner.status?.atProvider?.outputs);
      const marked = (values: object, sensitive: boolean) =>
        Object.entries(values).map(([key, value]): [string, Omit<Output, 'type'>] => [key, { value, sensitive }]);
      return Object.fromEntries([...marked(shown, false), ...marked(isForeign(consumer, name) ? {} : hidden, true)]);
    });
    maskOutputs(this.#redactor, outputs);
    return new Map(Object.entries(outputs).map(([key, { value }]) => [key, value]));
  }

  async credential(config: Referrer, { source, secretRef, env, fs }: Credential): Promise<Buffer> {
    switch (source) {
      case 'None':
        return Buffer.alloc(0);
      case 'Secret':
        return this.secretKey(config, required(secretRef, source, 'secretRef'));
      case 'Environment':
        return this.#secret(await this.#session.readCredential({ variable: required(env, source, 'env').name }));
      case 'Filesystem':
        return this.#secret(await this.#session.readCredential({ file: required(fs, source, 'fs').path }));
    }
  }

  #rememberedKeys<T>(identity: string, read: () => Promise<Record<string, T>>): Promise<Record<string, T>> {
    return this.#remembered(identity, async () => ({
      ...((await this.#recall())[identity] as Record<string, T> | undefined),
      ...(await read()),
    }));
  }

  async #remembered<T>(identity: string, read: () => Promise<T>): Promise<T> {
    const value = await read().catch(async (error: unknown) => {
      const recalled = error instanceof Missing ? (await this.#recall())[identity] : undefined;
      if (recalled === undefined) throw error;
      return recalled as T;
    });
    this.#used[identity] = value;
    return value;
  }

  /** Values in base64. */
  async #configMapData(name: ObjectName): Promise<Record<string, string>> {
    const { data = {}, binaryData } = await this.#object<ConfigMap>(CONFIG_MAPS, name);
    const encoded = Object.entries(data).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
    return { ...binaryData, ...Object.fromEntries(encoded) };
  }

  #secret(value: Buffer): Buffer {
    this.#redactor.addContent(value);
    return value;
  }

  async #object<T>(resource: Resource, name: ObjectName): Promise<T> {
    const object = await this.#find<T>(resource, name);
    if (!object) throw new Missing(`${resource.kind} ${keyOf(name)} not found`);
    return object;
  }

  async #find<T>(resource: Resource, name: ObjectName): Promise<T | undefined> {
    const identity = `${resource.kind} ${keyOf(name)}`;
    const object = this.#objects.get(identity) ?? (await this.#client.get<T>(resource, name));
    this.#objects.set(identity, object);
    return object as T | undefined;
  }
}

/** Adds the secrets among inputs that were read earlier. */
export function maskSnapshot(redactor: Redactor, snapshot: InputSnapshot): void {
  for (const [identity, value] of Object.entries(snapshot)) {
    if (identity.startsWith('Workspace ')) maskOutputs(redactor, value as Record<string, Omit<Output, 'type'>>);
    if (identity.startsWith('Secret '))
      for (const encoded of leavesOf(value as Json)) redactor.addContent(Buffer.from(encoded, 'base64'));
  }
}

function maskOutputs(redactor: Redactor, outputs: Record<string, Omit<Output, 'type'>>): void {
  for (const { value, sensitive } of Object.values(outputs))
    if (sensitive) for (const leaf of leavesOf(value)) redactor.addContent(leaf);
}

export function required<T>(selector: T | undefined, source: string, field: string): T {
  if (!selector) throw new Error(`source is ${source}, but ${field} is not set`);
  return selector;
}

function lookUp(values: Record<string, string>, key: string, holder: string): string {
  if (!Object.hasOwn(values, key)) throw new Missing(`${holder} has no key "${key}"`);
  return values[key] ?? '';
}
