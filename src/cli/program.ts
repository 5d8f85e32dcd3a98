import { Command, Option } from 'commander';
import { approve } from './approve.ts';
import { Cluster, type GlobalOptions } from './cluster.ts';
import { linesOf } from './layout.ts';
import { list } from './list.ts';
import { logs } from './logs.ts';
import { move } from './move.ts';
import { addGlobalOptions, output, run, waiting, yes } from './options.ts';
import { outputs } from './outputs.ts';
import { plan } from './plan.ts';
import { history } from './runs.ts';
import { pull, stateHistory } from './state-read.ts';
import { StateTarget } from './state-target.ts';
import { push, restore } from './state-write.ts';
import { status } from './status.ts';
import { cancel, forget, pause, reconcile, replace, resume } from './steer.ts';
import { Target } from './target.ts';
import type { Terminal } from './terminal.ts';
import { acknowledge, unlock } from './unblock.ts';

type Connect = () => Cluster;

interface Definition {
  usage: string;
  summary: string;
  /** Only in the command's own help. */
  more?: string;
  options?: Option[];
  examples: string[];
}

const OVERVIEW = `
NAME is looked for in the namespace, and then among the cluster-scoped Workspaces.
${examplesText([
  'list -A                  # what needs attention?',
  'status db -n shop        # what is wrong, and what fixes it?',
  'approve db -n shop       # read the plan, say yes, follow the apply',
  'state push --help        # each command has examples',
])}`;

export function buildProgram(terminal: Terminal, env: NodeJS.ProcessEnv, version: string): Command {
  const program: Command = addGlobalOptions(new Command('kubectl tofu'))
    .description('See, approve and steer the Workspaces of the OpenTofu provider for Crossplane.')
    .version(version, '--version')
    .addHelpText('after', OVERVIEW)
    .configureHelp({ showGlobalOptions: true, subcommandTerm: (command) => command.name() })
    .configureOutput({
      writeOut: (text) => terminal.print(linesOf(text)),
      writeErr: (text) => terminal.note(...linesOf(text)),
    })
    .showHelpAfterError('(--help has the usage and examples)')
    .exitOverride();
  const connect: Connect = () => new Cluster(program.opts<GlobalOptions>(), env, terminal);
  addSeeing(program.commandsGroup('See:'), connect);
  addSteering(program.commandsGroup('Steer:'), connect);
  addRecovery(program.commandsGroup('Recover:'), connect);
  addState(program.command('state').description('pull, push or restore the state that the provider keeps'), connect);
  return program.commandsGroup('Other:').helpCommand(true);
}

function addSeeing(parent: Command, connect: Connect): void {
  define(parent, {
    usage: 'list',
    summary: 'list the Workspaces of the namespace, and the cluster-scoped ones',
    options: [
      new Option('-A, --all-namespaces', 'look in all namespaces'),
      new Option('-l, --selector <labels>', 'only those with these labels'),
      output(),
    ],
    examples: ['list -A', 'list -n shop -l team=payments -o json'],
  }).action((options) => list(connect(), options));
  define(parent, {
    usage: 'status <name>',
    summary: 'say what is wrong, and which command fixes it',
    options: [output()],
    examples: ['status db -n shop', 'status network --scope cluster -o json'],
  }).action(on(connect, status));
  define(parent, {
    usage: 'plan <name>',
    summary: 'show the plan that is not yet applied',
    more: 'It is from the last check. "reconcile --wait" makes a new one, and applies it unless it is held.',
    options: [run(), output()],
    examples: ['plan db', 'plan db --run 3      # what an earlier run applied'],
  }).action(on(connect, plan));
  define(parent, {
    usage: 'logs <name>',
    summary: "print tofu's log of the last run that changed something or failed",
    options: [new Option('-f, --follow', 'follow a running apply to its end'), run()],
    examples: ['logs db -f', 'logs db --run 3'],
  }).action(on(connect, logs));
  define(parent, {
    usage: 'history <name>',
    summary: 'list the last five runs that changed something or failed',
    options: [output()],
    examples: ['history db', 'history db -o json'],
  }).action(on(connect, history));
  define(parent, {
    usage: 'outputs <name> [output]',
    summary: 'print the outputs, or the bare value of one',
    options: [new Option('--show-sensitive', 'print sensitive values too'), output()],
    examples: ['outputs db', 'outputs db password --show-sensitive'],
  }).action(on(connect, outputs));
}

function addSteering(parent: Command, connect: Connect): void {
  define(parent, {
    usage: 'approve <name>',
    summary: 'show the waiting plan, ask, and follow its apply',
    more: 'Only the plan that is shown is approved. Without a terminal, --yes is needed.',
    options: [yes(), new Option('--plan <id>', 'refuse unless this is the plan that waits'), ...waiting(true)],
    examples: ['approve db', 'approve db --plan 3f9a1c0b7d2e4a65 --yes      # in a pipeline, after a review'],
  }).action(on(connect, approve));
  define(parent, {
    usage: 'reconcile <name>',
    summary: 'check now, and apply what is not held',
    options: waiting(false),
    examples: ['reconcile db --wait --timeout 10m'],
  }).action(on(connect, reconcile));
  define(parent, {
    usage: 'pause <name>',
    summary: 'stop checking, applying and destroying',
    more: 'An apply that is running goes on to its end, and --wait waits for that.',
    options: waiting(false),
    examples: ['pause db --wait      # before a fix by hand'],
  }).action(on(connect, pause));
  define(parent, {
    usage: 'resume <name>',
    summary: 'undo a pause',
    options: waiting(false),
    examples: ['resume db --wait'],
  }).action(on(connect, resume));
  define(parent, {
    usage: 'cancel <name>',
    summary: 'interrupt the running apply',
    more: 'tofu saves its state, and the Workspace waits for "acknowledge".',
    options: [new Option('--force', 'ask even if no apply is seen, to interrupt a plan'), ...waiting(true)],
    examples: ['cancel db'],
  }).action(on(connect, cancel));
  define(parent, {
    usage: 'replace <name> <address...>',
    summary: 'destroy resources and make them anew, once',
    more: 'requireApproval and applyWindows still hold.',
    options: [yes(), ...waiting(true)],
    examples: [`replace web 'aws_instance.web["a"]' aws_instance.bastion`],
  }).action(on(connect, replace));
  define(parent, {
    usage: 'forget <name> <address...>',
    summary: 'drop resources from the state without destroying them',
    more: 'What the module still declares is then planned anew, so pause, remove it from the module, forget, and resume.',
    options: [yes(), ...waiting(true)],
    examples: ['forget db aws_db_instance.old module.legacy'],
  }).action(on(connect, forget));
  define(parent, {
    usage: 'move <old> <new>',
    summary: 'hand the state of a Workspace or an orphan to another that has none',
    more: 'Write NAMESPACE/NAME for another namespace, and /NAME for cluster scope.',
    options: [yes(), ...waiting(true)],
    examples: ['move orders orders-db -n shop', 'move /network shop/network'],
  }).action((from, to, options) => move(connect(), from, to, options));
}

function addRecovery(parent: Command, connect: Connect): void {
  define(parent, {
    usage: 'unlock <name> [lock-id]',
    summary: "release the backend's lock that a dead run left",
    more: 'Without the ID, it shows who holds the lock and asks.',
    options: [yes(), ...waiting(true)],
    examples: ['unlock db'],
  }).action(on(connect, unlock));
  define(parent, {
    usage: 'acknowledge <name> [token]',
    summary: 'go on after Interrupted, StateMissing or StateConflict',
    more: 'Without the token, it shows what happened and asks.',
    options: [yes(), ...waiting(true)],
    examples: ['acknowledge db', 'acknowledge db ack-1a2b3c4d'],
  }).action(on(connect, acknowledge));
}

function addState(parent: Command, connect: Connect): void {
  const examples = ['state pull db > db.tfstate', 'state history db'];
  parent.addHelpText(
    'after',
    `\nThese need access to the Secrets of the state namespace. They also reach the state of an orphaned Workspace.\n${examplesText(examples)}`,
  );
  define(parent, {
    usage: 'pull <name> [version]',
    summary: 'print the state, secrets included',
    examples: ['state pull db > db.tfstate', 'state pull db 5d41402abc4b'],
  }).action(onState(connect, pull));
  define(parent, {
    usage: 'push <name> <file>',
    summary: 'make a file, or - for standard input, the state of a paused Workspace',
    more: 'To import a project, create its Workspace with the annotation crossplane.io/paused: "true", push, and resume.',
    options: [new Option('--force', 'accept another lineage, or a serial that is not higher')],
    examples: ['state push db terraform.tfstate', 'state push db - < db.tfstate'],
  }).action(onState(connect, push));
  define(parent, {
    usage: 'history <name>',
    summary: 'list the versions that are kept',
    options: [output()],
    examples: ['state history db'],
  }).action(onState(connect, stateHistory));
  define(parent, {
    usage: 'restore <name> <version>',
    summary: 'make an earlier version the state of a paused Workspace',
    options: [new Option('--force', 'accept another lineage, or an encrypted version')],
    examples: ['pause db --wait', 'state restore db 5d41402abc4b', 'resume db --wait'],
  }).action(onState(connect, restore));
}

function define(parent: Command, { usage, summary, more, options = [], examples }: Definition): Command {
  const description = [`${summary.charAt(0).toUpperCase()}${summary.slice(1)}.`, more].filter(Boolean).join(' ');
  const command = parent.command(usage).summary(summary).description(description);
  for (const option of options) command.addOption(option);
  return command.addHelpText('after', examplesText(examples));
}

/** An action whose first argument names the Workspace. */
function on<Rest extends unknown[]>(connect: Connect, act: (target: Target, ...rest: Rest) => void | Promise<void>) {
  return async (name: string, ...rest: Rest): Promise<void> => {
    const cluster = connect();
    await act(new Target(cluster, await cluster.find(name)), ...rest);
  };
}

/** The same for one that also reaches the state of an orphan. */
function onState<Rest extends unknown[]>(
  connect: Connect,
  act: (target: StateTarget, ...rest: Rest) => void | Promise<void>,
) {
  return async (name: string, ...rest: Rest): Promise<void> => act(await StateTarget.find(connect(), name), ...rest);
}

function examplesText(examples: string[]): string {
  return `\nExamples:${examples.map((example) => `\n  kubectl tofu ${example}`).join('')}`;
}
