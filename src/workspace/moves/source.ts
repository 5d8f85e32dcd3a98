import { familyOf } from '../../api/kinds.ts';
import type { Workspace } from '../../api/model.ts';
import { annotation, CREATE_SUCCEEDED, externalName } from '../../crossplane/annotations.ts';
import { unlessOutage } from '../../kube/client.ts';
import { keyOf, nameOf } from '../../objects.ts';
import { hasState, type WorkspaceRecord } from '../../state/record.ts';
import type { StoredRecord } from '../../state/store.ts';
import { boundVersion } from '../../state/versions.ts';
import { lastStateOf } from '../guard/last-state.ts';
import { ownershipOf } from '../guard/ownership.ts';
import type { Pass } from '../pass.ts';
import { type Identity, identityOf } from './identity.ts';

/** A Workspace, or an orphaned state, that another may take the state of. */
export interface Source {
  key: string;
  record: StoredRecord;
  object: Workspace | undefined;
}

export async function loadSource({ services: { store, client } }: Pass, key: string): Promise<Source> {
  const name = nameOf(key);
  const record = store.recordOf(name);
  await record.reload();
  return { key, record, object: await client.get<Workspace>(familyOf(name).workspace, name) };
}

/** For Workspaces that this one has not named itself. Their damaged record is not this one's error. */
export async function loadSources(pass: Pass, keys: string[]): Promise<Source[]> {
  const others = [...new Set(keys)].filter((key) => key !== keyOf(pass.workspace.metadata)).sort();
  const sources: Source[] = [];
  for (const key of others) {
    const source = await loadSource(pass, key).catch(unlessOutage);
    if (source) sources.push(source);
  }
  return sources;
}

/** The external name under which its state was last found, if that is known. */
export function externalNameOf({ record: { value }, object }: Source): string | undefined {
  const { moved, binding } = value;
  return (
    moved?.externalName ??
    boundVersion(value)?.tofuWorkspace ??
    binding?.tofuWorkspace ??
    (object && externalName(object))
  );
}

export function identityOfSource(source: Source): Identity {
  const { workspace: name, orphanedSpec: spec, movedTo } = source.record.value;
  if (source.object) return identityOf(source.object);
  return { ...name, externalName: externalNameOf(source) ?? name.name, isLeaving: true, spec, movedTo };
}

/** Whether a person has said, on either side, that the two are not one Workspace under two names. */
export function areUnrelated(one: WorkspaceRecord, other: WorkspaceRecord): boolean {
  return Boolean(one.unrelated?.includes(keyOf(other.workspace)) || other.unrelated?.includes(keyOf(one.workspace)));
}

export type Verdict =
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
  { record: { value: own }, workspace }: Pick<Pass, 'record' | 'workspace'>,
  source: Source,
): Verdict {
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
function verdictWithoutConsent(workspace: Workspace, { record: { value }, object }: Source): Verdict {
  const lineage = lastStateOf(workspace)?.lineage;
  const knowsAnotherState = lineage !== undefined && value.binding !== undefined && lineage !== value.binding.lineage;
  if (knowsAnotherState || value.formerSuccessors?.includes(keyOf(workspace.metadata))) return 'namesake';
  if (!object) return 'move';
  if (!hasState(value)) return ownershipOf(value, object).role === 'Migrated' ? 'lacks-state' : 'namesake';
  const isOlder =
    Date.parse(annotation(object, CREATE_SUCCEEDED) ?? '') <= Date.parse(workspace.metadata.creationTimestamp);
  return isOlder ? 'move' : 'maybe-namesake';
}
