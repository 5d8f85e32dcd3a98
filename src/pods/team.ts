import type { Urgency } from '../scheduler/priority-queue.ts';
import { backoffMs } from '../scheduler/timing.ts';
import { place } from './placement.ts';
import type { RunnerPod } from './runner-pod.ts';
import type { TeamName, Template } from './template.ts';

/** Why a Workspace cannot run yet. */
export interface Unavailable {
  message: string;
  /** Whether a person may have to act. Otherwise its turn will come. */
  isProblem: boolean;
}

interface Request {
  since: number;
  urgency: Urgency;
  preferred: string | undefined;
  /** Keeps a place for it until its next reconcile. */
  pod?: RunnerPod | undefined;
  /** The problem that it was last told of. */
  told?: string | undefined;
}

const IN_TURN: Unavailable = { message: 'waiting for its turn in a runner Pod', isProblem: false };
const STARTING: Unavailable = { message: 'waiting for a runner Pod to start', isProblem: false };

/** The Workspaces of one team that wait for a Pod. */
export class Team {
  readonly name: TeamName;
  /** As its config was last read. */
  template: Template;
  /** The Pods that exist of it. */
  pods: RunnerPod[] = [];
  /** What keeps it from getting another. */
  limit: Unavailable | undefined;
  readonly #requests = new Map<string, Request>();
  #failure: { message: string; count: number; retryAt: number } | undefined;

  constructor(name: TeamName, template: Template) {
    this.name = name;
    this.template = template;
  }

  get waiting(): number {
    return this.#requests.size;
  }

  get waitingSince(): number {
    const [first] = this.#requests.values();
    return first?.since ?? performance.now();
  }

  ask(key: string, template: Template, request: Pick<Request, 'urgency' | 'preferred'>): void {
    if (template.hash !== this.template.hash) this.#failure = undefined;
    this.template = template;
    this.#requests.set(key, { since: performance.now(), ...this.#requests.get(key), ...request });
  }

  /** Gives the Pod that has a place for it, which ends its request, or why there is none. */
  answer(key: string): RunnerPod | Unavailable {
    const request = this.#requests.get(key);
    if (request?.pod) this.#requests.delete(key);
    else if (request) request.told = this.#problem;
    return request?.pod ?? this.#why;
  }

  withdraw(key: string): boolean {
    return this.#requests.delete(key);
  }

  /** A Pod was refused, or ended before it had served. */
  noteFailure(message: string): void {
    const count = (this.#failure?.count ?? 0) + 1;
    this.#failure = { message, count, retryAt: performance.now() + backoffMs(count) };
  }

  /** Hands out the free places. Gives the name for a new Pod, if one is wanted and the team may have it. */
  assign(wake: (key: string) => void): string | undefined {
    for (const pod of this.pods) if (this.#isOutdated(pod)) pod.dismiss();
    const serving = this.#serving;
    const room = new Map(serving.map(({ view, room }) => [view.name, room]));
    for (const request of this.#requests.values()) {
      const left = request.pod && serving.includes(request.pod) ? (room.get(request.pod.view.name) ?? 0) : 0;
      if (request.pod && left > 0) room.set(request.pod.view.name, left - 1);
      else request.pod = undefined;
    }
    const unplaced = [...this.#requests].filter(([, { pod }]) => !pod);
    const waiters = unplaced.map(([key, each]) => ({ ...each, key, waitedMs: performance.now() - each.since }));
    const { assigned, needsPod } = place(waiters, room);
    const problem = this.#problem;
    for (const [key, request] of unplaced) {
      request.pod = serving.find(({ view }) => view.name === assigned.get(key));
      if (request.pod || (problem && problem !== request.told)) wake(key);
      request.told = problem ?? request.told;
    }
    return needsPod ? this.#nameForNewPod() : undefined;
  }

  get #serving(): RunnerPod[] {
    return this.pods.filter(({ state }) => state === 'idle' || state === 'busy');
  }

  get #why(): Unavailable {
    if (this.#serving.length > 0) return IN_TURN;
    const stuck = this.pods.find((pod) => pod.problem && !pod.isLeaving)?.problem ?? this.#failure?.message;
    if (stuck) return { message: stuck, isProblem: true };
    if (this.pods.some(({ state }) => state === 'starting')) return STARTING;
    const inTheWay = this.pods.length >= this.template.maxPods && this.pods.find((pod) => pod.problem)?.problem;
    return inTheWay ? { message: inTheWay, isProblem: true } : (this.limit ?? STARTING);
  }

  get #problem(): string | undefined {
    const { message, isProblem } = this.#why;
    return isProblem ? message : undefined;
  }

  #isOutdated({ view, isNew }: RunnerPod): boolean {
    const { hash, providerHash, maxPods } = this.template;
    if (view.template !== hash || Number(view.name.split('-').at(-1)) >= maxPods) return true;
    // A new one comes from a replica with other settings. If each replaced the other's at once, neither would ever run.
    return view.providerHash !== providerHash && (!isNew || view.obstacle !== undefined);
  }

  #nameForNewPod(): string | undefined {
    // A second Pod would most likely meet what keeps the first from starting.
    const isOneComing = this.pods.some((pod) => !pod.isLeaving && (pod.state === 'starting' || !pod.view.address));
    if (isOneComing || this.pods.length >= this.template.maxPods) return undefined;
    if (this.#failure && performance.now() < this.#failure.retryAt) return undefined;
    for (let ordinal = 0; ; ordinal++) {
      const name = this.template.nameOf(ordinal);
      if (!this.pods.some(({ view }) => view.name === name)) return name;
    }
  }
}
