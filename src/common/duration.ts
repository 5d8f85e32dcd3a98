const UNIT_MS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
  w: 604_800_000,
};
// Go takes both the micro sign and the Greek mu.
const TERM = /(\d+\.?\d*|\.\d+)(ns|us|\u00b5s|\u03bcs|ms|s|m|h|d|w)/g;

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Milliseconds of a Go duration such as `1h30m`, with days and weeks as well; undefined if it is none. */
export function parseDuration(text: string): number | undefined {
  const terms = text.replace(/^[-+]/, '');
  if (terms === '0') return 0;
  if (terms === '' || terms.replace(TERM, '') !== '') return undefined;
  let total = 0;
  for (const [, amount, unit = ''] of terms.matchAll(TERM)) total += Number(amount) * (UNIT_MS[unit] ?? 0);
  return text.startsWith('-') ? -total : total;
}

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  const seconds = Math.round(ms / 1000);
  const terms = [`${Math.floor(seconds / 3600)}h`, `${Math.floor(seconds / 60) % 60}m`, `${seconds % 60}s`];
  return terms.filter((term) => !term.startsWith('0')).join('');
}
