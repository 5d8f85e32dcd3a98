import type { Workspace } from '../api/model.ts';
import { conditionOf } from '../crossplane/conditions.ts';
import type { Cluster } from './cluster.ts';
import { age, signal, table } from './layout.ts';
import { isApplying, isPaused, reasonOf } from './predicates.ts';
import type { Span } from './terminal.ts';

export interface Format {
  output?: 'json';
}

export interface ListOptions extends Format {
  allNamespaces?: boolean;
  selector?: string;
}

export async function list(cluster: Cluster, { allNamespaces = false, selector, output }: ListOptions): Promise<void> {
  const { terminal } = cluster;
  const items = await cluster.list(allNamespaces, selector);
  if (output) return terminal.printJson({ apiVersion: 'v1', kind: 'List', items });
  if (items.length === 0)
    return terminal.note(
      allNamespaces
        ? 'No Workspaces found.'
        : `No Workspaces found in namespace ${cluster.namespace}; -A looks in all.`,
    );
  terminal.print(table([['NAMESPACE', 'NAME', 'SYNCED', 'READY', 'UP-TO-DATE', 'PLAN', 'AGE'], ...items.map(rowOf)]));
}

function rowOf(workspace: Workspace): Span[] {
  const { namespace = '(cluster)', name, creationTimestamp } = workspace.metadata;
  return [
    namespace,
    name,
    signal(conditionOf(workspace, 'Synced')?.status),
    signal(conditionOf(workspace, 'Ready')?.status),
    signal(isPaused(workspace) && !isApplying(workspace) ? 'Paused' : reasonOf(workspace)),
    workspace.status?.atProvider?.plan?.summary ?? '-',
    age(creationTimestamp),
  ];
}
