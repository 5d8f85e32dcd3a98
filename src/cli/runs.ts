import { describeApprover } from '../api/approver.ts';
import type { Workspace } from '../api/model.ts';
import { formatDuration } from '../common/duration.ts';
import { wrapError } from '../common/errors.ts';
import { truncate } from '../common/text.ts';
import { type HistoryEntry, RUNS_KEPT, type RunSummary } from '../state/history.ts';
import { age, counts, signal, table } from './layout.ts';
import type { Format } from './list.ts';
import { pollUntil } from './polling.ts';
import type { Target } from './target.ts';
import type { Span } from './terminal.ts';

/** A run's entry is completed after its status is written. */
export const ENTRY_DELAY_MS = 10_000;

export async function history(target: Target, { output }: Format): Promise<void> {
  const { terminal } = target;
  const runs = (await readRuns(target)).map(({ summary }) => summary);
  if (output) return terminal.printJson(runs);
  if (runs.length === 0) return terminal.note(noRuns(target));
  const header = ['RUN', 'OPERATION', 'RESULT', 'CHANGES', 'AGE', 'TOOK', 'REVISION', 'PLAN', 'APPROVED-BY'];
  terminal.print(table([header, ...runs.map(rowOf)]));
}

/** Newest first. */
export async function readRuns(target: Target): Promise<HistoryEntry[]> {
  const endedAt = Date.parse(target.workspace.status?.atProvider?.lastApply?.finishedAt ?? '') || 0;
  const read = (): Promise<HistoryEntry[]> =>
    wrapError(`cannot read the runs of Workspace ${target.key}`, () => target.history.runs());
  let runs = await read();
  const isComplete = (): boolean => runs.some(({ summary }) => coversLastApply(summary, target.workspace));
  if (isComplete() || Date.now() - endedAt > ENTRY_DELAY_MS) return runs;
  await pollUntil(async () => {
    runs = await read();
    return isComplete();
  }, ENTRY_DELAY_MS);
  return runs;
}

/** Whether this is the finished entry of the status's last apply, or a later one. */
export function coversLastApply({ startedAt, planId, result }: RunSummary, { status }: Workspace): boolean {
  const last = status?.atProvider?.lastApply;
  if (!last || startedAt > last.startedAt) return true;
  return startedAt === last.startedAt && planId === last.planId && result !== 'Running';
}

/** The run of that number, or the latest. */
export async function findRun(target: Target, sequence: number | undefined): Promise<HistoryEntry> {
  const runs = await readRuns(target);
  const entry = sequence ? runs.find(({ summary }) => summary.sequence === sequence) : runs[0];
  if (entry) return entry;
  if (runs.length === 0) throw new Error(noRuns(target));
  const kept = runs.map(({ summary }) => summary.sequence).join(', ');
  throw new Error(`Workspace ${target.key} has no run ${sequence}; up to ${RUNS_KEPT} are kept, and it has ${kept}`);
}

function noRuns({ key, workspace, cluster }: Target): string {
  const where = workspace.metadata.namespace ? '' : ` in ${cluster.options.stateNamespace} (--state-namespace)`;
  return `no runs of Workspace ${key} are kept${where}; only one in which tofu changed something or failed is`;
}

function rowOf(run: RunSummary): Span[] {
  const tookMs = Date.parse(run.finishedAt ?? '') - Date.parse(run.startedAt);
  return [
    String(run.sequence),
    run.operation,
    signal(run.result),
    counts(run),
    age(run.startedAt),
    Number.isNaN(tookMs) ? '-' : tookMs < 1000 ? '<1s' : formatDuration(tookMs),
    truncate(run.revision ?? '-', 20),
    run.planId ?? '-',
    describeApprover(run) ?? '-',
  ];
}
