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

export const output = (): Option => new Option('-o, --output <format>', 'print for a program').choices(['json']);
export const yes = (): Option => new Option('-y, --yes', 'do not ask');

export function run(): Option {
  return new Option('--run <number>', 'an earlier run, as "history" numbers them').argParser((text) => {
    if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError('It must be a whole number above zero.');
    return Number(text);
  });
}

/** Both switches always work. The help shows the one that changes something. */
export function waiting(byDefault: boolean): Option[] {
  const timeout = new Option('--timeout <duration>', 'stop waiting after this long, such as 10m (default: never)');
  return [
    new Option('--wait', 'wait for the result').default(byDefault).hideHelp(byDefault),
    new Option('--no-wait', 'return once the request is made').hideHelp(!byDefault),
    timeout.argParser((text) => {
      const ms = parseDuration(text);
      if (ms === undefined || ms < 0) throw new InvalidArgumentError('It must be a duration such as 30s or 10m.');
      return ms;
    }),
  ];
}

/** kubectl also takes -n=prod and --wait=false, which commander has no notion of. */
export function normalizeArguments(args: string[]): string[] {
  return args.flatMap((arg) => {
    if (/^-[nol]=/.test(arg)) return [arg.slice(0, 2), arg.slice(3)];
    if (arg === '--wait=false') return ['--no-wait'];
    const [, name, value] =
      arg.match(/^(--(?:wait|yes|force|follow|all-namespaces|show-sensitive))=(true|false)$/) ?? [];
    if (!name) return [arg];
    return value === 'true' ? [name] : [];
  });
}
