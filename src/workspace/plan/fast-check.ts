import type { Workspace } from '../../api/model.ts';
import { fingerprint } from '../../common/digest.ts';
import { listSome } from '../../common/text.ts';
import { type PlanRequest, type PlanResult, subjectsOf } from '../../runner/protocol/plan.ts';
import { turnRelayOff } from '../../state/transitions/applied.ts';
import type { WorkspaceCache } from '../model/cache.ts';
import { type Steps, warningEvent } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import { isSettled } from '../model/predicates.ts';
import type { PreparedModule } from '../module/prepare.ts';
import { isWrittenUnderAnother } from './rewrite.ts';

// When a check may be a fast one. How that is done is up to the runner.

const DAY_MS = 24 * 60 * 60_000;
const MIN_LOOKBACK_MS = 30 * 60_000;
const MAX_CHECKS_SKIPPED = 128;

/** How often a Workspace is checked, how long that may take, and how its last checks went. */
export interface CheckPace {
  pollMs: number;
  timeoutMs: number;
  cache: Pick<WorkspaceCache, 'checkedAt' | 'falseAlarms' | 'unsettled' | 'observedInputsHash'>;
}

export function fastCheckFor(
  { workspace, record, permissions }: Managed,
  module: PreparedModule,
  { pollMs, timeoutMs, cache }: CheckPace,
  now: number,
): PlanRequest['fast'] {
  const lastClean = permissions.observeOnly ? cache.observedInputsHash : record.value.appliedInputsHash;
  const isDriftCheck =
    isSettled(workspace) &&
    !cache.unsettled &&
    lastClean === module.appliedInputsHash &&
    !isWrittenUnderAnother(record.value, module, permissions);
  if (!isDriftCheck || record.value.relayOffFor === workspace.metadata.uid) return undefined;
  // After a restart we do not know when the last check was.
  const checkedAt = cache.checkedAt ?? now - Math.max(3 * pollMs, MIN_LOOKBACK_MS);
  const mode = isOrdinaryDue(workspace, checkedAt, now) ? 'audit' : 'trust';
  if (mode === 'trust' && cache.falseAlarms?.checksToSkip) {
    cache.falseAlarms.checksToSkip--;
    return undefined;
  }
  // A fast check that hangs must leave time for the ordinary plan.
  return { mode, timeoutMs: timeoutMs / 3 };
}

export async function* noteFastCheck(
  { workspace, record }: Managed,
  { check, fastCheck }: PlanResult,
  cache: CheckPace['cache'],
  startedAt: number,
): Steps<void> {
  cache.checkedAt = startedAt;
  if (fastCheck === 'clean') cache.falseAlarms = undefined;
  if (fastCheck === 'falseAlarm') {
    // A module whose fast check never works must not pay for two plans at every check.
    const count = (cache.falseAlarms?.count ?? 0) + 1;
    cache.falseAlarms = { count, checksToSkip: Math.min(2 ** (count - 1) - 1, MAX_CHECKS_SKIPPED) };
  }
  if (fastCheck !== 'missed') return;
  await record.update(turnRelayOff(workspace.metadata.uid));
  const problem = `A fast drift check missed the changes to ${listSome(subjectsOf(check)) || 'the state'} that an ordinary plan found`;
  yield warningEvent(
    'FastDriftChecksDisabled',
    `${problem}. All checks of this Workspace are ordinary plans from now on`,
  );
}

/** Whether the Workspace's time of day has come since then. Taken from the UID, it is spread out and needs no storing. */
export function isOrdinaryDue({ metadata, status }: Workspace, since: number, now: number): boolean {
  const timeOfDayMs = Number.parseInt(fingerprint(metadata.uid).slice(0, 12), 16) % DAY_MS;
  const dayOf = (time: number): number => Math.floor((time - timeOfDayMs) / DAY_MS);
  // A restart can come between an apply and the check that verifies it.
  const appliedAt = Date.parse(status?.atProvider?.lastApply?.finishedAt ?? '');
  return dayOf(now) !== dayOf(since) || (appliedAt > since && appliedAt <= now);
}
