import type { Workspace } from '../../api/model.ts';
import { fingerprint } from '../../common/digest.ts';
import { listSome } from '../../common/text.ts';
import type { PlanRequest, RelayResult } from '../../runner/protocol/plan.ts';
import { turnRelayOff } from '../../state/transitions/applied.ts';
import type { WorkspaceCache } from '../model/cache.ts';
import { type Steps, warningEvent } from '../model/findings.ts';
import type { Managed } from '../model/managed.ts';
import { isSettled } from '../model/predicates.ts';
import type { PreparedModule } from '../module/prepare.ts';

// When a plan may go through the relay. How that is done is up to the runner.

const DAY_MS = 24 * 60 * 60_000;
const MIN_LOOKBACK_MS = 30 * 60_000;
const MAX_PLANS_SKIPPED = 128;

/** How often a Workspace is planned, how long that may take, and how its last plans went. */
export interface PlanPace {
  pollMs: number;
  timeoutMs: number;
  cache: Pick<WorkspaceCache, 'plannedAt' | 'failedPlanOf' | 'relayFailures'>;
}

/** Has `plan` use the relay as far as this Workspace's last plans allow, and notes how that went. */
export async function* planWithRelay<Result extends { relayed: RelayResult }>(
  managed: Managed,
  { appliedInputsHash }: Pick<PreparedModule, 'appliedInputsHash'>,
  pace: PlanPace,
  plan: (relay: PlanRequest['relay']) => Steps<Result>,
): Steps<Result> {
  const { workspace, record } = managed;
  const { cache } = pace;
  const startedAt = Date.now();
  // A plan that fails through the relay is made twice, which a retry need not repeat.
  const isRetry = cache.failedPlanOf === appliedInputsHash;
  const isOff = record.value.relayOffFor === workspace.metadata.uid;
  cache.failedPlanOf = appliedInputsHash;
  const result = yield* plan(isOff || isRetry ? undefined : relayFor(workspace, pace, startedAt));
  cache.failedPlanOf = undefined;
  cache.plannedAt = startedAt;

  if (result.relayed === 'worked') cache.relayFailures = undefined;
  // A plan that had no time left for plain tofu shows only in its retry that the relay may have been the cause.
  if (result.relayed === 'failed' || isRetry) {
    const count = (cache.relayFailures?.count ?? 0) + 1;
    cache.relayFailures = { count, plansToSkip: Math.min(2 ** (count - 1) - 1, MAX_PLANS_SKIPPED) };
  }
  if (typeof result.relayed === 'object') {
    await record.update(turnRelayOff(workspace.metadata.uid));
    const changes = listSome(result.relayed.missed) || 'the state';
    yield warningEvent(
      'FastDriftChecksDisabled',
      `A fast drift check missed the changes to ${changes} that an ordinary plan found. All checks of this Workspace are ordinary plans from now on`,
    );
  }
  return result;
}

function relayFor(workspace: Workspace, { pollMs, timeoutMs, cache }: PlanPace, now: number): PlanRequest['relay'] {
  const createdAt = Date.parse(workspace.metadata.creationTimestamp ?? '') || 0;
  // After a restart we do not know when the last plan was.
  const plannedAt = cache.plannedAt ?? Math.max(createdAt, now - Math.max(3 * pollMs, MIN_LOOKBACK_MS));
  // An audit must leave time for the apply.
  if (isOrdinaryDue(workspace, plannedAt, now)) return { mode: 'audit', timeoutMs: timeoutMs / 3 };
  if (cache.relayFailures?.plansToSkip) {
    cache.relayFailures.plansToSkip--;
    return undefined;
  }
  // A drift check that hangs must leave time for plain tofu. Any other plan may need all the time there is.
  return { mode: 'trust', timeoutMs: isSettled(workspace) ? timeoutMs / 3 : undefined };
}

/** Whether the Workspace's time of day has come since then. Taken from the UID, it is spread out and needs no storing. */
export function isOrdinaryDue({ metadata }: Workspace, since: number, now: number): boolean {
  const timeOfDayMs = Number.parseInt(fingerprint(metadata.uid).slice(0, 12), 16) % DAY_MS;
  const dayOf = (time: number): number => Math.floor((time - timeOfDayMs) / DAY_MS);
  return dayOf(now) !== dayOf(since);
}
