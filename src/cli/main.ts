import { constants } from 'node:os';
import { CommanderError } from 'commander';
import { findCause, hasCode, messageOf } from '../common/errors.ts';
import { ApiError } from '../kube/client.ts';
import { normalizeArguments } from './options.ts';
import { buildProgram } from './program.ts';
import { Reported } from './request.ts';
import { styled, Terminal } from './terminal.ts';

declare const PROVIDER_VERSION: string;

/** By HTTP status, where 0 is no answer. */
const REMEDIES: Record<number, string> = {
  0: 'Check the network, and that --context and --kubeconfig lead to the right cluster.',
  401: 'The cluster does not accept your credentials; log in again.',
  403: 'Ask an administrator of the cluster for that right.',
};

const terminal = new Terminal(process);

for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error) => {
    // Node ignores SIGPIPE, of which other programs die quietly when `head` has seen enough.
    if (hasCode(error, 'EPIPE')) process.exit(128 + constants.signals.SIGPIPE);
    if (stream === process.stdout) terminal.note(`error: cannot write the output: ${messageOf(error)}`);
    process.exit(1);
  });
}
process.on('SIGINT', () => {
  terminal.note('', 'Stopped. What the provider was asked for, or is running, goes on.');
  process.exit(128 + constants.signals.SIGINT);
});

process.exitCode = await main();

async function main(): Promise<number> {
  try {
    const program = buildProgram(terminal, process.env, PROVIDER_VERSION);
    const args = normalizeArguments(process.argv.slice(2));
    await program.parseAsync(args.length > 0 ? args : ['--help'], { from: 'user' });
    return 0;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode;
    if (error instanceof Reported) return 1;
    const remedy = REMEDIES[findCause(error, ApiError)?.code ?? -1];
    terminal.note([styled('red', 'error: '), messageOf(error)], ...(remedy ? [remedy] : []));
    return 1;
  } finally {
    terminal.clearTransient();
  }
}
