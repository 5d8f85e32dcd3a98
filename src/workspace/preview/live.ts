import { REAL_CONFIG } from '../../api/annotations.ts';
import type { Workspace } from '../../api/model.ts';
import { parseConfigRef } from '../../api/preview.ts';
import { annotation, EXTERNAL_NAME, externalName } from '../../crossplane/annotations.ts';
import type { PolicySubject } from '../../policy/match.ts';
import type { StateOrigin } from '../../runner/protocol/module.ts';
import type { StateVersion, WorkspaceRecord } from '../../state/record/record.ts';
import { versionOf } from '../../state/record/versions.ts';
import type { StoredRecord } from '../../state/store.ts';
import type { Peers } from '../model/managed.ts';
import { ownershipOf } from '../model/ownership.ts';
import { subjectOf } from '../plan/policies.ts';

/** The Workspace that a preview is of. Nothing of it is ever written. */
export interface Live {
  name: string;
  /** Absent if it does not exist yet, or has left an orphan. */
  object: Workspace | undefined;
  record: StoredRecord;
}

export interface LiveState extends StateOrigin {
  /** Only if the record has it. */
  version?: StateVersion;
  /** Whether it is an error to find none, or one of another lineage. */
  isExpected: boolean;
}

export async function findLive({ metadata: { namespace }, spec }: Workspace, peers: Peers): Promise<Live> {
  const name = spec.forProvider.previewOf?.name ?? '';
  const object = await peers.get({ namespace, name });
  if (object?.spec.forProvider.previewOf) throw new Error(`previewOf names ${name}, which is itself a preview`);
  return { name, object, record: await peers.store.load({ namespace, name }) };
}

/** The preview with the external name that the real run would have, since modules see that as `terraform.workspace`. */
export function asRealRun(preview: Workspace, { name, object }: Live): Workspace {
  const { metadata } = preview;
  const inherited = object ? externalName(object) : name;
  const annotations = { ...metadata.annotations, [EXTERNAL_NAME]: annotation(preview, EXTERNAL_NAME) || inherited };
  return { ...preview, metadata: { ...metadata, annotations } };
}

export function subjectOfPreview(preview: Workspace, { name, object }: Live): PolicySubject {
  const own = subjectOf(preview);
  const named = annotation(preview, REAL_CONFIG);
  const real = named ? parseConfigRef(named) : object?.spec.providerConfigRef;
  return { ...own, name, configs: real ? [...own.configs, real] : own.configs };
}

export function stateOf(record: WorkspaceRecord, object: Workspace | undefined, tofuWorkspace: string): LiveState {
  const { binding, moved } = record;
  if (moved && object) throw new Error(`the state has moved to Workspace ${moved.to}; make a preview of that one`);
  const uid = object?.metadata.uid;
  const isExpected = !moved && Boolean(binding?.applied || (object && ownershipOf(record, object).expectsState));
  const version = moved ? undefined : versionOf(record, 'current', tofuWorkspace);
  if (version && !binding?.hasBackend) return { from: 'content', uid, version, isExpected };
  // Even an init can make an empty state in a backend, so one is asked only if the Workspace has been there before.
  const isInBackend = !moved && (binding ? binding.hasBackend : isExpected);
  return { from: isInBackend ? 'backend' : 'nowhere', uid, isExpected };
}
