import type { Workspace } from '../../api/model.ts';
import { annotation, CREATE_SUCCEEDED, externalName } from '../../crossplane/annotations.ts';
import { ignoreUnlessOutage } from '../../kube/client.ts';
import { keyOf, nameOf, type ObjectName } from '../../kube/objects.ts';
import { hasState, type WorkspaceRecord } from '../../state/record/record.ts';
import { boundVersion } from '../../state/record/versions.ts';
import type { StoredRecord } from '../../state/store.ts';
import { type Identity, identityOf } from '../model/identity.ts';
import { lastStateOf } from '../model/last-state.ts';
import type { Managed, Peers } from '../model/managed.ts';
import { ownershipOf } from '../model/ownership.ts';

/** A Workspace, or an orphaned state, that another may take the state of. */
export interface MoveSource {
  key: string;
  record: StoredRecord;
  object: Workspace | undefined;
}

export async function loadSource(peers: Peers, key: string): Promise<MoveSource> {
  const name = nameOf(key);
  return { key, record: await peers.store.load(name), object: await peers.get(name) };
}

/** For Workspaces that `self` has not named. Their damaged record is not its error. */
export async function loadOthers(peers: Peers, self: ObjectName, keys: string[]): Promise<MoveSource[]> {
  const sources: MoveSource[] = [];
  for (const key of [...new Set(keys)].filter((each) => each !== keyOf(self)).sort()) {
    const source = await loadSource(peers, key).catch(ignoreUnlessOutage);
    if (source) sources.push(source);
  }
  return sources;
}

/** The external name under which its state was last found, if that is known. */
export function externalNameOf({ record: { value }, object }: MoveSource): string | undefined {
  const { moved, binding } = value;
  return (
    moved?.externalName ??
    boundVersion(value)?.tofuWorkspace ??
    binding?.tofuWorkspace ??
    (object && externalName(object))
  );
}

export function identityOfSource(source: MoveSource): Identity {
  const { workspace: name, orphanedSpec: spec, movedTo } = source.record.value;
  if (source.object) return identityOf(source.object);
  return { ...name, externalName: externalNameOf(source) ?? name.name, isLeaving: true, spec, movedTo };
}

/** Whether a person has said, on either side, that the two are not one Workspace under two names. */
export function areUnrelated(one: WorkspaceRecord, other: WorkspaceRecord): boolean {
  return Boolean(one.unrelated?.includes(keyOf(other.workspace)) || other.unrelated?.includes(keyOf(one.workspace)));
}

export type MoveVerdict =
  /** The state passes over, or is on its way already. */
  | 'move'
  | 'ignore'
  /** Nothing is known of it. Its state may still be in a backend. */
  | 'absent'
  /** It has only the name of the Workspace that moved-from was written for. */
  | 'namesake'
  /** It may be such a namesake, since its state is younger than the target. */
  | 'maybe-namesake'
  | 'lacks-state'
  | 'moved-elsewhere'
  | 'lacks-moved-to'
  | 'lacks-moved-from';

/** What a Workspace without a state is to do about one source. */
export function verdictOn(
  { record: { value: own }, workspace }: Pick<Managed, 'record' | 'workspace'>,
  source: MoveSource,
): MoveVerdict {
  const [self, other] = [identityOf(workspace), identityOfSource(source)];
  const { value } = source.record;
  if (value.moved?.to === keyOf(self)) return value.moved.isComplete ? 'ignore' : 'move';
  const asks = self.movedFrom === source.key;
  const offers = other.movedTo === keyOf(self) && hasState(value) && !value.moved;
  if (asks && offers) return 'move';
  if (own.movedFrom?.workspace === source.key || areUnrelated(own, value)) return 'ignore';
  const isNear = other.namespace === self.namespace;
  // An offer from another namespace must not let that team stall whatever has the name.
  if (offers)
    return isNear
      ? 'move'
      : other.namespace === undefined || other.module === self.module
        ? 'lacks-moved-from'
        : 'ignore';
  if (!asks) return 'ignore';
  if (value.moved) return 'moved-elsewhere';
  if (!source.object && !hasState(value)) return 'absent';
  return isNear ? verdictWithoutConsent(workspace, source) : 'lacks-moved-to';
}

/** A moved-from that has stayed in Git takes nothing from a later Workspace of the old name. */
function verdictWithoutConsent(workspace: Workspace, { record: { value }, object }: MoveSource): MoveVerdict {
  const lineage = lastStateOf(workspace)?.lineage;
  const knowsAnotherState = lineage !== undefined && value.binding !== undefined && lineage !== value.binding.lineage;
  if (knowsAnotherState || value.formerSuccessors?.includes(keyOf(workspace.metadata))) return 'namesake';
  if (!object) return 'move';
  if (!hasState(value)) return ownershipOf(value, object).role === 'Migrated' ? 'lacks-state' : 'namesake';
  const isOlder =
    Date.parse(annotation(object, CREATE_SUCCEEDED) ?? '') <= Date.parse(workspace.metadata.creationTimestamp);
  return isOlder ? 'move' : 'maybe-namesake';
}
