// What to do as the container nears its memory limit. Since Kubernetes 1.28, reaching it kills every process at once.

/** Shares of the limit. */
const START_BELOW = 0.75;
const INTERRUPT_PLANS_AT = 0.85;
const INTERRUPT_APPLIES_AT = 0.92;
/** One run alone endangers no other, so it gets all that can be spared. */
const INTERRUPT_LONE_RUN_AT = 0.95;
const KILL_AT = 0.97;

export interface Usage {
  isApplying: boolean;
  isInterrupted: boolean;
  /** It is a preview, and a real run is at work or waits. */
  makesWay?: boolean | undefined;
  /** Of the limit, for all its processes. */
  share: number;
}

export function isNearLimit(share: number): boolean {
  return share >= START_BELOW;
}

/** `kill` is for the run's largest process alone. If that is a plugin, tofu still saves its state. */
export function reliefFor<Run extends Usage>(
  share: number,
  runs: Run[],
): { action: 'interrupt' | 'kill'; run: Run } | undefined {
  const byDispensability = runs
    .filter((run) => run.share > 0)
    .sort((a, b) => Number(a.isApplying) - Number(b.isApplying) || b.share - a.share);
  const preview = byDispensability.find(({ makesWay, isInterrupted }) => makesWay && !isInterrupted);
  if (preview && isNearLimit(share)) return { action: 'interrupt', run: preview };
  const [first] = byDispensability;
  if (first?.isInterrupted && share >= KILL_AT) return { action: 'kill', run: first };
  const run = byDispensability.find(({ isInterrupted }) => !isInterrupted);
  // What an interrupted run holds is about to be free.
  const lasting = byDispensability.reduce((rest, each) => rest - (each.isInterrupted ? each.share : 0), share);
  const threshold =
    runs.length === 1 ? INTERRUPT_LONE_RUN_AT : run?.isApplying ? INTERRUPT_APPLIES_AT : INTERRUPT_PLANS_AT;
  return run && lasting >= threshold ? { action: 'interrupt', run } : undefined;
}
