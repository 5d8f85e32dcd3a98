import { messageOf } from '../../common/errors.ts';
import { leavesOf } from '../../common/json.ts';
import { Redactor } from '../../common/masking/redactor.ts';
import type { State } from '../protocol/state.ts';
import type { Binary } from './binaries.ts';
import { crashesIn } from './crashes.ts';
import {
  type Diagnostic,
  describeErrors,
  diagnosticsOfText,
  type ErrorFormat,
  errorsIn,
  TofuError,
  withAddresses,
} from './diagnostics.ts';
import type { Output } from './output.ts';
import { type Command, type Exit, runProcess } from './process.ts';
import { type Message, parseMessage, readableText } from './stream.ts';

export interface CommandOptions {
  binary: Binary;
  directory: string;
  scratch: string;
  env: Record<string, string>;
  redactor: Redactor;
  errorFormat: ErrorFormat;
  /** Gets tofu's output line by line. It is not masked. */
  onLog?: ((operation: string, text: string) => void) | undefined;
}

export interface RunControl {
  /** Interrupts tofu, which then has time to save its state. */
  signal: AbortSignal;
  /** Ends tofu at once, also after an interrupt. */
  kill?: AbortSignal | undefined;
  onMessage?: (message: Message) => void;
  /** On top of the runner's own. Undefined removes a variable. */
  env?: Record<string, string | undefined>;
  /** What plugins that tofu has not started itself have printed in a crash. */
  crashes?: () => string;
}

export interface Invocation extends RunControl {
  args: string[];
  /** The name under which a command with -json output is logged. */
  operation?: string;
  onOutput?: Command['onOutput'];
  successCodes?: number[];
  /** Runs after a failure and before its errors are worded, to learn what they must not show. */
  onFailure?: () => Promise<unknown>;
}

// A shorter ID is a counter or a placeholder, and masking it would hit ordinary words.
const MIN_ID_LENGTH = 5;
const MAX_TEXT_LENGTH = 20_000;
const MAX_ERRORS_LENGTH = 1_000_000;

/** Runs one tofu command at a time in one directory, and turns a failure into an error that is safe to publish. */
export class CommandRunner {
  readonly #options: CommandOptions;
  readonly #resourceIds = new Redactor();

  constructor(options: CommandOptions) {
    this.#options = options;
  }

  async run({
    args,
    env,
    operation,
    successCodes = [0],
    signal,
    kill,
    onMessage,
    onOutput,
    onFailure,
    crashes,
  }: Invocation): Promise<Exit> {
    const { binary, directory, scratch, onLog } = this.#options;
    const errors: Message[] = [];
    const failed: string[] = [];
    const startedAt = Date.now();
    let looseErrors = '';
    let errorsLength = 0;
    let remoteText = '';
    const onLine = (line: string): void => {
      const message = parseMessage(line);
      const id = message.hook?.id_value ?? message.change?.importing?.id;
      if (id) this.noteId(id);
      if (message.type === 'apply_errored' && message.hook) failed.push(message.hook.resource.addr);
      const isError = message.diagnostic?.severity === 'error';
      if (isError && errorsLength < MAX_ERRORS_LENGTH) errors.push(message);
      else if (message['@level'] === 'error')
        looseErrors = `${looseErrors}\n${message['@message']}`.slice(-MAX_TEXT_LENGTH);
      if (message.type === undefined || message.type === 'log')
        remoteText = `${remoteText}\n${message['@message']}`.slice(-MAX_TEXT_LENGTH);
      if (isError) errorsLength += line.length;
      else onLog?.(operation ?? '', readableText(message));
      onMessage?.(message);
    };
    const variables = Object.entries({ ...this.#options.env, ...env });
    const exit = await runProcess({
      binary: binary.path,
      args,
      cwd: directory,
      env: Object.fromEntries(variables.filter((entry): entry is [string, string] => entry[1] !== undefined)),
      scratch,
      signal,
      kill,
      onOutput,
      ...(operation && { onLine }),
    });
    if (exit.code !== undefined && successCodes.includes(exit.code)) return exit;
    if (!signal.aborted) await onFailure?.().catch(() => {});
    await Promise.all([this.#resourceIds.catchUp(), this.#options.redactor.catchUp()]);
    const stderr = exit.stderr + (crashes?.() ?? '');
    for (const text of [...errors.map(readableText), stderr]) if (operation && text) onLog?.(operation, text);
    const diagnostics = errors.flatMap(({ diagnostic }) => diagnostic ?? []);
    const reasons =
      diagnostics.length > 0
        ? withAddresses(diagnostics, failed)
        : diagnosticsOfText(looseErrors || exit.stderr || errorsIn(remoteText));
    throw this.#failure(exit, [...crashesIn(stderr), ...reasons], startedAt);
  }

  /** Runs a command whose output is one document. */
  async read<T>(invocation: Invocation, reader: (output: Output) => Promise<T>): Promise<T> {
    let result: T | undefined;
    const onOutput = async (output: Output): Promise<void> => {
      result = await reader(output);
    };
    await this.run({ ...invocation, onOutput });
    return result as T;
  }

  /** Keeps the state's sensitive outputs and resource IDs out of later messages. */
  noteSecretsOf(state: State): State {
    for (const id of Object.values(state.ids)) this.noteId(id);
    for (const { sensitive, value } of Object.values(state.outputs)) {
      if (sensitive) for (const leaf of leavesOf(value)) this.#options.redactor.addValue(leaf);
    }
    return state;
  }

  noteId(id: string): void {
    if (id.length >= MIN_ID_LENGTH) this.#resourceIds.addValue(id);
  }

  maskIds(text: string): string {
    return this.#resourceIds.mask(text);
  }

  #failure(exit: Exit, diagnostics: Diagnostic[], startedAt: number): Error {
    if (exit.interruption) {
      const ending = exit.killedBy === 'SIGKILL' ? 'did not stop in time and was killed' : 'was interrupted';
      return new Error(`${messageOf(exit.interruption)}; tofu ${ending}`, { cause: exit.interruption });
    }
    if (exit.killedBy) {
      const hint = exit.killedBy === 'SIGKILL' ? ', perhaps for lack of memory' : '';
      return new Error(`tofu was ended by ${exit.killedBy}${hint}`);
    }
    const { redactor, errorFormat } = this.#options;
    const unexplained = { severity: 'error', summary: `tofu exited with code ${exit.code} and gave no reason` };
    const mask = (text: string): string => this.#resourceIds.mask(redactor.mask(text));
    const reasons = diagnostics.length > 0 ? diagnostics : [unexplained];
    // A resource is often named after its ID, and its address is no secret: plans show it.
    const message = describeErrors(reasons, mask, errorFormat, (place) => redactor.mask(place));
    return new TofuError(message, reasons, startedAt);
  }
}
