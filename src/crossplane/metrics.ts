import { exponentialBuckets, Histogram, type Registry } from 'prom-client';
import { groupOf } from '../api/kinds.ts';
import type { Workspace } from '../api/model.ts';
import { conditionOf } from './conditions.ts';

export const MANAGED_PREFIX = 'crossplane_managed_resource_';
const FINE_BUCKETS = exponentialBuckets(1e-8, 10, 10);
const COARSE_BUCKETS = [1, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];

export function gvkOf({ apiVersion, kind }: { apiVersion: string; kind: string }): { gvk: string } {
  return { gvk: `${apiVersion}, Kind=${kind}` };
}

export function managedControllerName(kind: { apiVersion: string }): string {
  return `managed/workspace.${groupOf(kind)}`;
}

const secondsSince = (time: string | number): number => Math.max(Date.now() - new Date(time).getTime(), 0) / 1000;

/** The histograms that every Crossplane provider has, with Crossplane's buckets. */
export class ManagedMetrics {
  readonly #firstReconcile: Histogram;
  readonly #firstReadiness: Histogram;
  readonly #deletion: Histogram;
  readonly #drift: Histogram;

  constructor(registry: Registry) {
    const histogram = (suffix: string, help: string, buckets: number[]): Histogram =>
      new Histogram({ name: MANAGED_PREFIX + suffix, help, buckets, labelNames: ['gvk'], registers: [registry] });
    this.#firstReconcile = histogram(
      'first_time_to_reconcile_seconds',
      'Age of a Workspace at its first reconcile.',
      FINE_BUCKETS,
    );
    this.#firstReadiness = histogram(
      'first_time_to_readiness_seconds',
      'Age of a Workspace when it became Ready.',
      COARSE_BUCKETS,
    );
    this.#deletion = histogram(
      'deletion_seconds',
      'Time from deletion to the removal of the finalizer.',
      COARSE_BUCKETS,
    );
    this.#drift = histogram('drift_seconds', 'At an update, the time since the last clean check.', FINE_BUCKETS);
  }

  reconcileBegan(workspace: Workspace): void {
    if (conditionOf(workspace, 'Synced')) return;
    this.#firstReconcile.observe(gvkOf(workspace), secondsSince(workspace.metadata.creationTimestamp));
  }

  /** Takes the Workspace as it was before. */
  available(workspace: Workspace): void {
    if (conditionOf(workspace, 'Ready')?.status === 'True') return;
    this.#firstReadiness.observe(gvkOf(workspace), secondsSince(workspace.metadata.creationTimestamp));
  }

  updated(workspace: Workspace, inSyncAt: number | undefined): void {
    if (inSyncAt) this.#drift.observe(gvkOf(workspace), secondsSince(inSyncAt));
  }

  deleted(workspace: Workspace): void {
    this.#deletion.observe(gvkOf(workspace), secondsSince(workspace.metadata.deletionTimestamp ?? Date.now()));
  }
}
