import { fingerprint } from '../../common/digest.ts';
import { forwardAbort, Interruption } from '../../common/interruption.ts';
import type { Plan, PlanRequest, PlanResult } from '../protocol/plan.ts';
import type { Relay, RelayTarget } from '../relay/relay.ts';
import { REMOTE_BACKENDS } from '../tofu/backend.ts';
import type { RootModule } from './root-module.ts';

const RELAYED_GRACE_MS = 5000;

export interface FastCheckOptions {
  /** Absent with --no-fast-drift-checks. */
  relay: Relay | undefined;
  /** Told why the relay could not be used, which is no reason to fail. */
  onRelayFailure: (error: unknown) => void;
}

/** Gives nothing if the relay or the plan fails. */
type RelayedPlan = () => Promise<Plan | undefined>;

/** The plan that checks a module: a relayed one if that is allowed and finds no changes, and otherwise the ordinary one. */
export async function planCheck(
  module: RootModule,
  { fast }: PlanRequest,
  ordinary: () => Promise<Plan>,
  options: FastCheckOptions,
  signal: AbortSignal,
): Promise<Pick<PlanResult, 'check' | 'fastCheck'>> {
  const relayed = fast && (await relayFor(module, fast.timeoutMs, options, signal));
  if (!relayed) return { check: await ordinary(), fastCheck: undefined };
  if (fast.mode === 'audit') {
    const check = await ordinary();
    const isMissed = check.hasChanges && (await relayed())?.hasChanges === false;
    return { check, fastCheck: isMissed ? 'missed' : undefined };
  }
  const first = await relayed();
  if (first && !first.hasChanges) return { check: first, fastCheck: 'clean' };
  const check = await ordinary();
  return { check, fastCheck: check.hasChanges ? undefined : 'falseAlarm' };
}

async function relayFor(
  { workdir, tofu, initHashes, time }: RootModule,
  timeoutMs: number,
  { relay, onRelayFailure }: FastCheckOptions,
  signal: AbortSignal,
): Promise<RelayedPlan | undefined> {
  if (!relay || REMOTE_BACKENDS.includes(workdir.initialized?.backend ?? '')) return undefined;
  const giveUp = (error: unknown): undefined => {
    signal.throwIfAborted();
    onRelayFailure(error);
    return undefined;
  };
  const { directory, dataDirectory, env } = tofu;
  const target: RelayTarget = {
    directory,
    dataDirectory,
    env,
    scope: fingerprint(workdir.uid, initHashes.fingerprint),
  };
  const packages = await relay.select(target).catch(giveUp);
  if (!packages?.length) return undefined;
  return async () => {
    const stop = new AbortController();
    const unlink = forwardAbort(signal, stop);
    const timer = setTimeout(
      () => stop.abort(new Interruption('timeout', 'it took too long', RELAYED_GRACE_MS)),
      timeoutMs,
    );
    // Under its own name, so that it never takes the place of a plan that is going to be applied.
    const plan = (env: Record<string, string>): Promise<Plan> =>
      tofu.plan('plan', { signal: stop.signal, env, name: 'relayed' });
    try {
      return await time('relayed-plan', () => relay.run(target, packages, stop.signal, plan)).catch(giveUp);
    } finally {
      clearTimeout(timer);
      unlink();
    }
  };
}
