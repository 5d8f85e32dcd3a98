import type { RunSummary } from '../state/history.ts';
import { age, signal, table } from './layout.ts';
import { LogFollower } from './log-follower.ts';
import { pollUntil } from './polling.ts';
import { isApplying } from './predicates.ts';
import { coversLastApply, ENTRY_DELAY_MS, findRun, readRuns } from './runs.ts';
import type { Target } from './target.ts';

export async function logs(target: Target, { run, follow }: { run?: number; follow?: boolean }): Promise<void> {
  if (follow && !run && isApplying(target.workspace)) return followRun(target, await sequenceToFollow(target));
  const entry = await findRun(target, run);
  if (follow && entry.summary.result === 'Running') return followRun(target, entry.summary.sequence);
  new LogFollower(target, entry.summary.sequence).show(entry);
  describe(target, entry.summary);
}

/** The run that is going on, or else the next. */
export async function sequenceToFollow(target: Target): Promise<number> {
  const [latest] = await readRuns(target);
  return (latest?.summary.sequence ?? 0) + (latest?.summary.result === 'Running' ? 0 : 1);
}

async function followRun(target: Target, sequence: number): Promise<void> {
  const follower = new LogFollower(target, sequence);
  let applyingAt = performance.now();
  await pollUntil(async () => {
    if ((await follower.advance()) || !(await target.refresh())) return true;
    if (isApplying(target.workspace)) {
      applyingAt = performance.now();
      follower.showProgress();
    }
    // An apply that met a lock leaves no entry.
    return performance.now() - applyingAt > ENTRY_DELAY_MS;
  });
  if (follower.latest) describe(target, follower.latest);
}

/** Prints the rest of the log of an apply that the status reports as over. */
export async function drain(target: Target, follower: LogFollower): Promise<void> {
  await pollUntil(async () => {
    if (!follower.latest || !coversLastApply(follower.latest, target.workspace)) await follower.advance();
    return follower.latest !== undefined && coversLastApply(follower.latest, target.workspace);
  }, ENTRY_DELAY_MS);
}

function describe({ terminal }: Target, run: RunSummary): void {
  const { sequence, operation, result, startedAt, error, unrecorded = [] } = run;
  terminal.note([`Run ${sequence} (${operation}, began ${age(startedAt)} ago): `, signal(result)]);
  if (error) terminal.note(error);
  if (unrecorded.length === 0) return;
  const rows = unrecorded.map(({ address, id }) => [address, id ?? '(no ID: its creation never ended)']);
  terminal.note('It may have made these without recording them:', ...table(rows, '  '));
}
