// The real runner, in a child process of the provider. It answers the calls of client.ts.
import { pino } from 'pino';
import { messageOf } from '../../src/common/errors.ts';
import { Interruption } from '../../src/common/interruption.ts';
import { LocalRunner } from '../../src/runner/local-runner.ts';
import { decode, encode } from './wire.ts';

const targets = new Map<number, object>([
  [0, { start: (settings, level) => LocalRunner.start(settings, pino({ level })) }],
]);
const signals = new Map<number, AbortController>();
const controllerOf = (id: number) => signals.get(id) ?? signals.set(id, new AbortController()).get(id);
const send = (message: object) => process.send(encode(message));

process.on('disconnect', () => process.exit());
process.on('message', async (text: string) => {
  const { id, target, method, args, abort, reason } = decode(text, (signal) => controllerOf(signal).signal);
  if (abort) {
    const { kind, message, graceMs } = reason;
    return controllerOf(abort).abort(kind ? new Interruption(kind, message, graceMs) : new Error(message));
  }
  try {
    let result = await targets.get(target)[method](...args);
    if (result?.[Symbol.asyncIterator]) {
      const stream = result[Symbol.asyncIterator]();
      for (result = await stream.next(); !result.done; result = await stream.next()) send({ id, event: result.value });
      result = result.value;
    }
    // A runner or a session stays here, and goes by the number of the call that made it.
    if (result && ['start', 'open'].includes(method)) result = targets.set(id, result) && id;
    send({ id, result, done: true });
  } catch (error) {
    send({ id, error: { message: messageOf(error), problem: error.problem } });
  }
});
