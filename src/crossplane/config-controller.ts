import type { Logger } from 'pino';
import { FAMILIES, groupOf, type Kind } from '../api/kinds.ts';
import { type Config, locateConfig, type Usage } from '../api/model.ts';
import { messageOf } from '../common/errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { Editor, ObjectGone } from '../kube/editor.ts';
import type { EventRecorder } from '../kube/events.ts';
import { Informer } from '../kube/informer.ts';
import { keyOf, nameOf, type ObjectName } from '../kube/objects.ts';
import type { QueueMetrics } from '../scheduler/metrics.ts';
import { type Rerun, WorkQueue } from '../scheduler/queue.ts';
import { withConditions } from './conditions.ts';
import { controllerOf } from './ownership.ts';
import { isHeldByFinalizer, releaseUsage } from './usage.ts';

const IN_USE_FINALIZER = 'in-use.crossplane.io';
const IN_USE_MESSAGE = 'Blocking deletion while usages still exist';
const RECHECK: Rerun = { urgency: 'retry', afterMs: 2000 };
const AFTER_DESTROY: Rerun = { urgency: 'check', afterMs: 5000 };
/** A burst of new Workspaces leads to one write of the count, not one each. */
const SETTLE_MS = 300;
const CONCURRENCY = 2;

export interface ConfigControllerOptions {
  client: KubeClient;
  events: EventRecorder;
  log: Logger;
  queueMetrics: QueueMetrics;
}

interface Use {
  config: string;
  /** Of the Workspace. */
  uid: string;
}

const CONFIG_KINDS = Object.values(FAMILIES).flatMap((family) => family.configs);

function controllerName(kind: { apiVersion: string; kind: string }): string {
  return `providerconfig/${kind.kind.toLowerCase()}.${groupOf(kind)}`;
}

function configKey(kind: Kind, name: ObjectName): string {
  return `${CONFIG_KINDS.indexOf(kind)}:${keyOf(name)}`;
}

/** A usage without a controller is left over from a restore, and we may not delete it. It does not count. */
function useOf(usage: Usage): Use | null {
  const config = locateConfig(usage.metadata, usage.providerConfigRef);
  const owner = controllerOf(usage);
  if (!config || !owner) return null;
  return { config: configKey(config.kind, config), uid: owner.uid };
}

/** Counts the users of each config, and holds its deletion while it has any. */
export class ConfigController {
  readonly #options: ConfigControllerOptions;
  readonly #queue: WorkQueue;
  readonly #usages: Informer<Usage, { use: Use | null; isHeld: boolean }>[];
  readonly #releases = new WorkQueue({ concurrency: CONCURRENCY, run: (key) => this.#release(key) });
  readonly #configs: Informer<Config, true>[];
  /** Workspaces that were seen to go, whose usages the garbage collector has yet to remove. */
  readonly #gone = new Set<string>();
  readonly #settling = new Set<string>();

  constructor(options: ConfigControllerOptions) {
    this.#options = options;
    const { client, log, queueMetrics } = options;
    const observer = queueMetrics.observer(CONFIG_KINDS.map(controllerName), CONCURRENCY, (key) =>
      Number.parseInt(key, 10),
    );
    this.#queue = new WorkQueue({ concurrency: CONCURRENCY, observer, run: (key) => this.#run(key) });
    this.#usages = Object.values(FAMILIES).map(
      ({ usage: resource }) =>
        new Informer({
          client,
          log,
          resource,
          summarize: (usage: Usage) => ({ use: useOf(usage), isHeld: isHeldByFinalizer(usage) }),
          onChange: (key, now, before) => {
            if (now?.isHeld) this.#releases.add(key, 'change');
            if (before?.use && !now?.use) this.#gone.delete(before.use.uid);
            for (const use of [now?.use, before?.use]) if (use) this.#recountSoon(use.config);
          },
        }),
    );
    this.#configs = CONFIG_KINDS.map(
      (resource) =>
        new Informer<Config, true>({
          client,
          log,
          resource,
          selection: { metadataOnly: true },
          summarize: () => true,
          onChange: (key) => this.#queue.add(configKey(resource, nameOf(key)), 'change'),
        }),
    );
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([...this.#usages, ...this.#configs].map((informer) => informer.run(signal)));
    await Promise.all([this.#queue.stop(), this.#releases.stop()]);
  }

  workspaceGone(name: ObjectName, uid: string): void {
    for (const { items } of this.#usages) {
      const use = items.get(keyOf({ namespace: name.namespace, name: uid }))?.use;
      if (!use) continue;
      this.#gone.add(uid);
      this.#recountSoon(use.config);
    }
  }

  #recountSoon(key: string): void {
    if (this.#settling.has(key)) return;
    this.#settling.add(key);
    setTimeout(() => {
      this.#settling.delete(key);
      this.#queue.add(key, 'change');
    }, SETTLE_MS).unref();
  }

  async #run(key: string): Promise<Rerun | undefined> {
    const [index, name = ''] = key.split(':');
    const kind = CONFIG_KINDS[Number(index)];
    if (!kind) return undefined;
    if (this.#usages.some(({ state }) => state === 'starting')) return RECHECK;
    try {
      const config = await this.#options.client.get<Config>(kind, nameOf(name));
      return config && (await this.#account(new Editor(this.#options.client, kind, config), key));
    } catch (error) {
      if (error instanceof ObjectGone) return undefined;
      this.#options.log.warn({ kind: kind.kind, config: name, problem: messageOf(error) }, 'cannot count users');
      return RECHECK;
    }
  }

  async #release(key: string): Promise<Rerun | undefined> {
    try {
      return (await releaseUsage(this.#options.client, nameOf(key))) ? undefined : AFTER_DESTROY;
    } catch (error) {
      if (error instanceof ObjectGone) return undefined;
      this.#options.log.warn({ usage: key, problem: messageOf(error) }, 'cannot remove the finalizer of a usage');
      return RECHECK;
    }
  }

  async #account(editor: Editor<Config>, key: string): Promise<Rerun | undefined> {
    const config = editor.latest;
    const deleting = Boolean(config.metadata.deletionTimestamp);
    const users = this.#count(
      key,
      this.#usages.flatMap(({ items }) => [...items.values()].map(({ use }) => use)),
    );
    if (deleting && users === 0) {
      // The watch may lag behind a usage that was made a moment ago.
      const { usage } =
        config.apiVersion === FAMILIES.Cluster.usage.apiVersion ? FAMILIES.Cluster : FAMILIES.Namespaced;
      const listed = await this.#options.client.list<Usage>(usage, { namespace: config.metadata.namespace });
      if (this.#count(key, listed.map(useOf)) > 0) return RECHECK;
      await editor.removeFinalizer(IN_USE_FINALIZER);
      return undefined;
    }
    if (!deleting) await editor.addFinalizer(IN_USE_FINALIZER);
    const terminating = { type: 'Terminating', status: 'True', reason: 'InUse', message: IN_USE_MESSAGE };
    await editor.editStatus(({ status }) => ({
      ...status,
      users: users || undefined,
      ...(deleting && { conditions: withConditions(status?.conditions, [terminating]) }),
    }));
    if (deleting) {
      const source = { component: controllerName(config) };
      await this.#options.events.record(config, source, {
        type: 'Warning',
        reason: 'UsageAccounting',
        message: IN_USE_MESSAGE,
      });
    }
    return undefined;
  }

  #count(key: string, uses: (Use | null)[]): number {
    return uses.filter((use) => use?.config === key && !this.#gone.has(use.uid)).length;
  }
}
