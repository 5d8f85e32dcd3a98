import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { familyOf, WORKSPACE_KINDS } from '../api/kinds.ts';
import type { Workspace } from '../api/model.ts';
import { managedControllerName } from '../crossplane/metrics.ts';
import { messageOf } from '../errors.ts';
import { nameOf, type ObjectName } from '../objects.ts';
import type { Urgency } from '../scheduler/lanes.ts';
import type { QueueMetrics } from '../scheduler/metrics.ts';
import { type Rerun, WorkQueue } from '../scheduler/queue.ts';
import type { Share } from '../scheduler/replicas.ts';
import { backoffMs, firstCheckDelayMs } from '../scheduler/timing.ts';
import { Departures } from './departures.ts';
import type { Memory, Services } from './pass.ts';
import { runPass, type StopSignals } from './run-pass.ts';
import { Fleet } from './watch/fleet.ts';
import type { Summary } from './watch/summary.ts';

export interface ControllerOptions {
  services: Services;
  queueMetrics: QueueMetrics;
  share: Share;
  stop: StopSignals;
  onGone: (name: ObjectName, uid: string) => void;
}

/** Longer than it takes to notice that a replica is lost, and so to tell what it may have missed. */
const MISSED_WAKE_MS = 120_000;
const DEPARTURE_RETRY_MS = 4000;

/** Decides when each Workspace of this process's share gets a pass. */
export class WorkspaceController {
  readonly #options: ControllerOptions;
  readonly #fleet: Fleet;
  readonly #queue: WorkQueue;
  readonly #departures: Departures;
  /** Has an entry for each Workspace that we serve, and for no other. */
  readonly #served = new Map<string, Memory>();
  /** When each Workspace of another replica last called for a pass. */
  readonly #foreignWakes = new Map<string, number>();
  readonly #runningUids = new Set<string>();

  constructor(options: ControllerOptions) {
    const { services, queueMetrics, stop } = options;
    const { client, log, settings } = services;
    this.#options = options;
    const kindIndex = (key: string): number => WORKSPACE_KINDS.indexOf(familyOf(nameOf(key)).workspace);
    const observer = queueMetrics.observer(WORKSPACE_KINDS.map(managedControllerName), settings.concurrency, kindIndex);
    this.#queue = new WorkQueue({ concurrency: settings.concurrency, observer, run: (key) => this.#run(key) });
    const handlers = { onChange: this.#onChange.bind(this), wake: this.#wake.bind(this) };
    this.#fleet = new Fleet({ client, log, labelSelector: settings.labelSelector, signal: stop.plans, ...handlers });
    this.#departures = new Departures(services);
  }

  get isServing(): boolean {
    return this.#fleet.isWatching && this.#options.share.hasJoined;
  }

  /** Resolves once told to stop and all passes have ended. */
  async run(): Promise<void> {
    const { share, stop } = this.#options;
    if (stop.plans.aborted) return;
    const reassignAll = (): void => {
      for (const [key, summary] of this.#fleet.entries()) this.#reassign(key, summary);
    };
    await Promise.all([
      once(stop.plans, 'abort').then(() => this.#queue.stop()),
      this.#fleet.watch(),
      // A replica that cannot see the Workspaces yet must not take any from those that can.
      this.#fleet.listed().then(() => share.hold(stop.plans, reassignAll)),
      this.#queueInherited(),
    ]);
  }

  servedSummaries(): [string, Summary][] {
    return this.#fleet.entries().filter(([key]) => this.#served.has(key));
  }

  async liveUids(): Promise<Set<string>> {
    return new Set([...(await this.#fleet.liveUids()), ...this.#runningUids]);
  }

  async #queueInherited(): Promise<void> {
    for await (const key of this.#departures.inherit()) this.#queue.add(key, 'retry');
  }

  #onChange(key: string, now: Summary | undefined, before: Summary | undefined): void {
    if (now && now.uid === before?.uid) {
      if (now.cancel && now.cancel !== before.cancel) this.#served.get(key)?.running?.cancel(now.cancel);
      // A pod that was frozen can write a status that is older than the one it replaces.
      if (now.trigger !== before.trigger || now.observedGeneration < before.observedGeneration) this.#wake(key);
      return;
    }
    if (before) this.#forget(key, before.uid);
    if (now) this.#reassign(key, now);
  }

  #forget(key: string, uid: string): void {
    const { services, onGone } = this.#options;
    if (this.#served.has(key) || existsSync(services.layout.moduleDirectory(uid))) this.#dismiss(key, uid);
    this.#foreignWakes.delete(key);
    // With a selector, it may only have gone to another deployment.
    if (!services.settings.labelSelector) onGone(nameOf(key), uid);
  }

  #reassign(key: string, summary: Summary): void {
    const isOurs = this.#options.share.owns(key);
    if (isOurs === this.#served.has(key)) return;
    if (isOurs) this.#adopt(key, summary);
    else this.#dismiss(key, summary.uid);
  }

  #adopt(key: string, { settled, isNews, pollMs = this.#options.services.settings.pollMs }: Summary): void {
    this.#served.set(key, { failures: 0 });
    const mayHaveBeenMissed =
      performance.now() - (this.#foreignWakes.get(key) ?? Number.NEGATIVE_INFINITY) < MISSED_WAKE_MS;
    // One that was already waiting or failing must not get ahead of new work.
    if (!settled || mayHaveBeenMissed) this.#queue.add(key, isNews || mayHaveBeenMissed ? 'change' : 'retry');
    else
      this.#queue.schedule(key, {
        urgency: 'check',
        afterMs: firstCheckDelayMs(pollMs, this.#fleet.size, Math.random()),
      });
  }

  #dismiss(key: string, uid: string): void {
    const running = this.#served.get(key)?.running;
    // The pass that we drop is still due if the Workspace comes back.
    if (running) this.#foreignWakes.set(key, performance.now());
    running?.handOver();
    this.#served.delete(key);
    this.#departures.add(key, uid);
    this.#queue.add(key, 'retry');
  }

  #wake(key: string, urgency: Urgency = 'change'): void {
    const memory = this.#served.get(key);
    if (memory) {
      memory.failures = 0;
      this.#queue.add(key, urgency);
    } else if (urgency === 'change' && this.#fleet.get(key)) {
      this.#foreignWakes.set(key, performance.now());
    }
  }

  async #run(key: string): Promise<Rerun | undefined> {
    try {
      const hasLeft = await this.#departures.settle(key, this.#served.has(key) ? this.#fleet.get(key)?.uid : undefined);
      // Only now, since it may have come back meanwhile.
      const memory = this.#served.get(key);
      if (memory) return await this.#pass(key, memory);
      return hasLeft ? undefined : { urgency: 'check', afterMs: DEPARTURE_RETRY_MS };
    } catch (error) {
      this.#options.services.log.warn({ workspace: key, problem: messageOf(error) }, 'cannot reconcile');
      const memory = this.#served.get(key);
      return { urgency: 'retry', afterMs: memory ? backoffMs(++memory.failures) : DEPARTURE_RETRY_MS };
    }
  }

  async #pass(key: string, memory: Memory): Promise<Rerun | undefined> {
    const { services, stop } = this.#options;
    const name = nameOf(key);
    const workspace = await services.client.get<Workspace>(familyOf(name).workspace, name);
    // Most likely the watch is about to say why. If not, the kind was only missing for a moment.
    if (!workspace || workspace.metadata.uid !== this.#fleet.get(key)?.uid || this.#served.get(key) !== memory) {
      return { urgency: 'check', afterMs: backoffMs(++memory.failures) };
    }
    const { uid } = workspace.metadata;
    this.#runningUids.add(uid);
    try {
      return await runPass(
        { services, workspace, memory, fleet: this.#fleet, wake: (other) => this.#wake(other) },
        stop,
      );
    } finally {
      this.#runningUids.delete(uid);
    }
  }
}
