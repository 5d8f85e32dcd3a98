import { findCause } from '../errors.ts';
import { TofuError } from '../tofu/diagnostics.ts';
import { lockSignatures } from './liveness.ts';
import type { LockEvidence } from './record.ts';

export interface Lock {
  id: string;
  who: string;
  operation: string;
  /** NaN if tofu did not say. */
  createdAt: number;
  /** Some backends, such as pg, cannot name the holder, and describe the attempt that they refuse instead. */
  isOwnAttempt: boolean;
}

/** The lock that made a command fail, if that is what happened. */
export function lockBehind(error: unknown): Lock | undefined {
  const failure = findCause(error, TofuError);
  const text = failure?.diagnostics
    // The error of a resource may quote another tofu, which a provisioner ran.
    .flatMap(({ summary, detail, address }) => (address ? [] : `${summary}\n${detail}`))
    .find((each) => each.includes('Lock Info:') && !/^Error releasing/.test(each));
  const field = (name: string): string => text?.match(new RegExp(`^ +${name}: +(.*)$`, 'm'))?.[1]?.trim() ?? '';
  const [id, who] = [field('ID'), field('Who')];
  if (!failure || !id) return undefined;
  const [, day, time, zone] = field('Created').match(/^(\S+) (\S+) ([-+]\d{4})/) ?? [];
  const createdAt = Date.parse(`${day}T${time}${zone}`);
  const isOwnAttempt = createdAt >= failure.startedAt && lockSignatures(process.env).includes(who);
  // The cloud and remote backends have one lock for each workspace, and name it apart from the details.
  const remoteId = text?.match(/\(lock\s+ID:\s+"([^"]+)"\)/)?.[1];
  if (remoteId)
    return { id: remoteId, who: 'someone unknown', operation: 'a run', createdAt: Number.NaN, isOwnAttempt: false };
  return { id, who, operation: field('Operation'), createdAt, isOwnAttempt };
}

/** While our run held the lock nobody else could, so a lock from that span which is still there is that run's. */
export function isOurDeadLock(lock: Lock, evidence: LockEvidence | undefined): boolean {
  if (!evidence?.who.includes(lock.who)) return false;
  return Date.parse(evidence.from) <= lock.createdAt && lock.createdAt <= Date.parse(evidence.to);
}

const AGE_STEPS = Object.entries({
  'a week': 10_080,
  'a day': 1440,
  '6 hours': 360,
  'an hour': 60,
  '15 minutes': 15,
  '5 minutes': 5,
  'a minute': 1,
});

/** The age is coarse, or the status would be rewritten on every retry. */
export function describeLock({ id, who, operation, createdAt }: Lock, now: number): string {
  const [step] = AGE_STEPS.find(([, minutes]) => now - createdAt >= minutes * 60_000) ?? [];
  const age = step ? `over ${step}` : 'less than a minute';
  const since = Number.isNaN(createdAt) ? '' : ` since ${new Date(createdAt).toISOString()}, ${age} ago`;
  return `lock ${id} is held by ${who} for ${operation}${since}`;
}
