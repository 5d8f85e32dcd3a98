import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { Daemon, type DaemonOptions } from './daemon.ts';

const reaperScript = fileURLToPath(new URL('reaper.mjs', import.meta.url));

/** A private temporary directory and the processes that use it. Both go on `dispose()`, or when this process dies. */
export class Sandbox {
  readonly directory = realpathSync(mkdtempSync(join(tmpdir(), 'provider-opentofu-')));
  /** A process that leaves its parent's group appends its id here, and runs from a path inside the sandbox. */
  readonly descendantsFile = this.path('descendants');
  readonly #reaper: ChildProcessByStdio<Writable, null, null>;
  readonly #reaped: Promise<unknown>;
  readonly #daemons: Daemon[] = [];

  constructor() {
    this.#reaper = spawn(process.execPath, [reaperScript, this.directory, this.descendantsFile], {
      stdio: ['pipe', 'ignore', 'ignore'],
      detached: true,
    });
    this.#reaped = once(this.#reaper, 'exit');
  }

  path(...segments: string[]): string {
    return join(this.directory, ...segments);
  }

  /** Makes a new, empty directory whose name starts with `label`. */
  makeDirectory(label: string): string {
    mkdirSync(this.path('dirs'), { recursive: true });
    return mkdtempSync(this.path('dirs', `${label}-`));
  }

  start(command: string, args: string[], options: DaemonOptions = {}): Daemon {
    if (this.#reaper.stdin.writableEnded) throw new Error(`cannot start ${command}: its sandbox is gone`);
    const daemon = new Daemon(command, args, { cwd: this.directory, ...options });
    this.#daemons.push(daemon);
    this.#tellReaper(`+${daemon.pid}`);
    void daemon.exited.then(() => this.#tellReaper(`-${daemon.pid}`));
    return daemon;
  }

  async dispose(): Promise<void> {
    this.#reaper.stdin.end();
    await Promise.all([this.#reaped, ...this.#daemons.map((daemon) => daemon.exited)]);
  }

  #tellReaper(line: string): void {
    if (!this.#reaper.stdin.writableEnded) this.#reaper.stdin.write(`${line}\n`);
  }
}
