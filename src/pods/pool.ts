import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import type { RunnerSpec } from '../api/runner-schema.ts';
import { hasCode, messageOf } from '../common/errors.ts';
import { every } from '../common/timers.ts';
import type { KubeClient } from '../kube/client.ts';
import { keyOf } from '../kube/objects.ts';
import { PODS } from '../kube/resources.ts';
import type { PodReference } from '../runner/protocol/pod.ts';
import type { DirectoryName, Session } from '../runner/protocol/runner.ts';
import type { Urgency } from '../scheduler/priority-queue.ts';
import { previewLimit } from '../scheduler/queue.ts';
import { backoffMs } from '../scheduler/timing.ts';
import { limitFor, MAX_TENANT_PODS } from './placement.ts';
import { PodRegistry, type PodSighting } from './registry.ts';
import { type PodState, RunnerPod } from './runner-pod.ts';
import { Team, type Unavailable } from './team.ts';
import { type PodOptions, type TeamName, templateFor } from './template.ts';
import type { Pod } from './view.ts';

const TICK_MS = 1000;
/** A wait for the limit on all Pods is usually over as soon as an idle one has made way. */
const LIMIT_PATIENCE_MS = 10_000;
/** Longer than the longest backoff. */
const REMINDERS_KEPT_MS = 120_000;
/** The watch shows a new Pod long before this. */
const CREATION_MS = 10_000;
/** In one round of garbage collection, for one Pod. */
const MAX_REMOVALS = 200;

export interface PoolOptions extends PodOptions {
  client: KubeClient;
  log: Logger;
  /** `required`: every Workspace runs in a Pod. */
  isolation: 'optional' | 'required';
  maxRunners: number;
  defaultImage: () => Promise<string>;
  stop: AbortSignal;
}

export interface PoolListeners {
  /** A Workspace that waits has a place now, or something new to report. */
  onTurn(key: string): void;
  /** A Pod has an execution or a state of that Workspace that nobody attends to. */
  onUnattended(key: string): void;
}

export interface PodRequest {
  directory: DirectoryName;
  config: TeamName['config'];
  isPreview: boolean;
  runner: RunnerSpec;
  urgency: Urgency;
  /** The name of the Pod that it last ran in. */
  preferred: string | undefined;
}

/** The provider is not set up to start a Pod. */
export class NoRunner extends Error {}

/** Starts runner Pods as Workspaces need them, and gives those their turns. A wait here holds no reconcile. */
export class RunnerPods {
  readonly #options: PoolOptions;
  readonly #podOptions: PodOptions;
  readonly #registry: PodRegistry;
  /** Only those for which a Workspace waits. */
  readonly #teams = new Map<string, Team>();
  /** By name, the Pods that were asked for and that the watch has yet to show. */
  readonly #coming = new LRUCache<string, Team>({ ttl: CREATION_MS, ttlAutopurge: true });
  /** A directory that stays unattended is reported again after a backoff. */
  readonly #reminders = new LRUCache<string, { count: number; nextAt: number }>({
    ttl: REMINDERS_KEPT_MS,
    ttlAutopurge: true,
  });
  #listeners: PoolListeners | undefined;

  constructor(options: PoolOptions) {
    const { namespace, group, workRoot, settings, client, log, stop } = options;
    this.#options = options;
    this.#podOptions = { namespace, group, workRoot, settings };
    const surroundings = {
      client,
      log,
      stop,
      claimTtlMs: settings.claimTtlMs,
      onChange: () => this.#balance(),
      isAwaited: (team: string) => this.#teams.has(team),
    };
    this.#registry = new PodRegistry(this.#podOptions, surroundings, ({ title, view }) =>
      this.#teams.get(view.team)?.noteFailure(`${title} cannot start: ${view.failure}`),
    );
  }

  get waiting(): number {
    return [...this.#teams.values()].reduce((sum, { waiting }) => sum + waiting, 0);
  }

  count(state: PodState): number {
    return this.#registry.pods.filter((pod) => pod.state === state).length;
  }

  async run(listeners: PoolListeners): Promise<void> {
    const { namespace, stop } = this.#options;
    this.#listeners = listeners;
    if (namespace) await Promise.all([this.#registry.watch(), every(TICK_MS, stop, async () => this.#balance())]);
  }

  /** How the Pods for a config look. Undefined if its Workspaces run in the controller. */
  runnerFor({ runner }: { runner?: RunnerSpec | undefined }): RunnerSpec | undefined {
    return runner ?? (this.#options.isolation === 'required' ? {} : undefined);
  }

  /**
   * Undefined if another session has the directory. If the team's Pods have no place, the Workspace keeps its turn until
   * `withdraw`, and the listeners hear when to ask again.
   */
  async open({
    directory,
    config,
    isPreview,
    runner,
    ...request
  }: PodRequest): Promise<Session | Unavailable | undefined> {
    if (!this.#options.namespace)
      throw new NoRunner('its config has spec.runner, but the provider has no --runner-namespace');
    const image = runner.image || (await this.#defaultImage());
    const [key, name] = [keyOf(directory.owner), { namespace: directory.owner.namespace, config, isPreview }];
    const template = templateFor(name, runner, image, this.#podOptions);
    const team = this.#teams.get(template.team) ?? new Team(name, template);
    for (const other of this.#teams.values()) if (other !== team) other.withdraw(key);
    this.#teams.set(template.team, team);
    team.ask(key, template, request);
    this.#balance(key);
    const answer = team.answer(key);
    return answer instanceof RunnerPod ? answer.open(directory) : answer;
  }

  withdraw(key: string): void {
    if ([...this.#teams.values()].some((team) => team.withdraw(key))) this.#balance();
  }

  /** Undefined if that Pod is gone, or another session has the directory. */
  async openIn(pod: PodReference, directory: DirectoryName): Promise<Session | undefined> {
    return (await this.#registry.find(pod))?.open(directory);
  }

  sight(pod: PodReference): Promise<PodSighting> {
    return this.#registry.sight(pod);
  }

  /** The directories of that name in which a Pod has an execution or a state that nobody attends to. */
  unattended(key: string): { pod: PodReference; directory: DirectoryName }[] {
    return this.#registry.pods.flatMap(({ view, unattended }) =>
      unattended.filter(({ owner }) => keyOf(owner) === key).map((directory) => ({ pod: view, directory })),
    );
  }

  /** For a Workspace that is gone. No runner is waited for, and garbage collection makes up for any that fails. */
  removeDirectory({ uid, owner }: DirectoryName): void {
    for (const pod of this.#registry.pods.filter(({ view }) => view.teamNamespace === (owner.namespace ?? '')))
      pod.runner?.removeDirectory(uid).catch(() => {});
  }

  /** `liveUids` is called after the directories are listed, so a Workspace that is made meanwhile is among them. */
  async collectGarbage(liveUids: () => Promise<ReadonlySet<string>>): Promise<void> {
    const runners = this.#registry.pods.flatMap(({ runner }) => runner ?? []);
    if (runners.length === 0) return;
    const lists = await Promise.all(runners.map((runner) => runner.listDirectories().catch(() => [])));
    const live = await liveUids();
    // One runner that is slow must not keep the others from their next round.
    for (const [index, runner] of runners.entries()) {
      const removals = (lists[index] ?? []).filter((uid) => !live.has(uid)).slice(0, MAX_REMOVALS);
      void Promise.all(removals.map((uid) => runner.removeDirectory(uid)))
        .then(() => runner.pruneCaches())
        .catch((error: unknown) =>
          this.#options.log.warn({ problem: messageOf(error) }, 'cannot clean up in a runner'),
        );
    }
  }

  #defaultImage(): Promise<string> {
    return this.#options.defaultImage().catch((error: unknown) => {
      throw new NoRunner(this.#registry.problem ?? messageOf(error));
    });
  }

  /** `asking` is the Workspace whose reconcile is about to get its answer. */
  #balance(asking?: string): void {
    if (this.#options.stop.aborted) return;
    const { pods, isListed, problem } = this.#registry;
    for (const { view } of pods) this.#coming.delete(view.name);
    for (const [id, team] of this.#teams) if (team.waiting === 0) this.#teams.delete(id);
    for (const [id, team] of [...this.#teams].sort(([, a], [, b]) => a.waitingSince - b.waitingSince)) {
      team.pods = pods.filter(({ view }) => view.team === id);
      const name = team.assign((key) => key !== asking && this.#listeners?.onTurn(key));
      team.limit = problem ? { message: problem, isProblem: true } : undefined;
      if (name && isListed && !problem && ![...this.#coming.values()].includes(team)) this.#grow(team, name);
    }
    this.#remind(pods);
  }

  #grow(team: Team, name: string): void {
    const { maxRunners, client, log } = this.#options;
    const factsOf = ({ name: { namespace = '', config, isPreview }, template }: Team) => ({
      isPreview,
      team: template.team,
      teamNamespace: namespace,
      isTenantConfig: namespace !== '' && config.kind === 'ProviderConfig',
    });
    const existing = this.#registry.pods.map((pod) => {
      const { view, state, lastUsedAt, isMakingWay } = pod;
      return { ...view, state, lastUsedAt, isMakingWay, isAwaited: this.#teams.has(view.team), pod };
    });
    const coming = [...this.#coming.values()].map((each) => {
      return {
        ...factsOf(each),
        state: 'starting' as const,
        lastUsedAt: 0,
        isMakingWay: false,
        isAwaited: true,
        pod: undefined,
      };
    });
    const full = limitFor(factsOf(team), [...existing, ...coming], maxRunners);
    if (full) {
      full.yielding?.pod?.makeWay();
      const allowed = team.name.isPreview
        ? `${previewLimit(maxRunners)} Pods for previews`
        : `${maxRunners} runner Pods`;
      const message =
        full.limit === 'all'
          ? `all ${allowed} that --max-runners allows are in use`
          : `all ${MAX_TENANT_PODS} runner Pods that the ProviderConfigs of one namespace may have are in use`;
      team.limit = { message, isProblem: performance.now() - team.waitingSince > LIMIT_PATIENCE_MS };
      return;
    }
    this.#coming.set(name, team);
    // A Secret of its own, so that a Pod never gets the key of an earlier one of its name.
    const pod = team.template.podFor(name, `${name}-${randomBytes(4).toString('hex')}`);
    client.create<Pod>(PODS, pod, { strict: true }).then(
      () => log.info({ pod: name, ...team.name }, 'started a runner Pod'),
      (error: unknown) => {
        // Another replica was quicker.
        if (hasCode(error, 409)) return;
        this.#coming.delete(name);
        team.noteFailure(`cannot start a runner Pod: ${this.#registry.explain(error)}`);
        this.#balance();
      },
    );
  }

  #remind(pods: RunnerPod[]): void {
    for (const { view, unattended } of pods)
      for (const { uid, owner } of unattended) {
        const { count = 0, nextAt = 0 } = this.#reminders.get(`${view.uid} ${uid}`) ?? {};
        if (performance.now() < nextAt) continue;
        this.#reminders.set(`${view.uid} ${uid}`, {
          count: count + 1,
          nextAt: performance.now() + backoffMs(count + 1),
        });
        this.#listeners?.onUnattended(keyOf(owner));
      }
  }
}
