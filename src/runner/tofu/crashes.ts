import type { Readable } from 'node:stream';
import type { Diagnostic } from './diagnostics.ts';

// What a plugin prints when it crashes. tofu repeats it on its own standard error, under a heading.

const CRASH = /\n(?=panic: |fatal error: )/;
const LONGEST_START = '\nfatal error: '.length;
const MAX_CRASH_LENGTH = 16 << 10;

/** Reads the standard error of a plugin that tofu has not started. Gives what tofu would print of it, if anything. */
export function watchForCrash(plugin: string, stderr: Readable): () => string {
  let [text, hasCrashed] = ['\n', false];
  stderr.setEncoding('utf8').on('data', (chunk: string) => {
    if (hasCrashed && text.length > MAX_CRASH_LENGTH) return;
    text += chunk;
    if (hasCrashed) return;
    const start = text.search(CRASH);
    hasCrashed = start >= 0;
    text = text.slice(hasCrashed ? start + 1 : -LONGEST_START);
  });
  return () => {
    // Whole lines only, since half a secret could not be masked.
    const lines = text.length > MAX_CRASH_LENGTH ? text.slice(0, text.lastIndexOf('\n', MAX_CRASH_LENGTH) + 1) : text;
    return hasCrashed ? `\nStack trace from the ${plugin} plugin:\n\n${lines}\n` : '';
  };
}

/** The first line of each crash. The errors of the resources say only that the plugin did not respond. */
export function crashesIn(stderr: string): Diagnostic[] {
  return [...stderr.matchAll(/^Stack trace from the (.+) plugin:\n\n(.*)/gm)].map(([, plugin, detail = '']) => ({
    severity: 'error',
    summary: `The ${plugin} plugin crashed`,
    detail,
  }));
}
