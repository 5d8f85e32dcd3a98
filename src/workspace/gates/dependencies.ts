import type { Workspace } from '../../api/model.ts';
import { isPreview } from '../../api/preview.ts';
import { pathBetween } from '../../common/graph.ts';
import { listSome } from '../../common/text.ts';
import { conditionOf } from '../../crossplane/conditions.ts';
import { keyOf, nameOf } from '../../kube/objects.ts';
import type { PeerIndex, Peers } from '../model/managed.ts';
import { type Outcome, waiting } from '../model/outcome.ts';
import { hasFinalizer, isForeign, isSharedWith, upstreamOf, whyUnavailable } from '../model/predicates.ts';

/** Its spec is applied as far as it ever will be by itself. */
const SETTLED_REASONS = ['NoChanges', 'Drifted', 'NotConverging'];

export interface Wait {
  key: string;
  message: string;
  /** Whether the other has outputs, so that a drift check makes sense meanwhile. */
  canPlan: boolean;
}

export async function waitForUpstream(workspace: Workspace, peers: Peers): Promise<Wait | undefined> {
  const { metadata } = workspace;
  const key = keyOf(metadata);
  const cycle = pathBetween(key, key, (other) =>
    other === key ? upstreamOf(workspace) : peers.index.upstreamOf(other),
  );
  if (cycle) throw new Error(`dependsOn and varsFrom form a cycle: ${cycle.join(' -> ')}`);
  const waits: Wait[] = [];
  for (const name of upstreamOf(workspace).map(nameOf)) {
    const found = await peers.get(name);
    const other = found && isSharedWith(metadata, found) ? found : undefined;
    const isHolding = hasFinalizer(workspace) && !isForeign(metadata, name);
    const problem = other ? whyNotSettled(other, isHolding) : whyUnavailable(metadata, name);
    const canPlan = Boolean(
      other && !other.metadata.deletionTimestamp && conditionOf(other, 'Ready')?.status === 'True',
    );
    if (problem)
      waits.push({ key: keyOf(name), message: `waiting for Workspace ${keyOf(name)}, which ${problem}`, canPlan });
  }
  return waits.find(({ canPlan }) => !canPlan) ?? waits[0];
}

function whyNotSettled(other: Workspace, isHolding: boolean): string | undefined {
  if (isPreview(other)) return 'is a preview';
  // It is not destroyed before those that hold it are gone.
  if (other.metadata.deletionTimestamp) return isHolding ? undefined : 'is being deleted';
  if (conditionOf(other, 'Ready')?.status !== 'True') return 'is not Ready';
  const { observedGeneration, reason = '' } = conditionOf(other, 'UpToDate') ?? {};
  const hasFailed = conditionOf(other, 'Synced')?.reason === 'ReconcileError';
  return observedGeneration === other.metadata.generation && SETTLED_REASONS.includes(reason) && !hasFailed
    ? undefined
    : 'is not up to date';
}

/** A deletion looks for dependents and successors in what the watches know, which may be behind. */
export function waitForWatches(): Outcome {
  const message = 'waiting for the provider to catch up with the other Workspaces; if this lasts, see its log';
  return { ...waiting(message), next: 'soon' };
}

export function waitForDependents(workspace: Workspace, index: PeerIndex): Outcome | undefined {
  const key = keyOf(workspace.metadata);
  // Another namespace must not be able to hold the destroy, and in a cycle each would wait for the other for ever.
  const dependents = index
    .dependentsOf(key)
    .filter(
      (other) =>
        !isForeign(nameOf(other), workspace.metadata) && !pathBetween(key, other, (each) => index.upstreamOf(each)),
    );
  return dependents.length > 0
    ? waiting(
        `not destroying before these Workspaces, which depend on it, are gone: ${listSome(dependents.sort())}`,
        dependents,
      )
    : undefined;
}
