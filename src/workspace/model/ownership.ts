import type { Workspace } from '../../api/model.ts';
import { annotation, CREATE_SUCCEEDED } from '../../crossplane/annotations.ts';
import { conditionOf } from '../../crossplane/conditions.ts';
import type { WorkspaceRecord } from '../../state/record/record.ts';
import type { Managed } from './managed.ts';
import { hasFinalizer } from './predicates.ts';

// What an object may do with the state that it finds. The apply path and the delete path both ask here, and nowhere else.

type Role =
  /** It has passed the guards. */
  | 'Owner'
  /** Another provider managed it, or its record is lost. */
  | 'Migrated'
  /** It has come back from a backup with a new UID, so its spec may be older than the state. */
  | 'Restored'
  /** It has only observed so far. */
  | 'Observer'
  /** It may have come upon a state by an accident of naming. */
  | 'New'
  /** A guard has denied it the state. */
  | 'Refused'
  /** Its state belongs to another Workspace now. */
  | 'Moved';

interface Ownership {
  role: Role;
  /** Whose record it is: this object's, an earlier one's of the same name, or nobody's yet. */
  record: 'own' | 'inherited' | 'unclaimed';
  /** Whether its plan may delete without being acknowledged. */
  mayDelete: boolean;
  /** `check`: destroy only if an ordinary reconcile would admit the object. */
  onDeletion: 'destroy' | 'check' | 'leave';
  /** It was applied before it had a record, so it must find a state. This can only hold a run back. */
  expectsState: boolean;
}

const RIGHTS: Record<Role, Pick<Ownership, 'mayDelete' | 'onDeletion'>> = {
  Owner: { mayDelete: true, onDeletion: 'destroy' },
  Migrated: { mayDelete: true, onDeletion: 'destroy' },
  Restored: { mayDelete: false, onDeletion: 'check' },
  Observer: { mayDelete: false, onDeletion: 'check' },
  New: { mayDelete: false, onDeletion: 'leave' },
  Refused: { mayDelete: false, onDeletion: 'leave' },
  Moved: { mayDelete: false, onDeletion: 'leave' },
};

/** As the record stands now. */
export function ownership({ record, workspace }: Pick<Managed, 'record' | 'workspace'>): Ownership {
  return ownershipOf(record.value, workspace);
}

export function ownershipOf(record: WorkspaceRecord, workspace: Workspace): Ownership {
  const role = roleOf(record, workspace);
  const isOwn = record.uid === workspace.metadata.uid;
  const isUnclaimed = record.uid === undefined;
  return {
    role,
    record: isOwn ? 'own' : isUnclaimed ? 'unclaimed' : 'inherited',
    ...RIGHTS[role],
    ...(isOwn && record.nothingToDestroy && { onDeletion: 'leave' }),
    expectsState: isUnclaimed && !record.nothingToDestroy && (wasCreated(workspace) || statusSaysApplied(workspace)),
  };
}

/** Status can be lost or overwritten, so it has no say in this. */
function roleOf({ uid: owner, observer, refused, moved, binding }: WorkspaceRecord, workspace: Workspace): Role {
  const { uid } = workspace.metadata;
  if (moved && (moved.uid === uid || !moved.isComplete || wasCreated(workspace))) return 'Moved';
  // Release 1.0 leaves the refusal in the record when it lets the object through.
  const isLetThrough = owner === uid && observer !== uid && !binding?.contested;
  if (refused === uid && !isLetThrough) return 'Refused';
  if (owner === uid) return observer === uid ? 'Observer' : 'Owner';
  if (owner !== undefined) return wasCreated(workspace) ? 'Restored' : 'New';
  return !moved && (wasCreated(workspace) || hasFinalizer(workspace)) ? 'Migrated' : 'New';
}

function wasCreated(workspace: Workspace): boolean {
  return Boolean(annotation(workspace, CREATE_SUCCEEDED));
}

function statusSaysApplied(workspace: Workspace): boolean {
  const outputs = workspace.status?.atProvider?.outputs ?? {};
  return conditionOf(workspace, 'Ready')?.status === 'True' || Object.keys(outputs).length > 0;
}
