import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Sandbox } from '../cluster/sandbox.ts';

export interface TofuCall {
  pid: number;
  cwd: string;
  args: string[];
  /** The first argument that is no option, such as `plan`. */
  command: string;
  /** Whether it was told to attach to running providers. */
  isAttached: boolean;
}

// dash would drop variables such as TF_VAR_a-b, whose names are not shell identifiers.
const shell = existsSync('/bin/bash') ? '/bin/bash' : '/bin/sh';

/** A directory for PATH, whose commands record each call and then become the real tofu. */
export class TofuRecorder {
  readonly binDirectory: string;
  readonly #directory: string;
  readonly #calls: TofuCall[] = [];

  /** `executables` maps each command's name to the program that it runs. */
  constructor(sandbox: Sandbox, executables: Record<string, string>) {
    this.#directory = sandbox.makeDirectory('tofu');
    this.binDirectory = this.#path('bin');
    for (const name of ['bin', 'real', 'calls']) mkdirSync(this.#path(name));
    writeFileSync(this.#path('index'), '');
    for (const [name, executable] of Object.entries(executables)) {
      // Run through a link in the sandbox, by which the reaper knows a tofu of ours.
      symlinkSync(executable, this.#path('real', name));
      // A file for each call, since long appends from parallel calls would interleave.
      const script = [
        `#!${shell}`,
        'recorded_call=$$.$RANDOM',
        `printf '%s\\0' $$ "$PWD" "\${TF_REATTACH_PROVIDERS:+attached}" "$@" > ${quote(this.#path('calls'))}/$recorded_call`,
        `echo $recorded_call >> ${quote(this.#path('index'))}`,
        `echo $$ >> ${quote(sandbox.descendantsFile)}`,
        `exec ${quote(this.#path('real', name))} "$@"`,
      ];
      writeFileSync(this.#path('bin', name), `${script.join('\n')}\n`, { mode: 0o755 });
    }
  }

  /** The calls so far, oldest first. */
  calls(): TofuCall[] {
    const ids = readFileSync(this.#path('index'), 'utf8').split('\n').slice(this.#calls.length, -1);
    for (const id of ids) {
      const [pid, cwd = '', attached, ...args] = readFileSync(this.#path('calls', id), 'utf8').split('\0').slice(0, -1);
      const command = args.find((arg) => !arg.startsWith('-')) ?? '';
      this.#calls.push({ pid: Number(pid), cwd, args, command, isAttached: Boolean(attached) });
    }
    return [...this.#calls];
  }

  #path(...segments: string[]): string {
    return join(this.#directory, ...segments);
  }
}

function quote(word: string): string {
  return `'${word.replaceAll("'", `'\\''`)}'`;
}
