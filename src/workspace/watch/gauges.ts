import { Gauge, type Registry } from 'prom-client';
import { familyOf, WORKSPACE_KINDS } from '../../api/kinds.ts';
import { gvkOf, MANAGED_PREFIX } from '../../crossplane/metrics.ts';
import { nameOf } from '../../kube/objects.ts';
import type { Summary } from './summary.ts';

/** Gauges that are counted at each scrape, from the Workspaces of this replica alone, so that they add up. */
export function addGauges(registry: Registry, served: () => [key: string, Summary][]): void {
  const gauge = (
    name: string,
    help: string,
    labelsOf: (summary: Summary) => object | false,
    ...more: string[]
  ): void => {
    const collect = (): void => {
      metric.reset();
      if (more.length === 0) for (const kind of WORKSPACE_KINDS) metric.set(gvkOf(kind), 0);
      for (const [key, summary] of served()) {
        const labels = labelsOf(summary);
        if (labels) metric.inc({ ...gvkOf(familyOf(nameOf(key)).workspace), ...labels });
      }
    };
    const metric: Gauge = new Gauge({ name, help, labelNames: ['gvk', ...more], registers: [registry], collect });
  };
  gauge(`${MANAGED_PREFIX}exists`, 'Workspaces.', () => ({}));
  gauge(`${MANAGED_PREFIX}ready`, 'Workspaces with Ready=True.', ({ ready }) => ready && {});
  gauge(`${MANAGED_PREFIX}synced`, 'Workspaces with Synced=True.', ({ synced }) => synced && {});
  gauge('opentofu_workspaces_deleting', 'Deleted Workspaces that are still there.', ({ deleting }) => deleting && {});
  gauge(
    'opentofu_workspaces_apply_failed',
    'Workspaces whose last apply or destroy failed, with no clean plan since.',
    ({ hasFailedApply }) => hasFailedApply && {},
  );
  gauge(
    'opentofu_workspaces_unrecorded',
    'Workspaces that list unrecorded resources.',
    ({ hasUnrecorded }) => hasUnrecorded && {},
  );
  gauge(
    'opentofu_workspaces_failed_checks',
    'Workspaces with a check block that fails.',
    ({ hasFailedChecks }) => hasFailedChecks && {},
  );
  gauge(
    'opentofu_workspaces',
    'Workspaces by the reason of UpToDate.',
    ({ upToDate = 'None' }) => ({ reason: upToDate }),
    'reason',
  );

  const attention: Gauge = new Gauge({
    name: 'opentofu_workspace_attention',
    help: 'One for each reason why a Workspace needs attention. A Workspace that is well has no series.',
    // Prometheus gives `namespace` to the pod that it scrapes.
    labelNames: ['gvk', 'workspace_namespace', 'workspace', 'reason'],
    registers: [registry],
    collect: () => {
      attention.reset();
      for (const [key, summary] of served()) {
        const name = nameOf(key);
        const labels = {
          ...gvkOf(familyOf(name).workspace),
          workspace_namespace: name.namespace ?? '',
          workspace: name.name,
        };
        for (const reason of reasonsForAttention(summary)) attention.set({ ...labels, reason }, 1);
      }
    },
  });
}

/** The reasons of `UpToDate` that are no news, or that end by themselves. */
const IN_ORDER = ['NoChanges', 'Applying', 'Planning', 'OutsideWindow', 'PlanOnly'];

export function reasonsForAttention(summary: Summary): string[] {
  const { upToDate, hasFailedApply, hasFailedChecks, hasUnrecorded, deleting } = summary;
  const reasons = [
    upToDate && !IN_ORDER.includes(upToDate) && upToDate,
    // A retry is `Applying`, which must not end the alert on the failure before it.
    hasFailedApply && 'ApplyFailed',
    hasFailedChecks && 'CheckFailed',
    hasUnrecorded && 'Unrecorded',
    deleting && 'Deleting',
  ];
  return reasons.filter((reason) => typeof reason === 'string');
}
