import { once } from 'node:events';
import PQueue from 'p-queue';
import { familyOf, WORKSPACE_KINDS } from '../api/kinds.ts';
import type { Workspace } from '../api/model.ts';
import { messageOf } from '../common/errors.ts';
import { managedControllerName } from '../crossplane/metrics.ts';
import { permissionsOf } from '../crossplane/policies.ts';
import { nameOf, type ObjectName } from '../kube/objects.ts';
import type { StopSignals } from '../runner/protocol/client.ts';
import type { QueueMetrics } from '../scheduler/metrics.ts';
import type { Urgency } from '../scheduler/priority-queue.ts';
import { previewLimit, type Rerun, WorkQueue } from '../scheduler/queue.ts';
import type { Shard } from '../scheduler/shard.ts';
import { backoffMs, firstCheckDelayMs } from '../scheduler/timing.ts';
import type { Services } from './context.ts';
import { ReconcileControl } from './control.ts';
import type { WorkspaceCache } from './model/cache.ts';
import type { Peers } from './model/managed.ts';
import { runReconcile } from './run-reconcile.ts';
import type { Summary } from './watch/summary.ts';
import { WorkspaceIndex } from './watch/workspace-index.ts';
import { WorkdirCleanup } from './workdir-cleanup.ts';

interface ControllerOptions {
  services: Services;
  queueMetrics: QueueMetrics;
  shard: Shard;
  stop: StopSignals;
  onGone: (name: ObjectName, uid: string) => void;
}

const CLEANUP_RETRY_MS = 4000;

/** Decides when each Workspace of this process's shard is reconciled. */
export class WorkspaceController {
  readonly #options: ControllerOptions;
  readonly #index: WorkspaceIndex;
  readonly #queue: WorkQueue;
  readonly #previewSlots: PQueue;
  readonly #cleanup: WorkdirCleanup;
  readonly #peers: Peers;
  /** Has an entry for each Workspace that we serve, and for no other. */
  readonly #served = new Map<string, WorkspaceCache>();
  readonly #running = new Map<string, ReconcileControl>();

  constructor(options: ControllerOptions) {
    const { services, queueMetrics, shard, stop } = options;
    const { client, log, settings, store } = services;
    this.#options = options;
    const kindIndex = (key: string): number => WORKSPACE_KINDS.indexOf(familyOf(nameOf(key)).workspace);
    const observer = queueMetrics.observer(WORKSPACE_KINDS.map(managedControllerName), settings.concurrency, kindIndex);
    this.#queue = new WorkQueue({ concurrency: settings.concurrency, observer, run: this.#run.bind(this) });
    this.#previewSlots = new PQueue({ concurrency: previewLimit(settings.concurrency) });
    const handlers = { onChange: this.#onChange.bind(this), wake: this.#wake.bind(this) };
    this.#index = new WorkspaceIndex({
      client,
      log,
      labelSelector: shard.labelSelector,
      signal: stop.plans,
      ...handlers,
    });
    this.#cleanup = new WorkdirCleanup(services);
    this.#peers = {
      get: (name) => client.get<Workspace>(familyOf(name).workspace, name),
      isObserver: (other) => permissionsOf(other, settings.managementPolicies).observeOnly,
      store,
      index: this.#index,
      wake: handlers.wake,
    };
  }

  get isWatching(): boolean {
    return this.#index.isWatching;
  }

  /** Resolves once told to stop and all reconciles have ended. */
  async run(): Promise<void> {
    const { services, shard, stop } = this.#options;
    if (stop.plans.aborted) return;
    const reassignAll = (): void => {
      for (const [key, summary] of this.#index.entries()) this.#reassign(key, summary);
    };
    await Promise.all([
      once(stop.plans, 'abort').then(() => this.#queue.stop()),
      this.#index.watch(),
      services.policies.watch(stop.plans, () => this.#onPolicyChange()),
      // A replica that cannot see the Workspaces yet must not take any from those that can.
      this.#index.listed().then(() => shard.join(reassignAll)),
      this.#queueUnfinished(),
      services.host.pods.run({
        onTurn: (key) => this.#queue.add(key, 'change'),
        // A run that nobody attaches to is interrupted, so this cannot wait for the applies in the controller.
        onUnattended: (key) => void this.#index.listed().then(() => shard.owns(key) && this.#queue.startNow(key)),
      }),
    ]);
  }

  servedSummaries(): [string, Summary][] {
    return this.#index.entries().filter(([key, { isPreview }]) => this.#served.has(key) && !isPreview);
  }

  collectGarbage(): Promise<void> {
    return this.#cleanup.collectGarbage(async () => {
      const listed = await this.#index.liveUids();
      return new Set([...listed, ...[...this.#running.values()].map(({ uid }) => uid)]);
    });
  }

  async #queueUnfinished(): Promise<void> {
    for await (const key of this.#cleanup.addUnfinished()) this.#queue.add(key, 'retry');
  }

  #onChange(key: string, now: Summary | undefined, before: Summary | undefined): void {
    if (now && now.uid === before?.uid) {
      const running = this.#served.has(key) ? this.#running.get(key) : undefined;
      if (now.cancel && now.cancel !== before.cancel && running?.uid === now.uid) running.cancel(now.cancel);
      // A pod that was frozen can write a status that is older than the one it replaces.
      if (now.trigger !== before.trigger || now.observedGeneration < before.observedGeneration) this.#wake(key);
      return;
    }
    if (before) this.#onGone(key, before.uid);
    if (now) this.#reassign(key, now);
  }

  #onPolicyChange(): void {
    // A reconcile that is running may have read the policies already.
    for (const [key, { waitsOnPolicies }] of this.#served)
      if (waitsOnPolicies || this.#running.has(key)) this.#wake(key);
  }

  #onGone(key: string, uid: string): void {
    const { shard, onGone } = this.#options;
    if (this.#served.has(key)) this.#dismiss(key, uid);
    // If this fails, the next garbage collection finds the directory.
    else this.#cleanUpIfOnDisk(key, uid).catch(() => {});
    shard.forget(key);
    // With a selector, it may only have gone to another deployment.
    if (!shard.labelSelector) onGone(nameOf(key), uid);
  }

  async #cleanUpIfOnDisk(key: string, uid: string): Promise<void> {
    if ((await this.#options.services.host.runner.listDirectories()).includes(uid)) this.#cleanUp(key, uid);
  }

  #reassign(key: string, summary: Summary): void {
    const isOurs = this.#options.shard.owns(key);
    if (isOurs === this.#served.has(key)) return;
    if (isOurs) this.#adopt(key, summary);
    else this.#dismiss(key, summary.uid);
  }

  #adopt(key: string, { settled, isNews, pollMs = this.#options.services.settings.pollMs }: Summary): void {
    this.#served.set(key, { failures: 0 });
    const isMissed = this.#options.shard.mayHaveMissed(key);
    // One that was already waiting or failing must not get ahead of new work.
    if (!settled || isMissed) this.#queue.add(key, isNews || isMissed ? 'change' : 'retry');
    else
      this.#queue.schedule(key, {
        urgency: 'check',
        afterMs: firstCheckDelayMs(pollMs, this.#index.size, Math.random()),
      });
  }

  #dismiss(key: string, uid: string): void {
    const running = this.#running.get(key);
    // The reconcile that we drop is still due if the Workspace comes back.
    if (running) this.#options.shard.leaveToOwner(key);
    running?.handOver();
    this.#served.delete(key);
    this.#options.services.host.pods.withdraw(key);
    this.#cleanUp(key, uid);
  }

  #cleanUp(key: string, uid: string): void {
    this.#cleanup.add(key, uid);
    this.#queue.add(key, 'retry');
  }

  #wake(key: string, urgency: Urgency = 'change'): void {
    const cache = this.#served.get(key);
    if (cache) {
      cache.failures = 0;
      this.#queue.add(key, urgency);
    } else if (urgency === 'change' && this.#index.get(key)) {
      this.#options.shard.leaveToOwner(key);
    }
  }

  async #run(key: string, leaveSlot: () => void): Promise<Rerun | undefined> {
    try {
      const servedUid = this.#served.has(key) ? this.#index.get(key)?.uid : undefined;
      if (this.#options.shard.owns(key)) await this.#cleanup.flushPods(key, servedUid, leaveSlot);
      const isClean = await this.#cleanup.cleanUp(key, servedUid);
      // Only now, since it may have come back meanwhile.
      const cache = this.#served.get(key);
      if (cache && this.#index.get(key)?.isPreview) return await this.#reconcilePreview(key, cache, leaveSlot);
      if (cache) return await this.#reconcile(key, cache, leaveSlot);
      return isClean ? undefined : { urgency: 'check', afterMs: CLEANUP_RETRY_MS };
    } catch (error) {
      this.#options.services.log.warn({ workspace: key, problem: messageOf(error) }, 'cannot reconcile');
      const cache = this.#served.get(key);
      return { urgency: 'retry', afterMs: cache ? backoffMs(++cache.failures) : CLEANUP_RETRY_MS };
    } finally {
      // A reconcile that was dismissed while it ran may have asked for a Pod since.
      if (!this.#served.has(key)) this.#options.services.host.pods.withdraw(key);
    }
  }

  /** Changes the slot of a real run for one of those that previews have. */
  async #reconcilePreview(key: string, cache: WorkspaceCache, leaveSlot: () => void): Promise<Rerun | undefined> {
    leaveSlot();
    const leavePreviewSlot = await new Promise<() => void>(
      (enter) => void this.#previewSlots.add(() => new Promise<void>((leave) => enter(leave))),
    );
    try {
      return this.#options.stop.plans.aborted ? undefined : await this.#reconcile(key, cache, leavePreviewSlot);
    } finally {
      leavePreviewSlot();
    }
  }

  async #reconcile(key: string, cache: WorkspaceCache, leaveSlot: () => void): Promise<Rerun | undefined> {
    const { services, stop } = this.#options;
    const workspace = await this.#peers.get(nameOf(key));
    // Most likely the watch is about to say why. If not, the kind was only missing for a moment.
    if (!workspace || workspace.metadata.uid !== this.#index.get(key)?.uid || this.#served.get(key) !== cache)
      return { urgency: 'check', afterMs: backoffMs(++cache.failures) };
    const control = new ReconcileControl(workspace, services, stop);
    this.#running.set(key, control);
    try {
      return await runReconcile(services, workspace, { peers: this.#peers, cache, control, leaveSlot });
    } finally {
      this.#running.delete(key);
      control.end();
    }
  }
}
