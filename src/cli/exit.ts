import { constants } from 'node:os';
import { endsWithin } from '../common/timers.ts';
import type { Terminal } from './terminal.ts';

/** Ends the command with that code. What there was to say has been said. */
export class Reported extends Error {
  readonly exitCode: number;

  constructor(exitCode = 1) {
    super();
    this.exitCode = exitCode;
  }
}

/** Of the commands whose 1 is a result, as with diff(1). */
export const TROUBLE = 2;
const CLEANUP_MS = 5000;

let cleanUp: (() => Promise<void>) | undefined;

/** For a command that makes objects which must not outlast it. */
export function whenInterrupted(work: () => Promise<void>): void {
  cleanUp = work;
}

export function exitOnSignals(terminal: Terminal): void {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const)
    process.once(signal, async () => {
      if (cleanUp) await endsWithin(cleanUp(), CLEANUP_MS);
      else if (signal === 'SIGINT')
        terminal.note('', 'Stopped. What the provider was asked for, or is running, goes on.');
      process.exit(128 + constants.signals[signal]);
    });
}
