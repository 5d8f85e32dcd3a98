import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';

const SCENARIOS = ['check', 'latency', 'restart', 'fleet', 'large', 'disk', 'growth', 'runners'] as const;
const JOBS = ['state', 'long-numbers', 'secrets', 'resources', 'files'] as const;
const MODULES = ['builtin', 'small', 'aws', 'wide'] as const;

export type ScenarioName = (typeof SCENARIOS)[number];
export type ModuleName = (typeof MODULES)[number];
export type JobName = (typeof JOBS)[number];
export type Options = ReturnType<typeof parseOptions>;

export const isOnAws = (name: ModuleName): boolean => name === 'aws' || name === 'wide';

export const usage = `Usage: npm run bench -- [SCENARIO]... [OPTION]...

Scenarios (default: all):
  check    CPU, processes and API writes of a quiet drift check
  latency  Create to Ready, and the time and CPU of a changed variable, with and without --fast-applies
  restart  A start on an empty disk, with --fleet Workspaces
  fleet    Memory, the controller's own CPU and waits in the queue, with --fleet Workspaces and a tenth of that
  large    Memory with --large-fleet Workspaces
  disk     Disk use of --aws-fleet AWS Workspaces
  growth   The controller's CPU, memory and longest stall with one job and with ten times that job
  runners  A check in a runner Pod beside one in the controller, a runner's start and memory, and a large team

Options:
  --peer PATH        The original provider's binary. Without it, checks are compared with its command sequence.
  --modules LIST     For check, latency and runners (${MODULES.join()})
  --jobs LIST        For growth (${JOBS.join()})
  --rounds N         Samples of each figure (5)
  --concurrency N    --max-reconcile-rate of both providers (2)
  --fleet N          (1000)
  --large-fleet N    (10000)
  --aws-fleet N      (100)
  --secrets N        Unrelated Secrets beside --fleet and --large-fleet (10000)
  --window SECONDS   How long restart and large watch (60)
  --provider-arg=ARG One more argument for our provider; repeatable
  --profile DIR      Write a CPU profile of each run of our provider there
  -h, --help`;

export function parseOptions(args: string[]) {
  const text = (byDefault: string) => ({ type: 'string', default: byDefault }) as const;
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      peer: { type: 'string' },
      modules: text(MODULES.join()),
      jobs: text(JOBS.join()),
      rounds: text('5'),
      concurrency: text('2'),
      fleet: text('1000'),
      'large-fleet': text('10000'),
      'aws-fleet': text('100'),
      secrets: text('10000'),
      window: text('60'),
      'provider-arg': { type: 'string', multiple: true, default: [] },
      profile: { type: 'string' },
      help: { type: 'boolean', short: 'h', default: false },
    },
  });
  const count = (name: keyof typeof values, least = 1): number => {
    const value = Number(values[name]);
    if (!Number.isInteger(value) || value < least) throw new Error(`--${name} must be a whole number from ${least}`);
    return value;
  };
  // npm runs scripts in the project's root, and keeps the user's own directory in INIT_CWD.
  const [peer, profile] = [values.peer, values.profile].map(
    (path) => path && resolve(process.env.INIT_CWD ?? '.', path),
  );
  if (process.platform !== 'linux') throw new Error('the benchmark reads /proc, so it needs Linux');
  if (peer && !existsSync(peer)) throw new Error(`--peer: there is no ${peer}`);
  return {
    help: values.help,
    scenarios: positionals.length > 0 ? choose(positionals, SCENARIOS) : [...SCENARIOS],
    modules: choose(values.modules.split(','), MODULES),
    jobs: choose(values.jobs.split(','), JOBS),
    peer,
    profile,
    providerArgs: values['provider-arg'],
    rounds: count('rounds'),
    concurrency: count('concurrency'),
    fleet: count('fleet', 10),
    largeFleet: count('large-fleet'),
    awsFleet: count('aws-fleet', 2),
    secrets: count('secrets', 0),
    windowMs: count('window') * 1000,
  };
}

function choose<T extends string>(given: string[], known: readonly T[]): T[] {
  const unknown = given.find((name) => !known.includes(name as T));
  if (unknown !== undefined) throw new Error(`"${unknown}" is none of ${known.join(', ')}`);
  return given as T[];
}
