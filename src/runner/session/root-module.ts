import type { TimedPhase } from '../protocol/events.ts';
import type { ModuleSpec } from '../protocol/module.ts';
import type { Purpose } from '../protocol/plan.ts';
import type { Relay } from '../relay/relay.ts';
import type { Tofu } from '../tofu/tofu.ts';
import type { ProviderStore } from '../workdir/provider-store.ts';
import type { Workdir } from '../workdir/workdir.ts';

/** Runs `work`, and reports how long it took. */
export type Timer = <T>(phase: TimedPhase, work: () => Promise<T>) => Promise<T>;

/** A module whose files are in place, with the tofu that runs it. */
export interface RootModule {
  spec: ModuleSpec;
  workdir: Workdir;
  tofu: Tofu;
  /** Hashes of all that init reads, and of all but the variables. The directory's notes have them by these names. */
  initHashes: { fingerprint: string; setup: string };
  providers: ProviderStore;
  /** Absent with --no-fast-drift-checks. */
  relay: Relay | undefined;
  relaysApplies: boolean;
  time: Timer;
  /** Adds a line to what tofu has printed. */
  log: (operation: string, text: string) => void;
  /** Writes to the provider's own log. */
  debug: (text: string) => void;
}

/** The plan of a destroy counts in neither of the phases of plans. */
export function timePlan<T>(
  { time }: RootModule,
  purpose: Purpose,
  phase: TimedPhase,
  work: () => Promise<T>,
): Promise<T> {
  return purpose === 'destroy' ? work() : time(phase, work);
}
