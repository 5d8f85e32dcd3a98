import { type FileHandle, open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { execa } from 'execa';
import { forwardAbort, Interruption } from '../../common/interruption.ts';
import { signalProcess } from '../system/signals.ts';
import { LineFollower } from './follow.ts';
import { Output } from './output.ts';

export interface Command {
  binary: string;
  args: string[];
  cwd: string;
  env: Record<string, string>;
  /** A private directory for the output files. */
  scratch: string;
  signal: AbortSignal;
  /** Ends the process group at once, also after `signal` has fired. */
  kill?: AbortSignal | undefined;
  /** Gets each line while the command runs. */
  onLine?: (line: string) => void;
  /** Gets the whole output once the command has succeeded. It may end in spaces. */
  onOutput?: ((output: Output) => Promise<void>) | undefined;
}

export interface Exit {
  /** Undefined if a signal ended the process. */
  code: number | undefined;
  killedBy: string | undefined;
  /** Set if we told it to stop. */
  interruption: unknown;
  /** The end of it. */
  stderr: string;
}

const FOLLOW_INTERVAL_MS = 200;
const MAX_OUTPUT_BYTES = 256 * 1024 * 1024;
const RESERVED_BYTES = 512;
const STDERR_TAIL_BYTES = 64 * 1024;
const MAX_ARGUMENT_BYTES = 128 * 1024 - 1;

/**
 * Runs tofu in a process group of its own. It writes to files, because with a pipe it would die of SIGPIPE,
 * state unsaved, as soon as we are gone.
 */
export async function runProcess(command: Command): Promise<Exit> {
  command.signal.throwIfAborted();
  command.kill?.throwIfAborted();
  checkPassable(command);
  const files: FileHandle[] = [];
  try {
    for (const name of ['stdout', 'stderr']) files.push(await openUnnamed(join(command.scratch, name)));
    // On a full disk tofu prints nothing and succeeds, which would read as "no state". With room for its first
    // bytes, the worst is output that is cut short, and that does not parse.
    if (command.onOutput) await files[0]?.write(' '.repeat(RESERVED_BYTES), 0);
    return await supervise(command, ...(files as [FileHandle, FileHandle]));
  } finally {
    await Promise.all(files.map((file) => file.close()));
  }
}

async function supervise(command: Command, stdout: FileHandle, stderr: FileHandle): Promise<Exit> {
  const child = execa(command.binary, command.args, {
    cwd: command.cwd,
    env: command.env,
    extendEnv: false,
    // execa's types know only the first ten descriptors.
    stdio: ['ignore', stdout.fd as 1, stderr.fd as 2],
    detached: true,
    reject: false,
  });
  const { pid } = child;
  if (pid === undefined) throw new Error(`cannot start ${command.binary}: ${(await child).code}`);

  const stop = new AbortController();
  let killTimer: NodeJS.Timeout | undefined;
  stop.signal.addEventListener('abort', () => {
    const { reason } = stop.signal;
    const graceMs = reason instanceof Interruption ? reason.graceMs : 60_000;
    // Once, and tofu alone: a second signal or one to its plugins would make it quit without saving.
    if (!command.kill?.aborted) signalProcess(pid, 'SIGTERM');
    killTimer = setTimeout(() => signalProcess(-pid, 'SIGKILL'), graceMs);
  });
  const kill = new AbortController();
  kill.signal.addEventListener('abort', () => {
    signalProcess(-pid, 'SIGKILL');
    stop.abort(kill.signal.reason);
  });
  const links = [...(command.kill ? [forwardAbort(command.kill, kill)] : []), forwardAbort(command.signal, stop)];

  const follower = command.onLine && new LineFollower(stdout, command.onLine);
  let following = Promise.resolve();
  const catchUp = async (): Promise<void> => {
    const [output, errors] = await Promise.all([stdout.stat(), stderr.stat()]);
    if (output.size + errors.size > MAX_OUTPUT_BYTES) {
      stop.abort(new Interruption('limit', `tofu printed more than the limit of ${MAX_OUTPUT_BYTES >> 20} MiB`));
    }
    await follower?.readUpTo(output.size);
  };
  const ticker = setInterval(() => {
    following = following.then(catchUp).catch((error: unknown) => stop.abort(error));
  }, FOLLOW_INTERVAL_MS);

  const result = await child;
  clearInterval(ticker);
  for (const unlink of links) unlink();
  await following;
  clearTimeout(killTimer);
  // After a clean exit, what a provisioner left running in the background is meant to stay.
  if (stop.signal.aborted || result.signal) signalProcess(-pid, 'SIGKILL');
  await follower?.readUpTo((await stdout.stat()).size);
  follower?.endLine();
  if (result.exitCode === 0) await command.onOutput?.(await Output.of(stdout));
  return {
    code: result.exitCode,
    killedBy: result.signal,
    interruption: stop.signal.reason,
    stderr: await (await Output.of(stderr)).tail(STDERR_TAIL_BYTES),
  };
}

/** The output can hold secrets, and a file without a name cannot be left behind. */
async function openUnnamed(path: string): Promise<FileHandle> {
  const file = await open(path, 'w+', 0o600);
  await rm(path);
  return file;
}

/** The system's own refusal would not say which one it is, and Node's would quote the value. */
function checkPassable({ args, env }: Command): void {
  const strings = [
    ...args.map((text) => ({ text, name: `the argument ${text.match(/^(-var=)?[^=\0]{0,60}/)?.[0]}` })),
    ...Object.entries(env).map(([name, value]) => ({
      text: `${name}=${value}`,
      name: `the environment variable ${name}`,
    })),
  ];
  for (const { text, name } of strings) {
    if (text.includes('\0')) throw new Error(`${name} contains a NUL byte`);
    if (Buffer.byteLength(text) > MAX_ARGUMENT_BYTES) {
      throw new Error(`${name} is longer than the system's limit of 128 KiB; pass it in varmap or a file`);
    }
  }
}
