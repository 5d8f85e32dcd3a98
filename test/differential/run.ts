import { join } from 'node:path';
import PQueue from 'p-queue';
import { countRelayed } from '../support/relayed-calls.ts';
import type { Mismatch } from './compare.ts';
import { EDITS, generate } from './generate.ts';
import type { Series, Setup } from './model.ts';
import type { Rig } from './rig.ts';
import { runSeries, type SeriesResult } from './series.ts';

export interface Settings {
  seed: number;
  /** The numbers of the series to run. */
  numbers: number[];
  /** How many applies come before the destroy. */
  steps: number;
  concurrency: number;
  keepIn?: string;
  say?: (line: string) => void;
}

export interface Difference {
  seed: number;
  series: number;
  step: number;
  setup: Setup;
  /** Those of each step so far. */
  edits: string[][];
  mismatches: Mismatch[];
}

const MAX_MISMATCHES = 10;

/** Runs the series, a few at a time, and reports on them. */
export async function runDifferential(rig: Rig, { seed, numbers, steps, concurrency, keepIn, say }: Settings) {
  const startedAt = Date.now();
  let finished = 0;
  const runs = await new PQueue({ concurrency }).addAll(
    numbers.map((number) => async () => {
      const series = generate(seed, number, steps);
      const result = await runSeries(rig, series, keepIn && join(keepIn, `series-${number}`));
      const differences = differencesOf(seed, number, series, result);
      const verdict = differences.length > 0 ? `differs at step ${differences[0].step}` : 'agrees';
      say?.(`${++finished}/${numbers.length}: series ${number} ${verdict}`);
      return { ...result, series, differences };
    }),
  );
  const ran = runs.flatMap(({ series, steps }) =>
    steps.map((result, index) => ({ ...series.steps[index], ...result })),
  );
  const failed = ran.filter(({ plainErrors }) => plainErrors.length > 0);
  const total = (name: keyof SeriesResult['documented']) => runs.reduce((sum, run) => sum + run.documented[name], 0);
  return {
    seed,
    series: runs.length,
    steps: ran.length,
    seconds: Math.round((Date.now() - startedAt) / 1000),
    setups: tally(runs.flatMap(({ series: { setup } }) => [setup.scope, setup.source, setup.state])),
    edits: {
      ...Object.fromEntries(Object.keys(EDITS).map((kind) => [kind, 0])),
      ...tally(ran.flatMap(({ edits }) => edits.map(({ kind }) => kind))),
    },
    failedUnderPlainTofu: {
      ...tally(failed.map(({ operation }) => operation)),
      errors: tally(failed.flatMap(({ plainErrors }) => [...new Set(plainErrors)])),
    },
    documented: { secondApplies: total('secondApplies'), cleanPlansNotApplied: total('cleanPlansNotApplied') },
    commands: countRelayed(rig.provider.calls()),
    differences: runs.flatMap(({ differences }) => differences),
  };
}

function differencesOf(seed: number, number: number, { setup, steps }: Series, result: SeriesResult): Difference[] {
  const edits = steps.map(({ operation, edits }) => [
    ...edits.map(({ kind, detail }) => `${kind} ${detail}`.trim()),
    ...(operation === 'destroy' ? ['destroy'] : []),
  ]);
  return result.steps
    .map(({ mismatches }, index) => ({
      seed,
      series: number,
      step: index + 1,
      setup,
      edits: edits.slice(0, index + 1),
      mismatches: mismatches.slice(0, MAX_MISMATCHES),
    }))
    .filter(({ mismatches }) => mismatches.length > 0);
}

function tally(names: string[]): Record<string, number> {
  const counts: Record<string, number> = {};
  for (const name of names.toSorted()) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}
