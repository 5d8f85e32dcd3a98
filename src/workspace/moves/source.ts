import { familyOf } from '../../api/kinds.ts';
import type { Workspace } from '../../api/model.ts';
import { externalName } from '../../crossplane/annotations.ts';
import { unlessOutage } from '../../kube/client.ts';
import { keyOf, nameOf } from '../../objects.ts';
import { hasState, type WorkspaceRecord } from '../../state/record.ts';
import type { StoredRecord } from '../../state/store.ts';
import { lastStateOf } from '../guard/last-state.ts';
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
  for (const key of others)
    sources.push(...[await loadSource(pass, key).catch(unlessOutage)].filter((each) => each !== undefined));
  return sources;
}

/** The external name under which its state was last found, if that is known. */
export function externalNameOf({ record: { value }, object }: Source): string | undefined {
  const { moved, binding, states } = value;
  const kept = states.find(({ kind, lineage }) => kind === 'current' && lineage === (binding?.lineage ?? lineage));
  return moved?.externalName ?? kept?.tofuWorkspace ?? binding?.tofuWorkspace ?? (object && externalName(object));
}

export function identityOfSource(source: Source): Identity {
  const { workspace: name, orphanedSpec: spec, movedTo } = source.record.value;
  if (source.object) return identityOf(source.object);
  return { ...name, externalName: externalNameOf(source) ?? name.name, isLeaving: true, spec, movedTo };
}

export type Verdict =
  /** The state passes over, or is on its way already. */
  | 'move'
  | 'ignore'
  /** Nothing is known of it. Its state may still be in a backend. */
  | 'absent'
  | 'lacks-state'
  | 'moved-elsewhere'
  | 'lacks-moved-to'
  | 'lacks-moved-from';

/** What a Workspace without a state is to do about one source. */
export function judgeSource(
  target: { record: WorkspaceRecord; workspace: Workspace },
  source: { record: WorkspaceRecord; identity: Identity; exists: boolean },
): Verdict {
  const [to, from] = [keyOf(target.workspace.metadata), keyOf(source.identity)];
  const { moved, binding, unrelated } = source.record;
  if (moved?.to === to) return moved.isComplete ? 'ignore' : 'move';
  const asks = identityOf(target.workspace).movedFrom === from;
  const consents = source.identity.movedTo === to;
  if (asks && consents && !moved && hasState(source.record)) return 'move';

  // An annotation that has stayed in Git takes nothing from a later Workspace of the old name.
  const known = lastStateOf(target.workspace)?.lineage;
  const isSpent = target.record.movedFrom?.workspace === from || (binding && known && known !== binding.lineage);
  if (isSpent || target.record.unrelated?.includes(from) || (unrelated?.includes(to) && !consents)) return 'ignore';
  if (moved) return asks ? 'moved-elsewhere' : 'ignore';
  if (!hasState(source.record)) return asks ? (source.exists ? 'lacks-state' : 'absent') : 'ignore';
  if (!asks && !consents) return 'ignore';
  if (source.identity.namespace === target.workspace.metadata.namespace) return 'move';
  return asks ? 'lacks-moved-to' : 'lacks-moved-from';
}

export function verdictOn({ record, workspace }: Pass, source: Source): Verdict {
  const facts = {
    record: source.record.value,
    identity: identityOfSource(source),
    exists: source.object !== undefined,
  };
  return judgeSource({ record: record.value, workspace }, facts);
}
