import type { Workspace } from '../api/model.ts';
import { isPreview } from '../api/preview.ts';
import { conditionOf } from '../crossplane/conditions.ts';
import type { Cluster } from './cluster.ts';
import type { Selection } from './fleet.ts';
import { age, signal, table } from './layout.ts';
import { isApplying, isPaused, reasonOf } from './predicates.ts';
import type { Span } from './terminal.ts';

export interface Format {
  output?: 'json';
}

export interface ListOptions extends Selection {
  output?: 'json' | 'wide';
}

const COLUMNS = ['NAMESPACE', 'NAME', 'SYNCED', 'READY', 'UP-TO-DATE', 'PLAN', 'AGE'];

export async function list(cluster: Cluster, { allNamespaces = false, selector, output }: ListOptions): Promise<void> {
  const { terminal } = cluster;
  const items = await cluster.list(allNamespaces, selector);
  if (output === 'json') return terminal.printJson({ apiVersion: 'v1', kind: 'List', items });
  if (items.length === 0)
    return terminal.note(
      allNamespaces
        ? 'No Workspaces found.'
        : `No Workspaces found in namespace ${cluster.namespace}; -A looks in all.`,
    );
  const wide = (): Span[][] => [
    [...COLUMNS, 'REVISION', 'TOFU', 'RUNNER'],
    ...items.map((each) => [...rowOf(each), ...detailsOf(each)]),
  ];
  terminal.print(table(output ? wide() : [COLUMNS, ...items.map(rowOf)]));
}

function detailsOf({ status }: Workspace): string[] {
  const { revision = '-', tofuVersion = '-', runner = '-' } = status?.atProvider ?? {};
  // The start of a hash tells revisions apart, and the branch or tag before it is kept.
  return [revision.replace(/\b([0-9a-f]{12})[0-9a-f]{28,}$/, '$1'), tofuVersion, runner];
}

function rowOf(workspace: Workspace): Span[] {
  const { namespace = '(cluster)', name, creationTimestamp } = workspace.metadata;
  return [
    namespace,
    name,
    signal(conditionOf(workspace, 'Synced')?.status),
    signal(conditionOf(workspace, 'Ready')?.status),
    signal(isPaused(workspace) && !isApplying(workspace) ? 'Paused' : reasonOf(workspace)),
    `${workspace.status?.atProvider?.plan?.summary ?? '-'}${isPreview(workspace) ? ' (preview)' : ''}`,
    age(creationTimestamp),
  ];
}
