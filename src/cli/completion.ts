import type { Command, Option } from 'commander';
import type { KubeObject } from '../kube/objects.ts';
import type { Cluster } from './cluster.ts';

/** kubectl has the program of this name complete what follows `kubectl tofu`, in every shell that it supports. */
export const COMPLETER = 'kubectl_complete-tofu';
export const COMPLETER_SCRIPT = ['#!/bin/sh', 'exec kubectl tofu __complete -- "$@"'];

const NAMESPACES = { apiVersion: 'v1', kind: 'Namespace', plural: 'namespaces' };
/** The last line tells the shell whether to offer the names of files too. */
const [WITH_FILES, NO_FILES] = [':0', ':4'];
const FILE_ARGUMENTS = /^(file|plan|module|--settings|--out|--check|--filename|--kubeconfig)$/;

interface Position {
  command: Command;
  /** The arguments of that command so far. */
  operands: string[];
  /** The one whose value comes next. */
  option: Option | undefined;
}

/** The last word is the one being typed. A failure gives no candidates, since a message would garble the prompt. */
export async function complete(program: Command, words: string[], connect: () => Cluster): Promise<string[]> {
  const typed = words.at(-1) ?? '';
  const position = positionAfter(program, words.slice(0, -1));
  const { command, operands, option } = position;
  const { registeredArguments: declared } = command;
  const argument = declared[operands.length] ?? declared.find(({ variadic }) => variadic);
  const wanted = option?.long ?? (typed.startsWith('-') ? '-' : argument?.name());
  if (FILE_ARGUMENTS.test(wanted ?? '')) return [WITH_FILES];
  const candidates = await (typed.includes('/') && wanted === 'name'
    ? keysIn(connect)
    : candidatesFor(wanted, position, connect)
  ).catch(() => []);
  return [...candidates.filter((each) => each.startsWith(typed) && !operands.includes(each)), NO_FILES];
}

/** Also gives the program its global options, so that the right cluster and namespace are asked. */
function positionAfter(program: Command, words: string[]): Position {
  const position: Position = { command: program, operands: [], option: undefined };
  for (const word of words.flatMap((each) => each.match(/^(-[^=]+)=(.*)$/s)?.slice(1) ?? each)) {
    const { command, option } = position;
    position.option = undefined;
    if (option) program.setOptionValue(option.attributeName(), word);
    else if (word.startsWith('-'))
      position.option = optionsOf(command).find(
        ({ short, long, required }) => required && [short, long].includes(word),
      );
    else {
      const subcommand = command.commands.find((each) => each.name() === word);
      if (subcommand) position.command = subcommand;
      else position.operands.push(word);
    }
  }
  return position;
}

async function keysIn(connect: () => Cluster): Promise<string[]> {
  return (await connect().list(true, undefined)).map(
    ({ metadata: { namespace = '', name } }) => `${namespace}/${name}`,
  );
}

function optionsOf(command: Command | null): Option[] {
  return command ? [...command.options.filter(({ hidden }) => !hidden), ...optionsOf(command.parent)] : [];
}

async function candidatesFor(
  wanted: string | undefined,
  { command, operands: [name], option }: Position,
  connect: () => Cluster,
): Promise<string[]> {
  const namesOf = (objects: KubeObject[]): string[] => [...new Set(objects.map(({ metadata }) => metadata.name))];
  switch (wanted) {
    case undefined:
      return command
        .createHelp()
        .visibleCommands(command)
        .map((each) => `${each.name()}\t${each.summary() || each.description()}`);
    case '-':
      return optionsOf(command).map(({ long, description }) => `${long}\t${description}`);
    case '--namespace':
      return namesOf(await connect().client.list<KubeObject>(NAMESPACES, { metadataOnly: true }));
    case 'name':
    case 'old':
    case 'new':
      return namesOf(await connect().list(false, undefined));
    case 'address': {
      const cluster = connect();
      return (await cluster.store.historyOf(await cluster.find(name ?? '')).readResources())?.addresses ?? [];
    }
    case 'output':
      return Object.keys((await connect().find(name ?? '')).status?.atProvider?.outputs ?? {});
    default:
      return option?.argChoices ?? [];
  }
}
