import { type ChildProcess, spawn } from 'node:child_process';
import { basename } from 'node:path';
import { createInterface } from 'node:readline';
import { poll } from './poll.ts';

export interface DaemonOptions {
  cwd?: string;
  /** The whole environment. Nothing is inherited. */
  env?: NodeJS.ProcessEnv;
  /** For error messages. Defaults to the command's base name. */
  name?: string;
  onLine?: (line: string) => void;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

const tailLines = 30;

/** A long-running child in a process group of its own, so that Ctrl-C reaches only us and we choose the order. */
export class Daemon {
  readonly pid: number;
  readonly exited: Promise<Exit>;
  readonly #name: string;
  readonly #child: ChildProcess;
  readonly #tail: string[] = [];
  #exit: Exit | undefined;

  constructor(command: string, args: string[], { cwd, env = {}, name = basename(command), onLine }: DaemonOptions) {
    const child = spawn(command, args, { cwd, env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
    child.on('error', (error) => this.#tail.push(error.message));
    if (child.pid === undefined) throw new Error(`cannot run ${command}`);
    this.pid = child.pid;
    this.#name = name;
    this.#child = child;
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) => {
        if (this.#tail.push(line) > tailLines) this.#tail.shift();
        onLine?.(line);
      });
    }
    this.exited = new Promise((resolve) => {
      const finish = (code: Exit['code'], signal: Exit['signal']) => {
        this.#exit = { code, signal };
        resolve(this.#exit);
      };
      // 'close' comes after the last line, but never while a grandchild holds the pipes.
      child.once('close', finish);
      child.once('exit', (code, signal) => setTimeout(finish, 500, code, signal).unref());
    });
  }

  get running(): boolean {
    return this.#exit === undefined;
  }

  /** Polls `probe`, and fails at once, with the last output, if the process ends first. */
  async waitUntilUp(probe: () => boolean | Promise<boolean>): Promise<void> {
    const explain = () => this.#tail.join('\n');
    const isUp = () => {
      if (!this.#exit) return probe();
      throw new Error(`${this.#name} ended while starting (${this.#exit.signal ?? this.#exit.code}):\n${explain()}`);
    };
    await poll(`${this.#name} to start`, isUp, { explain });
  }

  /** Signals the process alone, not its group, and waits for it to end. */
  stop(signal: NodeJS.Signals): Promise<Exit> {
    this.#child.kill(signal);
    return this.exited;
  }
}
