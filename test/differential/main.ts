import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { optionsOrExit } from '../../src/dev/command-line.ts';
import { Rig } from './rig.ts';
import { runDifferential } from './run.ts';

const usage = `Usage: npm run differential -- [--seed 1] [--series 300] [--steps 6] [--concurrency 4] [--fast-applies] [--keep]
       npm run differential -- [--seed 1] [--steps 6] --only NUMBER,... [--fast-applies] [--keep]`;

function parseOptions(args: string[]) {
  const { values } = parseArgs({
    args,
    options: {
      seed: { type: 'string', default: '1' },
      series: { type: 'string', default: '300' },
      steps: { type: 'string', default: '6' },
      concurrency: { type: 'string', default: '4' },
      only: { type: 'string' },
      'fast-applies': { type: 'boolean', default: false },
      keep: { type: 'boolean', default: false },
      help: { type: 'boolean', short: 'h', default: false },
    },
  });
  const [seed, series, steps, concurrency] = (['seed', 'series', 'steps', 'concurrency'] as const).map((name) =>
    wholeNumber(name, values[name]),
  );
  const only = values.only?.split(',').map((text) => wholeNumber('only', text));
  const numbers = only ? [...new Set(only)] : Array.from({ length: series }, (_, index) => index + 1);
  const flags = values['fast-applies'] ? ['--fast-applies'] : [];
  return { seed, numbers, steps, concurrency, flags, keep: values.keep, help: values.help };
}

function wholeNumber(option: string, text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new Error(`--${option} must be a whole number above zero`);
  return Number(text);
}

async function main(): Promise<number> {
  const options = optionsOrExit(parseOptions, usage);
  const keepIn = options.keep ? mkdtempSync(join(tmpdir(), 'differential-')) : undefined;
  if (keepIn) console.error(`The files of each series stay in ${keepIn}.`);
  const rig = new Rig();
  const interrupted = new Promise<never>((_, reject) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => reject(new Error(signal)));
  });
  try {
    await Promise.race([interrupted, rig.launch(options.concurrency, undefined, options.flags)]);
    const report = await Promise.race([interrupted, runDifferential(rig, { ...options, keepIn, say: console.error })]);
    // Exiting before the write has ended would cut off a long report that goes into a pipe.
    await new Promise((resolve) => process.stdout.write(`${JSON.stringify(report, null, 2)}\n`, resolve));
    return report.differences.length > 0 ? 1 : 0;
  } catch (error) {
    console.error((error as Error).stack);
    return 1;
  } finally {
    await rig.stop();
  }
}

process.exit(await main());
