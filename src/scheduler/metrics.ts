import { Counter, exponentialBuckets, Gauge, Histogram, type Registry } from 'prom-client';
import type { QueueObserver } from './queue.ts';

const RECONCILE_BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 30, 60, 120, 300, 600, 1200];
const QUEUE_BUCKETS = exponentialBuckets(1e-8, 10, 12);
const RESULTS = ['success', 'error', 'requeue', 'requeue_after'];

interface Item {
  controller: string;
  since: number;
}

const secondsSince = ({ since }: Item): number => (performance.now() - since) / 1000;

/** The queues, under the names that dashboards know from controller-runtime. */
export class QueueMetrics {
  readonly #controllers = new Set<string>();
  readonly #waiting = new Map<string, Item>();
  readonly #running = new Map<string, Item>();
  readonly #counters: Record<'reconciles' | 'errors' | 'adds' | 'retries', Counter>;
  readonly #histograms: Record<'reconcile' | 'wait' | 'work', Histogram>;
  readonly #maxWorkers: Gauge;

  constructor(registry: Registry) {
    const named = (name: string, help: string, ...more: string[]) => {
      const labelNames = name.startsWith('workqueue') ? ['controller', 'name'] : ['controller', ...more];
      return { name, help, labelNames, registers: [registry] };
    };
    this.#counters = {
      reconciles: new Counter(named('controller_runtime_reconcile_total', 'Reconciles, by result.', 'result')),
      errors: new Counter(named('controller_runtime_reconcile_errors_total', 'Reconciles that failed.')),
      adds: new Counter(named('workqueue_adds_total', 'Reconciles queued.')),
      retries: new Counter(named('workqueue_retries_total', 'Reconciles queued again after a failure.')),
    };
    this.#histograms = {
      reconcile: new Histogram({
        ...named('controller_runtime_reconcile_time_seconds', 'Length of a reconcile.'),
        buckets: RECONCILE_BUCKETS,
      }),
      wait: new Histogram({ ...named('workqueue_queue_duration_seconds', 'Wait for a slot.'), buckets: QUEUE_BUCKETS }),
      work: new Histogram({ ...named('workqueue_work_duration_seconds', 'Time in a slot.'), buckets: QUEUE_BUCKETS }),
    };
    this.#maxWorkers = new Gauge(named('controller_runtime_max_concurrent_reconciles', 'Slots of the queue.'));

    const gauge = (name: string, help: string, items: Map<string, Item>, reduce: (ages: number[]) => number): void => {
      const collect = (): void => {
        for (const controller of this.#controllers) {
          const ages = [...items.values()].filter((item) => item.controller === controller).map(secondsSince);
          metric.set(name.startsWith('workqueue') ? { controller, name: controller } : { controller }, reduce(ages));
        }
      };
      const metric: Gauge = new Gauge({ ...named(name, help), collect });
    };
    gauge('controller_runtime_active_workers', 'Reconciles running.', this.#running, (ages) => ages.length);
    gauge('workqueue_depth', 'Reconciles waiting for a slot.', this.#waiting, (ages) => ages.length);
    gauge(
      'workqueue_longest_running_processor_seconds',
      'Age of the oldest running reconcile.',
      this.#running,
      (ages) => Math.max(0, ...ages),
    );
    gauge('workqueue_unfinished_work_seconds', 'Summed age of the running reconciles.', this.#running, (ages) =>
      ages.reduce((a, b) => a + b, 0),
    );
  }

  /** One queue can serve several controllers. `indexOf` says which of them a key belongs to. */
  observer(controllers: string[], concurrency: number, indexOf: (key: string) => number): QueueObserver {
    for (const controller of controllers) {
      this.#controllers.add(controller);
      this.#maxWorkers.set({ controller }, concurrency);
      this.#counters.errors.inc({ controller }, 0);
      for (const result of RESULTS) this.#counters.reconciles.inc({ controller, result }, 0);
    }
    const move = (key: string, from?: Map<string, Item>, to?: Map<string, Item>) => {
      const controller = controllers[indexOf(key)] ?? '';
      const id = `${controller} ${key}`;
      const earlier = from?.get(id);
      from?.delete(id);
      to?.set(id, { controller, since: performance.now() });
      return { controller, labels: { controller, name: controller }, seconds: earlier ? secondsSince(earlier) : 0 };
    };
    return {
      queued: (key) => this.#counters.adds.inc(move(key, undefined, this.#waiting).labels),
      dropped: (key) => move(key, this.#waiting),
      started: (key) => {
        const { labels, seconds } = move(key, this.#waiting, this.#running);
        this.#histograms.wait.observe(labels, seconds);
      },
      ended: (key, rerun) => {
        const { controller, labels, seconds } = move(key, this.#running);
        this.#histograms.work.observe(labels, seconds);
        this.#histograms.reconcile.observe({ controller }, seconds);
        const planned = rerun && (rerun.afterMs > 0 ? 'requeue_after' : 'requeue');
        const result = rerun?.urgency === 'retry' ? 'error' : (planned ?? 'success');
        this.#counters.reconciles.inc({ controller, result });
        if (result !== 'error') return;
        this.#counters.errors.inc({ controller });
        this.#counters.retries.inc(labels);
      },
    };
  }
}
