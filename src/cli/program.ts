import { Command, Option } from 'commander';
import { parseConfigRef } from '../api/preview.ts';
import { approve, approveAll } from './approve.ts';
import { Cluster, type GlobalOptions } from './cluster.ts';
import { COMPLETER, COMPLETER_SCRIPT, complete } from './completion.ts';
import { diff } from './diff.ts';
import { type Selection, selectTargets } from './fleet.ts';
import { generate } from './generate.ts';
import { linesOf } from './layout.ts';
import { list } from './list.ts';
import { logs } from './logs.ts';
import { move } from './move.ts';
import {
  addGlobalOptions,
  files,
  labels,
  output,
  previewTimeout,
  run,
  selecting,
  several,
  waiting,
  yes,
} from './options.ts';
import { outputs } from './outputs.ts';
import { plan } from './plan.ts';
import { testPolicies } from './policy-test.ts';
import { history } from './runs.ts';
import { stateList } from './state-list.ts';
import { pull, stateHistory } from './state-read.ts';
import { StateTarget } from './state-target.ts';
import { push, restore } from './state-write.ts';
import { status } from './status.ts';
import { cancel, forget, importResource, inTurnsWith, pause, reconcile, replace, resume } from './steer.ts';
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
  addTrying(program.commandsGroup('Try:'), connect, terminal);
  addOffering(program.commandsGroup('Offer:'), terminal);
  addRecovery(program.commandsGroup('Recover:'), connect);
  addState(
    program.command('state').description('list the resources; pull, push or restore the state that the provider keeps'),
    connect,
  );
  addCompletion(program.commandsGroup('Other:'), terminal, env);
  return program.helpCommand(true);
}

function addSeeing(parent: Command, connect: Connect): void {
  define(parent, {
    usage: 'list',
    summary: 'list the Workspaces of the namespace, and the cluster-scoped ones',
    options: [...selecting(), output('wide')],
    examples: ['list -A -o wide', 'list -n shop -l team=payments -o json'],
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
    usage: 'approve [name...]',
    summary: 'show the waiting plan, ask, and follow its apply',
    more: 'Only the plans that are shown are approved. Several are applied a few at a time, until one fails. Without a terminal, --yes is needed.',
    options: [
      yes(),
      new Option('--plan <id>', 'refuse unless this is the plan that waits; several have commas between them'),
      ...several(),
      ...waiting(true),
    ],
    examples: [
      'approve db',
      'approve db --plan 3f9a1c0b7d2e4a65 --yes      # in a pipeline, after a review',
      'approve -A -l module=vpc --parallel 2',
    ],
  }).action(onSeveral(connect, approve, approveAll));
  define(parent, {
    usage: 'reconcile [name...]',
    summary: 'check now, and apply what is not held',
    options: [...several(), ...waiting(false)],
    examples: ['reconcile db --wait --timeout 10m', 'reconcile -A -l module=vpc --wait'],
  }).action(onSeveral(connect, reconcile, inTurnsWith(reconcile, 'asked to reconcile')));
  define(parent, {
    usage: 'pause [name...]',
    summary: 'stop checking, applying and destroying',
    more: 'An apply that is running goes on to its end, and --wait waits for that.',
    options: [...several(), ...waiting(false)],
    examples: ['pause db --wait      # before a fix by hand', 'pause -A -l env=prod'],
  }).action(onSeveral(connect, pause, inTurnsWith(pause, 'paused')));
  define(parent, {
    usage: 'resume [name...]',
    summary: 'undo a pause',
    options: [...several(), ...waiting(false)],
    examples: ['resume db cache --wait'],
  }).action(onSeveral(connect, resume, inTurnsWith(resume, 'resumed')));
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
    usage: 'import <name> <address> <id>',
    summary: 'bring something that exists into the state, as a resource that the module declares',
    more: 'Its plan has only that resource and what it depends on. Approval, windows and policies hold for that plan.',
    options: waiting(true),
    examples: ['import logs aws_s3_bucket.logs acme-logs'],
  }).action(on(connect, importResource));
  define(parent, {
    usage: 'move <old> <new>',
    summary: 'hand the state of a Workspace or an orphan to another that has none',
    more: 'Write NAMESPACE/NAME for another namespace, and /NAME for cluster scope.',
    options: [yes(), ...waiting(true)],
    examples: ['move orders orders-db -n shop', 'move /network shop/network'],
  }).action((from, to, options) => move(connect(), from, to, options));
}

function addTrying(parent: Command, connect: Connect, terminal: Terminal): void {
  define(parent, {
    usage: 'diff',
    summary: 'plan manifests against the live state, and change nothing',
    more: 'It exits with 0 if nothing would change, 1 if something would, and 2 after an error.',
    options: [
      files('the manifests'),
      new Option(
        '--config <[kind/]name>',
        "plan with this config, such as one that may only read; the kind is by default the manifest's",
      ).argParser(parseConfigRef),
      new Option('--fail-on-denial', 'exit with 2 if a policy denies a plan'),
      previewTimeout(),
      output('markdown'),
    ],
    examples: ['diff -f db.yaml', 'diff -f - -o markdown < rendered.yaml > comment.md'],
  }).action((options) => diff(connect(), options));
  define(parent.command('policy').description('try a PlanPolicy without a cluster'), {
    usage: 'test <plan>',
    summary: 'say what policies have against a plan file',
    more: 'PLAN is from "tofu show -json", or is a saved plan. It exits with 1 if a policy denies it, and 2 after an error.',
    options: [
      files('the policies'),
      new Option('--name <name>', 'what expressions see as workspace.name; -n gives workspace.namespace').default(
        'example',
      ),
      labels(),
      output(),
    ],
    examples: ['policy test -f policies/ plan.json'],
  }).action((path, _, command) => testPolicies(terminal, path, command.optsWithGlobals()));
}

function addOffering(parent: Command, terminal: Terminal): void {
  define(parent, {
    usage: 'generate [module]',
    summary: 'print a typed API for a module: an XRD and its Composition',
    more: 'MODULE is an address or a directory. It needs tofu 1.11 or later, and no cluster. It exits with 1 if --check finds that the API breaks, and 2 after an error.',
    options: [
      new Option('--group <group>', 'the API group, such as db.example.org'),
      new Option('--kind <kind>', 'the kind, such as Database'),
      new Option('-f, --settings <file>', 'a file with these choices and more, such as which variables are fixed'),
      new Option('--address <address>', 'where the cluster gets the module, if MODULE is a directory'),
      new Option('--out <directory>', 'write them there, with an example and what "crossplane xpkg build" needs'),
      new Option('--check <path>', 'compare with earlier output; with --out, write only if the API is kept'),
    ],
    examples: [
      'generate ./db --group db.example.org --kind Database | kubectl apply -f -',
      'generate -f database.yaml --check api --out api',
    ],
  }).action((module, options) => generate(terminal, module, options));
}

function addCompletion(program: Command, terminal: Terminal, env: NodeJS.ProcessEnv): void {
  define(program, {
    usage: 'completion',
    summary: 'print the script by which kubectl completes these commands',
    more: `Save it on the PATH as ${COMPLETER}, and make it executable. npm installs that file by itself.`,
    examples: [`completion > ~/.local/bin/${COMPLETER} && chmod +x ~/.local/bin/${COMPLETER}`],
  }).action(() => terminal.print(COMPLETER_SCRIPT));
  const connect: Connect = () =>
    new Cluster(
      program.opts<GlobalOptions>(),
      env,
      terminal.divertedTo(() => {}),
    );
  program
    .command('__complete [words...]', { hidden: true })
    .action(async (words) => terminal.print(await complete(program, words, connect)));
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
  const examples = ['state list db', 'state pull db > db.tfstate', 'state history db'];
  parent.addHelpText(
    'after',
    `\nAll but list need access to the Secrets of the state namespace. They also reach the state of an orphaned Workspace.\n${examplesText(examples)}`,
  );
  define(parent, {
    usage: 'list [name] [address...]',
    summary: 'list the addresses in the state, whatever the backend',
    more: 'With an ADDRESS, only those that have this text in them. With -A or -l, there is no NAME.',
    options: [...selecting(), output()],
    examples: ['state list db', 'state list -A aws_s3_bucket.logs      # which Workspace has it?'],
  }).action((name, addresses, options) =>
    stateList(connect(), name === undefined ? [] : [name, ...addresses], options),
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

/** An action on the Workspaces that are named or selected. One that is named alone gets the whole terminal. */
function onSeveral<Options extends Selection>(
  connect: Connect,
  actOnOne: (target: Target, options: Options) => Promise<void>,
  actOnAll: (cluster: Cluster, targets: Target[], options: Options) => Promise<void>,
) {
  return async (names: string[], options: Options): Promise<void> => {
    const cluster = connect();
    const targets = await selectTargets(cluster, names, options);
    await (names.length === 1 && targets[0] ? actOnOne(targets[0], options) : actOnAll(cluster, targets, options));
  };
}

/** The same as `on` for one that also reaches the state of an orphan. */
function onState<Rest extends unknown[]>(
  connect: Connect,
  act: (target: StateTarget, ...rest: Rest) => void | Promise<void>,
) {
  return async (name: string, ...rest: Rest): Promise<void> => act(await StateTarget.find(connect(), name), ...rest);
}

function examplesText(examples: string[]): string {
  return `\nExamples:${examples.map((example) => `\n  kubectl tofu ${example}`).join('')}`;
}
