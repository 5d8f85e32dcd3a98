import { type ChildProcess, type ChildProcessByStdio, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { Writable } from 'node:stream';
import { removeAll } from '../system/files.ts';
import { signalProcess } from '../system/signals.ts';

/** A socket's path can have about 100 bytes, and this leaves room for ours and the plugins' names. */
const MAX_PARENT_BYTES = 60;

// Each line lists the process groups that are running. Input ends when we close it, or when we are killed.
const WATCHDOG = `
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done
rm -rf -- "$1"`;

/** The sockets and plugins of one command. None of them outlasts it, even if the controller is killed. */
export class ProcessGroup {
  /** Private, and short enough for sockets. */
  readonly directory: string;
  readonly #watchdog: ChildProcessByStdio<Writable, null, null>;
  readonly #signal: AbortSignal;
  readonly #running = new Map<number, Promise<unknown>>();
  #isClosed = false;

  static async open(signal: AbortSignal): Promise<ProcessGroup> {
    const directory = await makeSocketDirectory();
    const watchdog = spawn('/bin/sh', ['-c', WATCHDOG, 'watchdog', directory], {
      cwd: '/',
      env: { PATH: '/usr/bin:/bin' },
      stdio: ['pipe', 'ignore', 'ignore'],
      detached: true,
    });
    // It has no stdin if we are out of file descriptors.
    await once(watchdog, 'spawn').catch(async (error: unknown) => {
      await removeAll(directory);
      throw error;
    });
    watchdog.stdin.on('error', () => {});
    return new ProcessGroup(directory, watchdog, signal);
  }

  private constructor(directory: string, watchdog: ChildProcessByStdio<Writable, null, null>, signal: AbortSignal) {
    this.#signal = signal;
    this.directory = directory;
    this.#watchdog = watchdog;
  }

  /** Starts a process in a group of its own. */
  spawn(program: string, cwd: string, env: NodeJS.ProcessEnv, stderr: 'pipe' | 'ignore'): ChildProcess {
    if (this.#isClosed) throw new Error('the run is over');
    const child = spawn(program, [], { cwd, env, stdio: ['ignore', 'pipe', stderr], detached: true });
    child.on('error', () => {});
    const { pid } = child;
    if (pid === undefined) return child;
    const ended = exitOf(child).then(() => {
      // As with plain tofu, what it left in the background is meant to stay, such as a tunnel that the apply needs.
      if (this.#signal.aborted) signalProcess(-pid, 'SIGKILL');
      this.#running.delete(pid);
      this.#tellWatchdog();
    });
    this.#running.set(pid, ended);
    this.#tellWatchdog();
    return child;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    for (const pid of this.#running.keys()) signalProcess(-pid, 'SIGKILL');
    await Promise.all(this.#running.values());
    await removeAll(this.directory).finally(() => this.#watchdog.kill('SIGKILL'));
    await exitOf(this.#watchdog);
  }

  #tellWatchdog(): void {
    this.#watchdog.stdin.write(`${[...this.#running.keys()].join(' ')}\n`);
  }
}

export function exitOf(child: ChildProcess): Promise<void> {
  const isOver = child.pid === undefined || child.exitCode !== null || child.signalCode !== null;
  return isOver ? Promise.resolve() : new Promise((resolve) => child.once('exit', () => resolve()));
}

async function makeSocketDirectory(): Promise<string> {
  // A pod with a read-only root still has /dev/shm.
  const parents = [resolve(tmpdir()), '/tmp', '/dev/shm'].filter((path) => Buffer.byteLength(path) <= MAX_PARENT_BYTES);
  for (const parent of parents) {
    const directory = await mkdtemp(join(parent, 'tofu-relay-')).catch(() => undefined);
    if (directory) return directory;
  }
  throw new Error(`cannot make a directory for sockets in ${parents.join(' or ')}`);
}
