import { type Counts, formatCounts } from '../api/counts.ts';
import { oneLine } from './printable.ts';
import { type Line, type Span, type Style, styled } from './terminal.ts';

const AGE_UNITS = Object.entries({ d: 86_400, h: 3600, m: 60 });
const STYLES: [RegExp, Style][] = [
  [/^(True|NoChanges|Succeeded|current|create|import)$/, 'green'],
  [
    /^(False|ApplyFailed|RetriesExhausted|ReconcileError|PolicyDenied|Failed|Interrupted|State\w+|delete|replace|errored)$/,
    'red',
  ],
  [/^(Applying|Planning|Running)$/, 'cyan'],
];

/** Columns as kubectl lays them out. */
export function table(rows: Span[][], indent = ''): Line[] {
  const cells = rows.map((row) =>
    row.map((cell) =>
      typeof cell === 'string' ? { text: oneLine(cell), style: undefined } : { ...cell, text: oneLine(cell.text) },
    ),
  );
  const widths: number[] = [];
  for (const row of cells)
    for (const [column, { text }] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, text.length);
  return cells.map((row) => [
    indent,
    ...row.flatMap((cell, column) =>
      column === row.length - 1 ? [cell] : [cell, ' '.repeat((widths[column] ?? 0) - cell.text.length + 3)],
    ),
  ]);
}

/** A status, reason, result or action in the colour of its meaning. */
export function signal(word: string | undefined): Span {
  return word ? styled(STYLES.find(([pattern]) => pattern.test(word))?.[1] ?? 'yellow', word) : '-';
}

export function age(time: string | undefined, now = Date.now()): string {
  const seconds = Math.max(0, Math.floor((now - Date.parse(time ?? '')) / 1000));
  if (Number.isNaN(seconds)) return '-';
  const [unit, size] = AGE_UNITS.find(([, each]) => seconds >= 2 * each) ?? ['s', 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

export function counts(run: Partial<Counts>): string {
  return run.add === undefined ? '-' : formatCounts(run);
}

export function linesOf(text: string): string[] {
  return text === '' ? [] : text.replace(/\n$/, '').split('\n');
}

export function progressBar(done: number, total: number): string {
  const width = 20;
  const filled = total > 0 ? Math.round((Math.min(done, total) / total) * width) : 0;
  return `[${'#'.repeat(filled).padEnd(width, '.')}] ${Math.min(done, total)}/${total}`;
}
