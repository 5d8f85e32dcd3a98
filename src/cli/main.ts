import { constants } from 'node:os';
import { basename } from 'node:path';
import { CommanderError } from 'commander';
import { findCause, hasCode, messageOf } from '../common/errors.ts';
import { ApiError } from '../kube/client.ts';
import { COMPLETER } from './completion.ts';
import { exitOnSignals, Reported, TROUBLE } from './exit.ts';
import { normalizeArguments } from './options.ts';
import { buildProgram } from './program.ts';
import { styled, Terminal } from './terminal.ts';

declare const PROVIDER_VERSION: string;

/** By HTTP status, where 0 is no answer. */
const REMEDIES: Record<number, string> = {
  0: 'Check the network, and that --context and --kubeconfig lead to the right cluster.',
  401: 'The cluster does not accept your credentials; log in again.',
  403: 'If it is a right that you lack, ask an administrator of the cluster for it.',
};

const terminal = new Terminal(process);
const program = buildProgram(terminal, process.env, PROVIDER_VERSION);
const [, path = '', ...words] = process.argv;
const verb = words.find((word) => program.commands.some((command) => command.name() === word));
const failure = ['diff', 'policy', 'generate'].includes(verb ?? '') ? TROUBLE : 1;

for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error) => {
    // Node ignores SIGPIPE, of which other programs die quietly when `head` has seen enough.
    if (hasCode(error, 'EPIPE')) process.exit(128 + constants.signals.SIGPIPE);
    if (stream === process.stdout) terminal.note(`error: cannot write the output: ${messageOf(error)}`);
    process.exit(failure);
  });
}
exitOnSignals(terminal);

process.exitCode = await main();

async function main(): Promise<number> {
  try {
    const args = basename(path) === COMPLETER ? ['__complete', '--', ...words] : normalizeArguments(words);
    await program.parseAsync(args.length > 0 ? args : ['--help'], { from: 'user' });
    return 0;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode && failure;
    if (error instanceof Reported) return error.exitCode;
    const remedy = REMEDIES[findCause(error, ApiError)?.code ?? -1];
    terminal.note([styled('red', 'error: '), messageOf(error)], ...(remedy ? [remedy] : []));
    return failure;
  } finally {
    terminal.clearTransient();
  }
}
