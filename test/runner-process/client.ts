// Takes the place of src/runner/local-runner.ts in the build that `npm run test:runner-process` tests.
import { fork } from 'node:child_process';
import { EventEmitter, on } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { RunnerError } from '../../src/runner/protocol/problem.ts';
import { decode, encode } from './wire.ts';

/** The other methods are streams. */
const PROMISES =
  `start open listDirectories inspectDirectory removeDirectory pruneCaches probe stopRun readCredential close
  newLockFile keepPlan localStateNote noteLocalState localStateChecksum inspectStateFile replaceLocalState
  removeStateFile`.split(/\s+/);

export const LocalRunner = {
  async start(settings, log) {
    const child = fork(fileURLToPath(new URL('runner.js', import.meta.url)));
    const replies = new EventEmitter();
    child.on('message', (text: string) => {
      const reply = decode(text);
      replies.emit(reply.id, reply);
    });
    let lastId = 0;

    async function* call(target: number, method: string, given: unknown[]) {
      const args = await Promise.all(given.map((arg) => (arg?.[Symbol.asyncIterator] ? buffer(arg) : arg)));
      const [id, ended] = [++lastId, new AbortController()];
      const idOfSignal = (signal: AbortSignal) => {
        const abort = ++lastId;
        const forward = () => {
          const { kind, message, graceMs } = signal.reason;
          child.send(encode({ abort, reason: { kind, message, graceMs } }));
        };
        if (signal.aborted) forward();
        signal.addEventListener('abort', forward, { signal: ended.signal });
        return abort;
      };
      const answers = on(replies, String(id));
      child.send(encode({ id, target, method, args }, idOfSignal));
      try {
        for await (const [{ event, result, done, error }] of answers) {
          if (error) throw error.problem ? new RunnerError(error.problem) : new Error(error.message);
          if (done) return result;
          yield event;
        }
      } finally {
        ended.abort();
      }
    }

    function remote(target: number) {
      const invoke = (method: string, args: unknown[]) => {
        const stream = call(target, method, args);
        const result = async () => {
          const { value } = await stream.next();
          return value && ['start', 'open'].includes(method) ? remote(value) : value;
        };
        return PROMISES.includes(method) ? result() : stream;
      };
      return new Proxy(
        {},
        { get: (_, method: string) => (method === 'then' ? undefined : (...args) => invoke(method, args)) },
      );
    }

    return remote(0).start(settings, log.level);
  },
};
