import { gunzipSync } from 'node:zlib';
import type { Workspace } from '../api/model.ts';
import type { PlanStatus, ViolationStatus } from '../api/steering-schema.ts';
import type { AtProvider } from '../api/workspace-schema.ts';
import { messageOf } from '../common/errors.ts';
import { parseExact } from '../common/json.ts';
import { describeViolation } from '../policy/engine/rules.ts';
import type { HistoryEntry } from '../state/history.ts';
import { PENDING_PLAN } from '../state/history.ts';
import { adviceLines, advise } from './advice.ts';
import { isForbidden } from './cluster.ts';
import { linesOf, signal, table } from './layout.ts';
import type { Format } from './list.ts';
import { hasFailed, isApplying, isBehind, isPaused, reasonOf } from './predicates.ts';
import { oneLine } from './printable.ts';
import { findRun } from './runs.ts';
import type { Target } from './target.ts';
import { type Line, type Style, styled } from './terminal.ts';

const LINE_STYLES: [RegExp, Style][] = [
  [/^\s*(-|-\/\+|\+\/-) |# forces replacement|^\s*# .* (must be replaced|will be (destroyed|replaced))/, 'red'],
  [/^\s*\+ /, 'green'],
  [/^\s*~ /, 'yellow'],
  [/^ {2}# |^Plan: /, 'bold'],
];

export interface ShownPlan extends PlanStatus {
  /** As tofu prints it, if it is at hand. */
  text: string | undefined;
}

export async function plan(target: Target, { run, output }: Format & { run?: number }): Promise<void> {
  if (run) return planOfRun(target, run, output);
  const { terminal, workspace } = target;
  const { plan: pending, entry } = (await readPending(target)) ?? {};
  // No plan is good news only if a check has found none.
  if (!pending && (reasonOf(workspace) !== 'NoChanges' || hasFailed(workspace))) {
    terminal.note(...adviceLines(advise(target)));
    throw new Error(`Workspace ${target.key} has no plan to show`);
  }
  const { failedChecks } = workspace.status?.atProvider ?? {};
  if (output) terminal.printJson(pending ? { ...pending, failedChecks, planJson: planJsonIn(entry) } : null);
  else terminal.print(pending ? planLines(pending) : ['No changes, as of the last check.']);
  if (!output) terminal.print(failedCheckLines(workspace));
  warnIfOutdated(target);
  if (!output && pending && !isApplying(workspace)) {
    const advice = advise(target);
    const steps = advice.steps.filter(({ command }) => command !== target.command('plan'));
    terminal.note('', ...adviceLines({ ...advice, steps }));
  }
}

async function planOfRun(target: Target, run: number, output: Format['output']): Promise<void> {
  const { summary, plan: text } = await findRun(target, run);
  if (output) return target.terminal.printJson({ ...summary, text });
  if (!text) {
    const why = summary.result === 'Running' ? 'it is kept once the run ends' : 'none was saved';
    throw new Error(`run ${run} has no plan: ${why}. For its log: ${target.command('logs', '--run', String(run))}`);
  }
  target.terminal.print(coloured(text));
}

/** The plan in the status, with the text of that plan and no other. */
export async function pendingPlan(target: Target): Promise<ShownPlan | undefined> {
  return (await readPending(target))?.plan;
}

async function readPending({
  workspace,
  history,
  terminal,
}: Target): Promise<{ plan: ShownPlan; entry?: HistoryEntry } | undefined> {
  const status = workspace.status?.atProvider?.plan;
  if (!status) return undefined;
  try {
    const entry = await history.read(PENDING_PLAN);
    if (entry?.plan && entry.summary.planId === status.id) return { plan: { ...status, text: entry.plan }, entry };
    const hint = workspace.metadata.namespace || isApplying(workspace) ? '' : ' (is --state-namespace right?)';
    terminal.note(`The text of this plan is not kept${hint}, so only its resources are shown.`);
  } catch (error) {
    if (!isForbidden(error)) throw error;
    terminal.note(`Only the resources of this plan are shown: ${messageOf(error)}`);
  }
  return { plan: { ...status, text: undefined } };
}

/** Null if it was too large to keep, or may not be read. */
export function planJsonIn(entry: HistoryEntry | undefined): unknown {
  return entry?.planJson ? parseExact(gunzipSync(entry.planJson).toString()) : null;
}

export function violationLines(violations: ViolationStatus[] = []): Line[] {
  return violations.map((each) => [
    styled(each.effect === 'Deny' ? 'red' : 'yellow', `${each.effect}: `),
    oneLine(describeViolation(each)),
  ]);
}

export function failedCheckLines({ status }: Workspace): Line[] {
  return checkLines(status?.atProvider?.failedChecks);
}

export function checkLines(failedChecks: AtProvider['failedChecks'] = []): Line[] {
  return failedChecks.flatMap(({ address, message }) => [
    styled('yellow', `${address} fails:`),
    ...linesOf(message).map((line) => `  ${line}`),
  ]);
}

export function warnIfOutdated(target: Target): void {
  const { workspace, terminal } = target;
  if (isPaused(workspace)) terminal.note('The Workspace is paused, so this may be out of date.');
  else if (isBehind(workspace))
    terminal.note(`The spec has changed since. For a new plan: ${target.command('reconcile', '--wait')}`);
}

/** Ends with the list from the status, which puts deletions first and which a long text cannot bury. */
export function planLines({ id, summary, resources, omitted, violations, text }: ShownPlan): Line[] {
  const rows = resources.map(({ action, address }) => [signal(action), address]);
  return [
    ...(text ? [...coloured(text), ''] : []),
    styled('bold', `Plan${id ? ` ${id}` : ''}: ${summary}`),
    ...table(rows, '  '),
    ...(omitted > 0 ? [`  and ${omitted} more`] : []),
    ...violationLines(violations),
  ];
}

function coloured(text: string): Line[] {
  return linesOf(text.replace(/^\n+/, '').trimEnd()).map((line) =>
    styled(LINE_STYLES.find(([pattern]) => pattern.test(line))?.[1], line),
  );
}
