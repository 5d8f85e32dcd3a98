import { Command, InvalidArgumentError, Option } from 'commander';
import { LONGEST_TIMER_MS, parseDuration } from '../common/duration.ts';
import type { Address } from './endpoints.ts';

export const PROGRAM = 'crossplane-opentofu-provider';
export const VARIABLE_PREFIX = 'CROSSPLANE_OPENTOFU_PROVIDER_';

export interface Flag<T> {
  description: string;
  /** What the help calls the value. A flag without one is a switch. */
  placeholder?: string;
  parse: (text: string) => T;
  default?: string;
  short?: string;
  /** Another variable that sets it, for flags that the original provider gave one without the prefix. */
  variable?: string;
}

type Extras = Pick<Flag<unknown>, 'short' | 'variable'>;

function toggle(description: string, on: boolean, extras?: Extras): Flag<boolean> {
  const parse = (text: string): boolean => {
    if (!/^(1|0|t|f|true|false)$/i.test(text)) throw new InvalidArgumentError('It must be true or false.');
    return /^[1t]/i.test(text);
  };
  return { description, parse, default: String(on), ...extras };
}

function duration(description: string, byDefault: string, least: 'zero' | 'positive', extras?: Extras): Flag<number> {
  const parse = (text: string): number => {
    const ms = parseDuration(text);
    if (ms === undefined) throw new InvalidArgumentError('It must be a duration such as 30s, 10m or 1h30m.');
    if (ms < 0) throw new InvalidArgumentError('It must not be negative.');
    if (ms === 0 && least === 'positive') throw new InvalidArgumentError('It must be more than zero.');
    return Math.min(ms, LONGEST_TIMER_MS);
  };
  return { description, placeholder: 'duration', parse, default: byDefault, ...extras };
}

function choice<const T extends string>(description: string, choices: [T, ...T[]]): Flag<T> {
  const parse = (text: string): T => {
    const chosen = choices.find((candidate) => candidate === text);
    if (!chosen) throw new InvalidArgumentError(`It must be ${choices.join(' or ')}.`);
    return chosen;
  };
  return { description, placeholder: choices.join('|'), parse, default: choices[0] };
}

function positiveInteger(description: string): Flag<number | undefined>;
function positiveInteger(description: string, byDefault: string): Flag<number>;
function positiveInteger(description: string, byDefault?: string): Flag<number | undefined> {
  const parse = (text: string): number => {
    if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('It must be a whole number above zero.');
    return Number(text);
  };
  return { description, placeholder: 'number', parse, default: byDefault };
}

function text(placeholder: string, description: string, byDefault: string, extras?: Extras): Flag<string> {
  return { description, placeholder, parse: (value) => value, default: byDefault, ...extras };
}

function address(description: string, byDefault: string): Flag<Address | false> {
  const parse = (value: string): Address | false => {
    if (value === '0') return false;
    const [, host, port] = value.match(/^\[?(.*?)\]?:(\d{1,5})$/) ?? [];
    if (!port || Number(port) > 65_535) throw new InvalidArgumentError('It must be host:port, :port or 0.');
    return { host: host || undefined, port: Number(port) };
  };
  return { description: `${description}; 0 for nowhere`, placeholder: 'address', parse, default: byDefault };
}

/** Durations are in milliseconds once parsed. */
export const FLAGS = {
  debug: toggle('log in detail', false, { short: 'd' }),
  logEncoding: choice('format of the log', ['json', 'console']),
  poll: duration('time between drift checks of a Workspace', '10m', 'positive'),
  pollJitter: duration('random shift of each drift check, at most a quarter of --poll', '1m', 'zero'),
  timeout: duration('time that one reconcile of a Workspace may take before tofu is interrupted', '20m', 'positive'),
  maxReconcileRate: positiveInteger("how many Workspaces may run at once (default: by the pod's limits, at most 4)"),
  enableManagementPolicies: toggle('honour spec.managementPolicies', true, { variable: 'ENABLE_MANAGEMENT_POLICIES' }),
  stateNamespace: text('namespace', "where to keep state and run records (default: the pod's own)", ''),
  claimTtl: duration(
    'how long an apply may go on without reaching the API server, and its successor must wait',
    '5m',
    'positive',
  ),
  planOnly: toggle('plan and publish, but never apply or destroy', false),
  fastDriftChecks: toggle("make plans cheaper, with a relay that caches the providers' schemas", true),
  fastApplies: toggle('send applies and destroys through that relay too', false),
  leaderElection: toggle('work only while holding the leader Lease', false, {
    short: 'l',
    variable: 'LEADER_ELECTION',
  }),
  sharding: toggle('share the Workspaces among all replicas', false),
  watchLabelSelector: text('selector', 'serve only the Workspaces with these labels', ''),
  runnerNamespace: text('namespace', 'where to start runner Pods (default: nowhere)', ''),
  runnerImage: text('image', "image of the runner Pods (default: the provider's own)", ''),
  maxRunners: positiveInteger('how many runner Pods there may be in all', '20'),
  isolation: choice('whether only configs with spec.runner get runner Pods, or all', ['optional', 'required']),
  gcInterval: duration('time between removals of unused directories, downloads and Secrets; 0 for never', '1h', 'zero'),
  metricsBindAddress: address('where to serve /metrics', ':8080'),
  healthProbeBindAddress: address('where to serve /healthz and /readyz', ':8081'),
  enableChangelogs: toggle('send each apply and destroy to the change log sidecar', false, {
    variable: 'ENABLE_CHANGE_LOGS',
  }),
  changelogsSocketPath: text('path', 'socket of the change log sidecar', '/var/run/changelogs/changelogs.sock', {
    variable: 'CHANGELOGS_SOCKET_PATH',
  }),
  shutdownGrace: duration('time that running applies get to finish after SIGTERM', '15s', 'zero'),
  errorFormat: choice("how tofu's errors appear in conditions", ['plain', 'encoded']),
  sync: duration('no effect: watches need no resync', '1h', 'zero', { short: 's' }),
  pollStateMetric: duration('no effect: gauges are computed when they are scraped', '5s', 'zero'),
  namespace: text('namespace', 'no effect: it was for external secret stores', ''),
  enableExternalSecretStores: toggle('no effect: Crossplane has dropped them', false, {
    variable: 'ENABLE_EXTERNAL_SECRET_STORES',
  }),
  essTlsCertDir: text('path', 'no effect: it was for external secret stores', ''),
  enableSecretCache: toggle('no effect: Secret values are never cached', true, { variable: 'ENABLE_SECRET_CACHE' }),
};

export type Flags = { [Name in keyof typeof FLAGS]: (typeof FLAGS)[Name] extends Flag<infer T> ? T : never };

const kebab = (name: string): string => name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);

/** A flag beats its variable, which beats the default. Throws a CommanderError once it has printed help or a refusal. */
export function parseFlags(args: string[], env: NodeJS.ProcessEnv, version: string): Flags {
  const command = new Command(PROGRAM).description('Runs OpenTofu modules for Crossplane Workspace objects.');
  command.version(version, '--version').exitOverride().showHelpAfterError('(--help lists the flags)');
  const entries = Object.entries<Flag<unknown>>(FLAGS);
  for (const [name, flag] of entries) for (const option of optionsFor(name, flag)) command.addOption(option);
  const given = command
    .parse(
      args.map((arg) => withoutSwitchValue(arg)),
      { from: 'user' },
    )
    .opts();

  const fallback = (name: string, flag: Flag<unknown>): unknown => {
    const variable = variablesOf(name, flag).find((candidate) => env[candidate]);
    const text = variable ? env[variable]?.trim() : flag.default;
    try {
      return text === undefined ? undefined : flag.parse(text);
    } catch (error) {
      return command.error(`error: ${variable} has the invalid value '${text}'. ${(error as Error).message}`);
    }
  };
  const flags = Object.fromEntries(
    entries.map(([name, flag]) => [name, name in given ? given[name] : fallback(name, flag)]),
  ) as Flags;
  if (flags.isolation === 'required' && !flags.runnerNamespace)
    command.error('error: --isolation=required needs --runner-namespace');
  return flags;
}

function variablesOf(name: string, { variable }: Flag<unknown>): string[] {
  return [VARIABLE_PREFIX + kebab(name).replaceAll('-', '_').toUpperCase(), ...(variable ? [variable] : [])];
}

/** As in `-l, --leader-election` or `--poll <duration>`. */
export function usageOf(name: string, { short, placeholder }: Flag<unknown>): string {
  return `${short ? `-${short}, ` : ''}--${kebab(name)}${placeholder ? ` <${placeholder}>` : ''}`;
}

function optionsFor(name: string, flag: Flag<unknown>): Option[] {
  const help = flag.description + (flag.default ? ` (default: ${flag.default})` : '');
  if (flag.placeholder) return [new Option(usageOf(name, flag), help).argParser(flag.parse)];
  return [new Option(usageOf(name, flag), help), new Option(`--no-${kebab(name)}`).hideHelp()];
}

/** Deployments often say --debug=true, which commander has no notion of. */
function withoutSwitchValue(arg: string): string {
  const [, name, value] = arg.match(/^--([\w-]+)=(true|false)$/) ?? [];
  const isSwitch = Object.entries<Flag<unknown>>(FLAGS).some(([key, flag]) => kebab(key) === name && !flag.placeholder);
  return isSwitch ? `--${value === 'true' ? '' : 'no-'}${name}` : arg;
}
