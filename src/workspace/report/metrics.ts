import { Counter, Histogram, type Registry } from 'prom-client';
import { WORKSPACE_KINDS } from '../../api/kinds.ts';
import type { Workspace } from '../../api/model.ts';
import { isPreview } from '../../api/preview.ts';
import { Failure } from '../../crossplane/failure.ts';
import { gvkOf, ManagedMetrics } from '../../crossplane/metrics.ts';
import type { TimedPhase } from '../../runner/protocol/events.ts';
import type { Finding } from '../model/findings.ts';
import type { ReportInput } from './input.ts';

export type Measurement =
  | { metric: 'phase'; phase: TimedPhase | 'apply' | 'destroy'; seconds: number; isSuccess: boolean }
  | { metric: 'failure'; reason: string }
  | { metric: 'drift' | 'available' | 'updated' | 'deleted' };

export function measurementsOf({ workspace, findings, verdict }: ReportInput): Measurement[] {
  // A pull request with a mistake in it must not look like trouble with real runs.
  if (isPreview(workspace)) return [];
  const measurements = findings.flatMap(measurementsOfFinding);
  if (verdict.ready === 'Available') measurements.push({ metric: 'available' });
  if (verdict.synced instanceof Failure) measurements.push({ metric: 'failure', reason: verdict.synced.eventReason });
  return measurements;
}

function measurementsOfFinding(finding: Finding): Measurement[] {
  switch (finding.type) {
    case 'timing':
      return [{ metric: 'phase', phase: finding.phase, seconds: finding.seconds, isSuccess: finding.isSuccess }];
    case 'drift':
    case 'deleted':
      return [{ metric: finding.type }];
    case 'applied': {
      const { operation, seconds, hasChanges, error } = finding;
      const isSuccess = error === undefined;
      const timing: Measurement = {
        metric: 'phase',
        phase: operation === 'delete' ? 'destroy' : 'apply',
        seconds,
        isSuccess,
      };
      return isSuccess && operation === 'update' && hasChanges ? [timing, { metric: 'updated' }] : [timing];
    }
    default:
      return [];
  }
}

/** None of these has a label for a single Workspace, so their number does not grow with the fleet. */
export class WorkspaceMetrics {
  readonly managed: ManagedMetrics;

  readonly #phases: Histogram;
  readonly #drift: Counter;
  readonly #failures: Counter;

  constructor(registry: Registry) {
    const registers = [registry];
    this.managed = new ManagedMetrics(registry);
    this.#phases = new Histogram({
      name: 'opentofu_run_duration_seconds',
      help: 'Length of each phase of a reconcile: fetch, init, plan, relayed-plan, apply or destroy.',
      labelNames: ['phase', 'result'],
      buckets: [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1200, 3600],
      registers,
    });
    this.#drift = new Counter({
      name: 'opentofu_drift_detected_total',
      help: 'Checks that found an outside change.',
      labelNames: ['gvk'],
      registers,
    });
    this.#failures = new Counter({
      name: 'opentofu_failures_total',
      help: 'Failed reconciles, by event reason.',
      labelNames: ['gvk', 'reason'],
      registers,
    });
    for (const kind of WORKSPACE_KINDS) this.#drift.inc(gvkOf(kind), 0);
  }

  /** `workspace` is as it was before the reconcile, and `inSyncAt` is when a check last came back clean. */
  record(workspace: Workspace, measurement: Measurement, inSyncAt: number | undefined): void {
    if (measurement.metric === 'phase') {
      const { phase, isSuccess, seconds } = measurement;
      this.#phases.observe({ phase, result: isSuccess ? 'success' : 'error' }, seconds);
    } else if (measurement.metric === 'failure')
      this.#failures.inc({ ...gvkOf(workspace), reason: measurement.reason });
    else if (measurement.metric === 'drift') this.#drift.inc(gvkOf(workspace));
    else this.managed[measurement.metric](workspace, inSyncAt);
  }
}
