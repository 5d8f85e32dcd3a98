import { findCause, messageOf } from '../../common/errors.ts';
import { Interruption } from '../../common/interruption.ts';
import { NotAllowed } from '../../policy/engine/allow-lists.ts';
import type { Lock, Problem } from '../protocol/problem.ts';
import { lockSignatures } from '../system/liveness.ts';
import { TofuError } from './diagnostics.ts';

const STALE_PLAN = /^Saved plan (is stale|does not match)/;
const REFUSED_PUSH = /cannot (import state with|overwrite existing state)/;

/** An error as plain data, with a field for each thing that the reconciler acts on. */
export function problemOf(error: unknown): Problem {
  const failure = findCause(error, TofuError);
  const refused = failure?.match(STALE_PLAN) ? 'stalePlan' : failure?.match(REFUSED_PUSH) ? 'pushedState' : undefined;
  return {
    message: messageOf(error),
    interruption: findCause(error, Interruption)?.kind,
    tofu: failure && { lock: lockBehind(failure), refused },
    violations: findCause(error, NotAllowed)?.violations,
  };
}

/** The lock that made a command fail, if that is what happened. */
function lockBehind(failure: TofuError): Lock | undefined {
  const text = failure.diagnostics
    // The error of a resource may quote another tofu, which a provisioner ran.
    .flatMap(({ summary, detail, address }) => (address ? [] : `${summary}\n${detail}`))
    .find((each) => each.includes('Lock Info:') && !/^Error releasing/.test(each));
  const field = (name: string): string => text?.match(new RegExp(`^ +${name}: +(.*)$`, 'm'))?.[1]?.trim() ?? '';
  const [id, who] = [field('ID'), field('Who')];
  if (!id) return undefined;
  const [, day, time, zone] = field('Created').match(/^(\S+) (\S+) ([-+]\d{4})/) ?? [];
  const parsed = Date.parse(`${day}T${time}${zone}`);
  const createdAt = Number.isNaN(parsed) ? undefined : parsed;
  const isOwnAttempt = (createdAt ?? 0) >= failure.startedAt && lockSignatures(process.env).includes(who);
  // The cloud and remote backends have one lock for each workspace, and name it apart from the details.
  const remoteId = text?.match(/\(lock\s+ID:\s+"([^"]+)"\)/)?.[1];
  if (remoteId)
    return { id: remoteId, who: 'someone unknown', operation: 'a run', createdAt: undefined, isOwnAttempt: false };
  return { id, who, operation: field('Operation'), createdAt, isOwnAttempt };
}
