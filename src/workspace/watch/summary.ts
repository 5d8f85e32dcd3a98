import { CANCEL } from '../../api/annotations.ts';
import type { Workspace } from '../../api/model.ts';
import { expiryOf, isPreview } from '../../api/preview.ts';
import { sha256 } from '../../common/digest.ts';
import { canonicalJson } from '../../common/json.ts';
import { annotation, pollIntervalMs } from '../../crossplane/annotations.ts';
import { conditionOf } from '../../crossplane/conditions.ts';
import { identityOf } from '../model/identity.ts';
import type { Peer } from '../model/managed.ts';
import { hasFinalizer, isSettled, reconcileTriggerHash, upstreamOf } from '../model/predicates.ts';
import { type Dependency, dependenciesOf } from './references.ts';

/** All that is held of a Workspace between reconciles. Each reconcile reads the object afresh. */
export interface Summary extends Peer {
  uid: string;
  isPreview: boolean;
  trigger: string;
  observedGeneration: number;
  /** Whether nothing but a drift check is due. */
  settled: boolean;
  /** Whether it has a spec or a deletion that no reconcile has answered. */
  isNews: boolean;
  pollMs: number | undefined;
  dependencies: Dependency[];
  upstream: string[];
  /** Changes with anything that its dependents go by. */
  offering: string;
  /** The Workspaces that its hold names, and the one whose state it has taken. */
  waitsFor: string[] | undefined;
  movedFrom: string | undefined;
  cancel: string | undefined;
  ready: boolean;
  synced: boolean;
  deleting: boolean;
  upToDate: string | undefined;
  hasFailedApply: boolean;
  hasUnrecorded: boolean;
  hasFailedChecks: boolean;
}

export function summarize(workspace: Workspace): Summary {
  const { uid, generation, deletionTimestamp } = workspace.metadata;
  const { shareOutputsWith } = workspace.spec.forProvider;
  const [ready, synced, upToDate] = ['Ready', 'Synced', 'UpToDate'].map((type) => conditionOf(workspace, type));

  const { outputs, lastApply, hold, movedFrom, failedAttempts, unrecorded, failedChecks } =
    workspace.status?.atProvider ?? {};

  return {
    uid,
    isPreview: isPreview(workspace),
    trigger: reconcileTriggerHash(workspace),
    observedGeneration: synced?.observedGeneration ?? 0,
    settled: isSettled(workspace) && expiryOf(workspace) === undefined,
    isNews: synced?.observedGeneration !== generation,
    pollMs: pollIntervalMs(workspace),
    dependencies: dependenciesOf(workspace),
    upstream: upstreamOf(workspace),
    offering: sha256(
      canonicalJson({ ready: ready?.status, upToDate, deletionTimestamp, outputs, lastApply, shareOutputsWith }),
    ).slice(0, 16),
    identity: identityOf(workspace),
    waitsFor: hold?.workspaces,
    movedFrom,
    isBlocked: upToDate?.reason === 'StateConflict' || upToDate?.reason === 'StateMissing',
    hasFinalizer: hasFinalizer(workspace),
    cancel: isPreview(workspace) ? undefined : annotation(workspace, CANCEL)?.trim(),
    ready: ready?.status === 'True',
    synced: synced?.status === 'True',
    deleting: Boolean(deletionTimestamp),
    upToDate: upToDate?.reason,
    hasFailedApply: failedAttempts !== undefined,
    hasUnrecorded: unrecorded !== undefined,
    hasFailedChecks: failedChecks !== undefined,
  };
}
