import { type ApiClient, type KubeObject, objectPath } from '../../src/dev/cluster/api-client.ts';
import { poll } from '../../src/dev/cluster/poll.ts';
import type { Provider } from '../../src/dev/provider/provider.ts';
import type { Kubelet } from './kubelet.ts';

export interface Condition {
  type: string;
  status: string;
  reason: string;
  message?: string;
  observedGeneration?: number;
  lastTransitionTime: string;
}

export interface ObjectWithStatus extends KubeObject {
  status?: { conditions?: Condition[] };
}

export interface KubeEvent extends KubeObject {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  count?: number;
}

export interface WaitOptions {
  timeoutMs?: number;
}

/** What a handle needs of the cluster. */
export interface Surroundings {
  api: ApiClient;
  providers: readonly Provider[];
  kubelet?: Kubelet | undefined;
}

const explainedLogLines = 40;

export function conditionOf(object: ObjectWithStatus, type: string): Condition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === type);
}

export function describeCondition({ type, status, reason, message }: Condition): string {
  return `${type}=${status} ${reason}${message ? `: ${message}` : ''}`;
}

/** One object on the API server. Every read is fresh, and every wait explains its time-out. */
export class ObjectHandle<T extends ObjectWithStatus = ObjectWithStatus> {
  readonly kind: string;
  readonly name: string;
  readonly namespace: string | undefined;
  readonly uid: string;
  readonly path: string;
  protected readonly cluster: Surroundings;

  constructor(cluster: Surroundings, object: KubeObject) {
    this.cluster = cluster;
    this.kind = object.kind;
    this.name = object.metadata.name;
    this.namespace = object.metadata.namespace;
    this.uid = object.metadata.uid;
    this.path = objectPath(object);
  }

  get(): Promise<T> {
    return this.cluster.api.get(this.path);
  }

  find(): Promise<T | undefined> {
    return this.cluster.api.find(this.path);
  }

  /** The object's JSON as the server sent it, with numbers exact. */
  text(): Promise<string> {
    return this.cluster.api.text('GET', this.path);
  }

  /** A JSON merge patch: `null` removes a field, and a list is replaced whole. */
  patch(patch: object | string): Promise<T> {
    return this.cluster.api.patch(this.path, patch);
  }

  annotate(annotations: Record<string, string | null>): Promise<T> {
    return this.patch({ metadata: { annotations } });
  }

  /** Asks for deletion. `gone()` waits for it. */
  delete(): Promise<void> {
    return this.cluster.api.delete(this.path);
  }

  async conditions(): Promise<Condition[]> {
    return (await this.get()).status?.conditions ?? [];
  }

  async condition(type: string): Promise<Condition | undefined> {
    return conditionOf(await this.get(), type);
  }

  events(): Promise<KubeEvent[]> {
    return this.cluster.api.list(`/api/v1/events?fieldSelector=involvedObject.uid=${this.uid}`);
  }

  /** Waits until `predicate`, which may be async, is truthy, and returns the object that it saw. */
  until(predicate: (object: T) => unknown, options?: WaitOptions): Promise<T> {
    return this.untilObject(`to satisfy ${predicate}`, predicate, options);
  }

  /** Waits for a condition with this status or reason. One that is about an older spec does not count. */
  untilCondition(type: string, statusOrReason: string, options?: WaitOptions): Promise<Condition> {
    const probe = async () => {
      const object = await this.get();
      const condition = conditionOf(object, type);
      if (!condition || ![condition.status, condition.reason].includes(statusOrReason)) return undefined;
      const { generation } = object.metadata;
      return (condition.observedGeneration ?? generation) === generation && condition;
    };
    return this.wait(`to have ${type}=${statusOrReason}`, probe, options);
  }

  untilEvent(reason: string, options?: WaitOptions): Promise<KubeEvent> {
    const probe = async () => (await this.events()).find((event) => event.reason === reason);
    return this.wait(`to have the event ${reason}`, probe, options);
  }

  async gone(options?: WaitOptions): Promise<void> {
    await this.wait('to be gone', async () => (await this.find())?.metadata.uid !== this.uid, options);
  }

  /** The providers' log lines that mention this object. */
  logLines(): string[] {
    return this.cluster.providers.flatMap((provider) => provider.lines(this.uid, `"${this.name}"`, `/${this.name}"`));
  }

  protected untilObject(what: string, predicate: (object: T) => unknown, options?: WaitOptions): Promise<T> {
    const probe = async () => {
      const object = await this.get();
      return (await predicate(object)) ? object : undefined;
    };
    return this.wait(what, probe, options);
  }

  protected wait<R>(what: string, probe: () => Promise<R | undefined | false>, options?: WaitOptions): Promise<R> {
    return poll(`${this.kind} ${this.name} ${what}`, probe, { ...options, explain: () => this.#explain() });
  }

  async #explain(): Promise<string> {
    const object = await this.find();
    const conditions = (object?.status?.conditions ?? []).map(
      (condition) => `  (generation ${condition.observedGeneration}) ${describeCondition(condition)}`,
    );
    const lines = [
      object ? `Conditions at generation ${object.metadata.generation}:` : 'It does not exist.',
      ...conditions,
      'Provider log:',
      ...this.logLines().slice(-explainedLogLines),
    ];
    const { providers } = this.cluster;
    if (!providers.some((provider) => provider.running)) {
      lines.push('No provider is running. Its last output:', ...(providers.at(-1)?.lines().slice(-20) ?? []));
    }
    return lines.join('\n');
  }
}
