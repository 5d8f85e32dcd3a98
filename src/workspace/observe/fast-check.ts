import type { Workspace } from '../../api/model.ts';
import { pollIntervalMs } from '../../crossplane/annotations.ts';
import { fingerprint } from '../../digest.ts';
import { messageOf } from '../../errors.ts';
import { forwardAbort, Interruption } from '../../interruption.ts';
import type { Subject } from '../../relay/relay.ts';
import { turnRelayOff } from '../../state/transitions/applied.ts';
import { listSome } from '../../text.ts';
import { REMOTE_BACKENDS } from '../../tofu/backend.ts';
import { type Plan, subjectsOf } from '../../tofu/plan.ts';
import type { Pass, Site } from '../pass.ts';
import { isSettled } from '../standing.ts';
import type { Request } from '../steer/requests.ts';
import { isWrittenUnderAnother } from './rewrite.ts';

const DAY_MS = 24 * 60 * 60_000;
const MIN_LOOKBACK_MS = 30 * 60_000;
const MAX_CHECKS_SKIPPED = 128;
const RELAYED_GRACE_MS = 5000;

/** Gives nothing if the relay or the plan fails. */
type RelayedPlan = () => Promise<Plan | undefined>;

/** The plan that checks a Workspace: a relayed one if that finds no changes, and otherwise the ordinary one. */
export async function checkOf(
  pass: Pass,
  site: Site,
  replacing: Request | undefined,
  ordinary: () => Promise<Plan>,
): Promise<Plan> {
  const { workspace, memory } = pass;
  const now = Date.now();
  const relayed = !replacing && isDriftCheck(pass, site) ? await relayFor(pass, site) : undefined;
  const isDue = (): boolean => isOrdinaryDue(workspace, memory.checkedAt ?? now - lookbackMs(pass), now);
  let plan: Plan;
  if (!relayed) plan = await ordinary();
  else if (isDue()) plan = await audit(pass, relayed, ordinary);
  else plan = await relayFirst(pass, relayed, ordinary);
  memory.checkedAt = now;
  return plan;
}

/** Whether the last check found these same inputs applied, and nothing has been applied or asked for since. */
function isDriftCheck(pass: Pass, site: Site): boolean {
  const { workspace, memory, record, permissions } = pass;
  const lastClean = permissions.observeOnly ? memory.observed : record.value.applied;
  return (
    isSettled(workspace) &&
    !memory.unsettled &&
    lastClean === site.desired &&
    !isWrittenUnderAnother(record.value, site, permissions)
  );
}

async function relayFor(pass: Pass, { tofu, directory, fingerprint: files }: Site): Promise<RelayedPlan | undefined> {
  const { services, workspace, workdir, record, signal, log, redactor } = pass;
  const { relay, metrics } = services;
  const { uid } = workspace.metadata;
  if (!relay || record.value.relayOffFor === uid) return undefined;
  if (REMOTE_BACKENDS.includes(workdir.initialized?.backend ?? '')) return undefined;
  const giveUp = (error: unknown): undefined => {
    signal.throwIfAborted();
    log.debug({ problem: redactor.mask(messageOf(error)) }, 'fast drift check failed');
    return undefined;
  };
  const { dataDirectory, env } = tofu;
  const subject: Subject = { directory, dataDirectory, env, scope: fingerprint(uid, files) };
  const packages = await relay.select(subject).catch(giveUp);
  if (!packages?.length) return undefined;
  return async () => {
    // A relay that hangs must leave time for the ordinary plan.
    const stop = new AbortController();
    const unlink = forwardAbort(signal, stop);
    const timer = setTimeout(
      () => stop.abort(new Interruption('timeout', 'it took too long', RELAYED_GRACE_MS)),
      pass.timeoutMs / 3,
    );
    // Under its own name, so that it never takes the place of a plan that is going to be applied.
    const plan = (env: Record<string, string>): Promise<Plan> =>
      tofu.plan('plan', { signal: stop.signal, env, name: 'relayed' });
    try {
      return await metrics.time('relayed-plan', () => relay.run(subject, packages, stop.signal, plan)).catch(giveUp);
    } finally {
      clearTimeout(timer);
      unlink();
    }
  };
}

async function relayFirst({ memory }: Pass, relayed: RelayedPlan, ordinary: () => Promise<Plan>): Promise<Plan> {
  const { falseAlarms } = memory;
  if (falseAlarms && falseAlarms.checksToSkip > 0) {
    falseAlarms.checksToSkip--;
    return ordinary();
  }
  const fast = await relayed();
  if (fast && !fast.hasChanges) {
    memory.falseAlarms = undefined;
    return fast;
  }
  const plan = await ordinary();
  if (!plan.hasChanges) {
    // A module that never works through the relay must not pay for two plans at every check.
    const count = (falseAlarms?.count ?? 0) + 1;
    memory.falseAlarms = { count, checksToSkip: Math.min(2 ** (count - 1) - 1, MAX_CHECKS_SKIPPED) };
  }
  return plan;
}

/** The ordinary plan, and the end of fast checks for a Workspace in which the relay misses what that plan finds. */
async function audit(pass: Pass, relayed: RelayedPlan, ordinary: () => Promise<Plan>): Promise<Plan> {
  const plan = await ordinary();
  if (!plan.hasChanges || (await relayed())?.hasChanges !== false) return plan;
  await pass.record.update(turnRelayOff(pass.workspace.metadata.uid));
  const missed = listSome(subjectsOf(plan)) || 'the state';
  pass.findings.events.push({
    type: 'Warning',
    reason: 'FastDriftChecksDisabled',
    message: `A fast drift check missed the changes to ${missed} that an ordinary plan found. All checks of this Workspace are ordinary plans from now on`,
  });
  return plan;
}

/** Whether the Workspace's time of day has come since then. Taken from the UID, it is spread out and needs no storing. */
export function isOrdinaryDue({ metadata, status }: Workspace, since: number, now: number): boolean {
  const timeOfDayMs = Number.parseInt(fingerprint(metadata.uid).slice(0, 12), 16) % DAY_MS;
  const dayOf = (time: number): number => Math.floor((time - timeOfDayMs) / DAY_MS);
  // A restart can come between an apply and the check that verifies it.
  const appliedAt = Date.parse(status?.atProvider?.lastApply?.finishedAt ?? '');
  return dayOf(now) !== dayOf(since) || (appliedAt > since && appliedAt <= now);
}

/** How long ago the last check before a restart is taken to have been. */
function lookbackMs({ workspace, services }: Pass): number {
  return Math.max(3 * (pollIntervalMs(workspace) ?? services.settings.pollMs), MIN_LOOKBACK_MS);
}
