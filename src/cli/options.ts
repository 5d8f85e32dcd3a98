import { type Command, InvalidArgumentError, Option } from 'commander';
import { parseDuration } from '../common/duration.ts';
import { DEFAULT_STATE_NAMESPACE } from './cluster.ts';

export function addGlobalOptions(program: Command): Command {
  return program
    .option('-n, --namespace <name>', "where to look for the Workspace (default: the context's)")
    .addOption(new Option('--scope <scope>', 'look only at one kind of Workspace').choices(['namespaced', 'cluster']))
    .option('--context <name>', 'the kubeconfig context to use')
    .option('--kubeconfig <path>', 'the kubeconfig file to use')
    .option(
      '--state-namespace <name>',
      'where the provider keeps state, and the runs of cluster-scoped Workspaces',
      DEFAULT_STATE_NAMESPACE,
    );
}

export const output = (...more: string[]): Option =>
  new Option('-o, --output <format>', more.length > 0 ? 'print in another format' : 'print for a program').choices([
    'json',
    ...more,
  ]);
export const selecting = (): Option[] => [
  new Option('-A, --all-namespaces', 'look in all namespaces'),
  new Option('-l, --selector <labels>', 'only those with these labels'),
];
export const several = (): Option[] => [
  ...selecting(),
  new Option('--parallel <number>', 'of several Workspaces, how many at a time').argParser(parseCount).default(3),
];

export function files(what: string): Option {
  return new Option('-f, --filename <path>', `${what}: a file, a directory, or - for standard input; may be repeated`)
    .argParser((path: string, earlier: string[] = []) => [...earlier, path])
    .makeOptionMandatory();
}

export function labels(): Option {
  return new Option('--label <key=value>', 'one of workspace.labels; may be repeated').argParser(
    (text: string, earlier: object = {}) => {
      const [, key, value] = text.match(/^([^=]+)=(.*)$/s) ?? [];
      if (!key) throw new InvalidArgumentError('It must be KEY=VALUE.');
      return { ...earlier, [key]: value };
    },
  );
}

export function previewTimeout(): Option {
  return new Option('--timeout <duration>', 'how long one preview may take')
    .default(20 * 60_000, '20m')
    .argParser((text) => {
      const ms = parseTimeout(text);
      if (ms === 0) throw new InvalidArgumentError('It must be above zero.');
      return ms;
    });
}

export const yes = (): Option => new Option('-y, --yes', 'do not ask');

export function run(): Option {
  return new Option('--run <number>', 'an earlier run, as "history" numbers them').argParser(parseCount);
}

function parseCount(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('It must be a whole number above zero.');
  return Number(text);
}

function parseTimeout(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined || ms < 0) throw new InvalidArgumentError('It must be a duration such as 30s or 10m.');
  return ms;
}

/** Both switches always work. The help shows the one that changes something. */
export function waiting(byDefault: boolean): Option[] {
  const timeout = new Option('--timeout <duration>', 'stop waiting after this long, such as 10m (default: never)');
  return [
    new Option('--wait', 'wait for the result').default(byDefault).hideHelp(byDefault),
    new Option('--no-wait', 'return once the request is made').hideHelp(!byDefault),
    timeout.argParser(parseTimeout),
  ];
}

/** kubectl also takes -n=prod and --wait=false, which commander has no notion of. */
export function normalizeArguments(args: string[]): string[] {
  return args.flatMap((arg, index) => {
    if (args.slice(0, index).includes('--')) return [arg];
    if (/^-[nolf]=/.test(arg)) return [arg.slice(0, 2), arg.slice(3)];
    if (arg === '--wait=false') return ['--no-wait'];
    const [, name, value] =
      arg.match(/^(--(?:wait|yes|force|follow|all-namespaces|show-sensitive|fail-on-denial))=(true|false)$/) ?? [];
    if (!name) return [arg];
    return value === 'true' ? [name] : [];
  });
}
