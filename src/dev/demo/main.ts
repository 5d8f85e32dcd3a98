import { constants } from 'node:os';
import { optionsOrExit } from '../command-line.ts';
import { Demo } from './demo.ts';
import { parseOptions, usage } from './options.ts';

// npm forwards the Ctrl-C that the terminal has already sent us, so one key press can arrive twice.
const echoMs = 1_000;

process.exit(await main());

async function main(): Promise<number> {
  const options = optionsOrExit(parseOptions, usage);

  const demo = new Demo(options);
  try {
    const signal = await Promise.race([interruption(), demo.run()]);
    if (signal) console.log('\nStopping');
    // An interrupted --once has no result. Without it, Ctrl-C is the normal way out.
    return signal && options.once ? exitCodeFor(signal) : 0;
  } catch (error) {
    console.error((error as Error).message);
    return 1;
  } finally {
    await demo.stop();
  }
}

/** Resolves on the first signal. A later one exits at once, and leaves the cleaning to the sandbox's reaper. */
function interruption(): Promise<NodeJS.Signals> {
  let firstAt: number | undefined;
  return new Promise((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
      process.on(signal, () => {
        firstAt ??= Date.now();
        if (Date.now() - firstAt > echoMs) process.exit(exitCodeFor(signal));
        resolve(signal);
      });
    }
  });
}

function exitCodeFor(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}
