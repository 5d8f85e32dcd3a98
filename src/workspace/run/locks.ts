import { UNLOCK } from '../../api/annotations.ts';
import { wrapError } from '../../common/errors.ts';
import { annotation } from '../../crossplane/annotations.ts';
import { Failure } from '../../crossplane/failure.ts';
import { kubeTime } from '../../kube/objects.ts';
import type { TofuClient } from '../../runner/protocol/client.ts';
import { type Lock, tofuProblemOf } from '../../runner/protocol/problem.ts';
import type { LockEvidence } from '../../state/record/record.ts';
import { normalEvent, type Steps } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import { Blocked, type Outcome } from '../model/outcome.ts';

const FRESH_LOCK_MS = 10_000;
const UNKNOWN_HOLDER =
  'the state is locked, and the holder is unknown, because the backend does not say. With pg, the lock ends with the database session that has it';
const AGES_IN_MINUTES = Object.entries({
  'a week': 10_080,
  'a day': 1440,
  '6 hours': 360,
  'an hour': 60,
  '15 minutes': 15,
  '5 minutes': 5,
  'a minute': 1,
});

/** For a `catch`. If the error is a backend's lock, releases the lock where that is known to be right. */
export async function* handleLockError(
  { workspace, record }: Managed,
  tofu: TofuClient,
  error: unknown,
): Steps<Outcome> {
  const lock = tofuProblemOf(error)?.lock;
  if (!lock || lock.operation === 'init') throw explainInitLock(error);
  const stage = error instanceof Failure ? error.stage : 'observe';
  if (lock.isOwnAttempt) throw new Failure(stage, new Blocked('StateLocked', UNKNOWN_HOLDER, { lock: {} }));
  const isRequested = annotation(workspace, UNLOCK)?.trim() === lock.id;
  if (!isRequested && !isOurDeadLock(lock, record.value.lockEvidence)) {
    const remedy = `If that run is over, annotate the Workspace with ${UNLOCK}=${lock.id}`;
    throw new Failure(stage, lockedBy(lock, lock.id, remedy));
  }
  await wrapError(`cannot release the state: ${describeLock(lock, Date.now())}`, () => tofu.unlock(lock.id));
  const why = isRequested ? 'as the annotation asks' : 'which an earlier run of this Workspace left behind';
  yield normalEvent('StateUnlocked', `Released lock ${lock.id}, ${why}`);
  return { next: 'retry' };
}

/** A backend locks in order to create an empty state. force-unlock would first try the same, and meet the same lock. */
export function explainInitLock(error: unknown): unknown {
  const lock = tofuProblemOf(error)?.lock;
  if (lock?.operation !== 'init') return error;
  // Workspaces that begin together on one backend take this lock in turn, each for a moment.
  if (lock.isOwnAttempt) return new Failure('connect', UNKNOWN_HOLDER);
  if (Date.now() - (lock.createdAt ?? 0) < FRESH_LOCK_MS) return error;
  const remedy =
    'If it stays, tofu cannot release it: remove it in the backend (for kubernetes, the Lease lock-tfstate-* whose holder is that ID)';
  return new Failure('connect', lockedBy(lock, undefined, remedy));
}

/** While our run held the lock nobody else could, so a lock from that span which is still there is that run's. */
export function isOurDeadLock({ who, createdAt = 0 }: Lock, evidence: LockEvidence | undefined): boolean {
  if (!evidence?.who.includes(who)) return false;
  return Date.parse(evidence.from) <= createdAt && createdAt <= Date.parse(evidence.to);
}

function lockedBy(lock: Lock, id: string | undefined, remedy: string): Blocked {
  const { who, operation, createdAt } = lock;
  const hold = { lock: { id, who, operation, createdAt: createdAt ? kubeTime(new Date(createdAt)) : undefined } };
  return new Blocked('StateLocked', `the state is locked: ${describeLock(lock, Date.now())}. ${remedy}`, hold);
}

/** The age is coarse, or the status would be rewritten on every retry. */
function describeLock({ id, who, operation, createdAt }: Lock, now: number): string {
  const held = `lock ${id} is held by ${who} for ${operation}`;
  if (createdAt === undefined) return held;
  const [age] = AGES_IN_MINUTES.find(([, minutes]) => now - createdAt >= minutes * 60_000) ?? [];
  return `${held} since ${new Date(createdAt).toISOString()}, ${age ? `over ${age}` : 'less than a minute'} ago`;
}
