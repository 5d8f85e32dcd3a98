import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { optionsOrExit } from '../../src/dev/command-line.ts';
import { runCampaign } from './campaign.ts';
import { API_FAULTS, type FaultKind, POD_FAULTS, RUNNER_FAULTS } from './faults.ts';
import { canIsolate } from './pod.ts';
import { measureScaling } from './scaling.ts';
import { Stage } from './stage.ts';

const ALL_KINDS: FaultKind[] = [...POD_FAULTS, ...API_FAULTS, ...RUNNER_FAULTS];
const usage = `Usage: npm run soak -- [--seed 1] [--workspaces 100] [--faults 200] [--kinds KIND,...] [--runners]
                       [--fast-applies] [--keep-logs]
       npm run soak -- --replicas [--workspaces 100]

Kinds: ${ALL_KINDS.join(', ')}`;
const PROGRESS_MS = 15_000;

function parseOptions(args: string[]) {
  const { values } = parseArgs({
    args,
    options: {
      seed: { type: 'string', default: '1' },
      workspaces: { type: 'string', default: '100' },
      faults: { type: 'string', default: '200' },
      kinds: { type: 'string', default: ALL_KINDS.join() },
      runners: { type: 'boolean', default: false },
      'fast-applies': { type: 'boolean', default: false },
      replicas: { type: 'boolean', default: false },
      'keep-logs': { type: 'boolean', default: false },
      help: { type: 'boolean', short: 'h', default: false },
    },
  });
  const [seed, workspaces, faults] = (['seed', 'workspaces', 'faults'] as const).map((name) => {
    if (!/^[1-9]\d{0,8}$/.test(values[name])) throw new Error(`--${name} must be a whole number above zero`);
    return Number(values[name]);
  });
  const kinds = values.kinds.split(',') as FaultKind[];
  const unknown = kinds.find((kind) => !ALL_KINDS.includes(kind));
  if (unknown !== undefined) throw new Error(`there is no fault of the kind "${unknown}"`);
  if (process.platform !== 'linux') throw new Error('the campaign needs Linux');
  return { ...values, fastApplies: values['fast-applies'], seed, workspaces, faults, kinds };
}

async function main(): Promise<number> {
  const options = optionsOrExit(parseOptions, usage);
  const isolated = canIsolate();
  if (!isolated) console.error('Without root, no disk is filled, and the replicas share one host name.');
  const kinds = options.kinds.filter(
    (kind) =>
      (isolated || kind !== 'fill-disk') &&
      (options.runners || !kind.endsWith('-runner')) &&
      (kind !== 'lose-plugin' || (options.fastApplies && !options.runners)),
  );
  const logDirectory = mkdtempSync(join(tmpdir(), 'soak-'));
  console.error(`Logs are in ${logDirectory}, and stay there after a failure.`);
  let saidAt = 0;
  const say = (line: string) => {
    if (/^\d/.test(line) && Date.now() - saidAt < PROGRESS_MS) return;
    saidAt = Date.now();
    console.error(line);
  };

  const stage = new Stage();
  const interrupted = new Promise<never>((_, reject) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => reject(new Error(signal)));
  });
  try {
    const timing = { claimTtlMs: 9000, paceMs: 1000, patienceMs: 120_000, isMeasured: true };
    const settings = { ...options, ...timing, kinds, isolated, logDirectory, say };
    const report = await Promise.race([
      interrupted,
      (options.replicas ? measureScaling : runCampaign)(stage, settings),
    ]);
    console.log(JSON.stringify(report, null, 2));
    if (report.failures.length > 0) return 1;
    if (!options['keep-logs']) rmSync(logDirectory, { recursive: true });
    return 0;
  } catch (error) {
    console.error((error as Error).stack);
    return 1;
  } finally {
    await stage.stop();
  }
}

process.exit(await main());
