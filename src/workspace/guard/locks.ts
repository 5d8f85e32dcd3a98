import { UNLOCK } from '../../api/annotations.ts';
import { annotation } from '../../crossplane/annotations.ts';
import { Failure } from '../../crossplane/failure.ts';
import { explain } from '../../errors.ts';
import { kubeTime } from '../../objects.ts';
import { describeLock, isOurDeadLock, type Lock, lockBehind } from '../../state/locks.ts';
import type { HoldDetails, Outcome, Pass, Site } from '../pass.ts';
import { Blocked } from './blocked.ts';

const FRESH_LOCK_MS = 10_000;
const UNKNOWN_HOLDER =
  'the state is locked, and the holder is unknown, because the backend does not say. With pg, the lock ends with the database session that has it';

/** Runs `work`. If a backend lock stops it, releases the lock where that is known to be right, and starts over. */
export async function pastLocks(pass: Pass, { tofu }: Site, work: () => Promise<Outcome>): Promise<Outcome> {
  try {
    return await work();
  } catch (error) {
    const lock = lockBehind(error);
    if (!lock) throw error;
    refuseInitLock(error);
    const stage = error instanceof Failure ? error.stage : 'observe';
    if (lock.isOwnAttempt) throw new Failure(stage, new Blocked('StateLocked', UNKNOWN_HOLDER, { lock: {} }));
    const isRequested = annotation(pass.workspace, UNLOCK)?.trim() === lock.id;
    if (!isRequested && !isOurDeadLock(lock, pass.record.value.lockEvidence))
      throw new Failure(
        stage,
        lockedBy(lock, lock.id, `If that run is over, annotate the Workspace with ${UNLOCK}=${lock.id}`),
      );
    await explain(`cannot release the state: ${describeLock(lock, Date.now())}`, () =>
      tofu.forceUnlock(lock.id, pass.signal),
    );
    const why = isRequested ? 'as the annotation asks' : 'which an earlier run of this Workspace left behind';
    pass.findings.events.push({ type: 'Normal', reason: 'StateUnlocked', message: `Released lock ${lock.id}, ${why}` });
    return { next: 'retry' };
  }
}

/** A backend locks in order to create an empty state. force-unlock would first try the same, and meet the same lock. */
export function refuseInitLock(error: unknown): void {
  const lock = lockBehind(error);
  if (lock?.operation !== 'init') return;
  // Workspaces that begin together on one backend take this lock in turn, each for a moment.
  if (lock.isOwnAttempt) throw new Failure('connect', UNKNOWN_HOLDER);
  if (Date.now() - lock.createdAt < FRESH_LOCK_MS) throw error;
  const remedy =
    'If it stays, tofu cannot release it: remove it in the backend (for kubernetes, the Lease lock-tfstate-* whose holder is that ID)';
  throw new Failure('connect', lockedBy(lock, undefined, remedy));
}

function lockedBy(lock: Lock, id: string | undefined, remedy: string): Blocked {
  const { who, operation, createdAt } = lock;
  const hold: HoldDetails = {
    lock: { id, who, operation, createdAt: createdAt ? kubeTime(new Date(createdAt)) : undefined },
  };
  return new Blocked('StateLocked', `the state is locked: ${describeLock(lock, Date.now())}. ${remedy}`, hold);
}
