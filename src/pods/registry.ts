import { LRUCache } from 'lru-cache';
import { hasCode, messageOf } from '../common/errors.ts';
import { isOutage } from '../kube/client.ts';
import { Informer } from '../kube/informer.ts';
import { PODS } from '../kube/resources.ts';
import type { PodReference } from '../runner/protocol/pod.ts';
import { type PodSurroundings, RunnerPod } from './runner-pod.ts';
import { GROUP_LABEL, type PodOptions } from './template.ts';
import { type Pod, type PodView, viewOf } from './view.ts';

/** A controller that has just started must have tried for so long before it takes a Pod for lost. */
const MAX_SILENCE_MS = 60_000;
const ENDED_PODS_KEPT = 1000;

/**
 * `ended`: its container has. `missing`: Kubernetes no longer has it. `lost`: it is silent, or knows of no run. In the
 * last two, tofu may still be at work.
 */
export type PodSighting = 'alive' | 'ended' | 'missing' | 'lost';

/** The runner Pods that exist. */
export class PodRegistry {
  readonly #surroundings: PodSurroundings;
  readonly #namespace: string;
  readonly #onFailedStart: (pod: RunnerPod) => void;
  readonly #informer: Informer<Pod, PodView>;
  /** By UID. Those that another deployment has started are here only because a record names them. */
  readonly #known = new Map<string, RunnerPod>();
  readonly #ours = new Set<RunnerPod>();
  /** The proof outlasts the Pod, which is deleted at once. */
  readonly #ended = new LRUCache<string, true>({ max: ENDED_PODS_KEPT });

  constructor(
    { namespace, group }: PodOptions,
    surroundings: PodSurroundings,
    onFailedStart: (pod: RunnerPod) => void,
  ) {
    this.#surroundings = surroundings;
    this.#namespace = namespace;
    this.#onFailedStart = onFailedStart;
    this.#informer = new Informer({
      ...surroundings,
      resource: PODS,
      selection: { namespace, labelSelector: `${GROUP_LABEL}=${group}` },
      summarize: viewOf,
      onChange: (_, now, before) => {
        if (before && before.uid !== now?.uid) this.#forget(before.uid);
        if (now) this.#adopt(now);
        surroundings.onChange();
      },
    });
  }

  /** Those of this deployment. */
  get pods(): RunnerPod[] {
    return [...this.#ours];
  }

  get isListed(): boolean {
    return this.#informer.state === 'synced';
  }

  /** Why the Pods cannot be listed. */
  get problem(): string | undefined {
    const { failure } = this.#informer;
    if (hasCode(failure, 403)) return this.explain(failure);
    return failure && !this.isListed ? `cannot list the runner Pods: ${messageOf(failure)}` : undefined;
  }

  explain(error: unknown): string {
    return hasCode(error, 403) && isOutage(error)
      ? `the provider may not manage Pods in the namespace ${this.#namespace}; bind the Role provider-opentofu-runners from examples/runners/rbac.yaml to its service account`
      : messageOf(error);
  }

  watch(): Promise<void> {
    return this.#informer.run(this.#surroundings.stop);
  }

  /** Undefined if it is gone or has ended. */
  async find(reference: PodReference): Promise<RunnerPod | undefined> {
    const { uid } = reference;
    const watched = this.#known.get(uid);
    if (!this.#ended.has(uid) && !(watched && this.#ours.has(watched))) {
      const pod = await this.#surroundings.client.get<Pod>(PODS, reference).catch((error: unknown) => {
        throw new Error(`cannot read runner Pod ${reference.name}: ${this.explain(error)}`, { cause: error });
      });
      if (pod?.metadata.uid === uid) this.#note(viewOf(pod));
      else this.#forget(uid);
    }
    return this.#ended.has(uid) ? undefined : this.#known.get(uid);
  }

  async sight(reference: PodReference): Promise<PodSighting> {
    const pod = await this.find(reference);
    if (!pod) return this.#ended.has(reference.uid) ? 'ended' : 'missing';
    const isSilent = pod.silentMs > Math.min(this.#surroundings.claimTtlMs, MAX_SILENCE_MS);
    return isSilent || pod.hasUnfinishedWork === false ? 'lost' : 'alive';
  }

  #note(view: PodView): RunnerPod {
    const pod = this.#known.get(view.uid) ?? new RunnerPod(view, this.#surroundings, this.isListed);
    const isFailedStart = view.failure && !pod.view.failure && !pod.hasServed && !pod.isLeaving;
    this.#known.set(view.uid, pod);
    pod.update(view);
    if (view.termination) this.#ended.set(view.uid, true);
    if (isFailedStart) this.#onFailedStart(pod);
    return pod;
  }

  #adopt(view: PodView): void {
    const pod = this.#note(view);
    if (this.#ours.has(pod)) return;
    this.#ours.add(pod);
    void pod.attend();
  }

  #forget(uid: string): void {
    const pod = this.#known.get(uid);
    if (!pod) return;
    pod.update(undefined);
    this.#known.delete(uid);
    this.#ours.delete(pod);
  }
}
