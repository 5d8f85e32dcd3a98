import { execa } from 'execa';
import { stringifyExact } from '../../common/json.ts';
import type { Evaluation } from './evaluate.ts';
import type { Violation } from './rules.ts';

/** The bundle of `evaluator-main.ts`. Set by the bundler, so that each executable stays one file. */
declare const EVALUATOR_PROGRAM: string;

const MAX_HEAP_MIB = 512;
const TIMEOUT_MS = 60_000;

/** Evaluates rules in another process, where neither a slow expression nor a greedy one can harm this one. */
export async function evaluateApart(evaluation: Evaluation, signal?: AbortSignal): Promise<Violation[]> {
  const { failed, timedOut, stdout, stderr } = await execa(
    process.execPath,
    [`--max-old-space-size=${MAX_HEAP_MIB}`, '-'],
    {
      input: EVALUATOR_PROGRAM,
      ipcInput: stringifyExact(evaluation),
      extendEnv: false,
      timeout: TIMEOUT_MS,
      killSignal: 'SIGKILL',
      cancelSignal: signal,
      reject: false,
    },
  );
  signal?.throwIfAborted();
  if (!failed) return JSON.parse(stdout) as Violation[];
  if (timedOut) throw new Error(`the rules together take more than the limit of ${TIMEOUT_MS / 1000}s`);
  // What it has printed may quote the plan.
  throw new Error(
    stderr.includes('out of memory')
      ? `the rules need more than the limit of ${MAX_HEAP_MIB} MiB of memory`
      : 'the process that evaluates the rules has failed',
  );
}
