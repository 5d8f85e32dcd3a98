import { cpus, totalmem } from 'node:os';
import { execa } from 'execa';
import { optionsOrExit } from '../../src/dev/command-line.ts';
import { pins } from '../../src/dev/tools/index.ts';
import { packagingPins } from '../../src/dev/tools/pins.ts';
import { isOnAws, type Options, parseOptions, type ScenarioName, usage } from './options.ts';
import { Rig } from './rig.ts';
import { check } from './scenarios/check.ts';
import { disk } from './scenarios/disk.ts';
import { fleet } from './scenarios/fleet.ts';
import { growth } from './scenarios/growth.ts';
import { large } from './scenarios/large.ts';
import { latency } from './scenarios/latency.ts';
import { restart } from './scenarios/restart.ts';
import { runners } from './scenarios/runners.ts';
import { awsPins, ensureBenchTools } from './tools.ts';

const SCENARIOS: Record<ScenarioName, (rig: Rig) => Promise<void>> = {
  check,
  latency,
  restart,
  fleet,
  large,
  disk,
  growth,
  runners,
};
const ISOLATED = 'BENCH_IN_OWN_NETWORK';

process.exit(await main());

async function main(): Promise<number> {
  const options = optionsOrExit(parseOptions, usage);
  const tools = await ensureBenchTools(needsAws(options));
  if (options.peer && !process.env[ISOLATED]) return rerunInOwnNetwork();

  console.log(await describeSetup());
  const rig = new Rig(options, tools);
  try {
    for (const name of options.scenarios) {
      await SCENARIOS[name](rig);
      await rig.stopProcesses();
    }
    return 0;
  } catch (error) {
    console.error(error);
    return 1;
  } finally {
    await rig.dispose();
  }
}

function needsAws({ scenarios, modules }: Options): boolean {
  return scenarios.some(
    (name) => name === 'disk' || (['check', 'latency', 'runners'].includes(name) && modules.some(isOnAws)),
  );
}

/** The original serves metrics on every interface and has no flag against it, so it gets only a loopback. */
async function rerunInOwnNetwork(): Promise<number> {
  const command = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const args = ['--map-root-user', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh', ...command];
  const { exitCode } = await execa('unshare', args, { stdio: 'inherit', env: { [ISOLATED]: '1' }, reject: false });
  if (exitCode === undefined) console.error('--peer needs unshare (util-linux) and ip (iproute2)');
  return exitCode ?? 1;
}

async function describeSetup(): Promise<string> {
  const { stdout: commit } = await execa('git', ['describe', '--always', '--dirty'], { reject: false });
  const programs = [
    pins.tofu,
    pins.kubeApiserver,
    packagingPins.node,
    pins.random,
    pins.time,
    ...Object.values(awsPins),
  ];
  return [
    `Commit ${commit} on ${cpus().length} x ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`,
    programs.map(({ name, version }) => `${name} ${version}`).join(', '),
    'Figures are median (least to most).',
  ].join('\n');
}
