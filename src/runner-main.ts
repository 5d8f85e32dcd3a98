import './process/small-heap.ts';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import { messageOf } from './common/errors.ts';
import { every } from './common/timers.ts';
import { createLogger } from './process/log.ts';
import { Shutdown } from './process/shutdown.ts';
import { LocalRunner } from './runner/local-runner.ts';
import { defaultConcurrency, readCapacity } from './runner/memory/capacity.ts';
import { RUNNER_PROGRAM, type RunnerPodSettings } from './runner/remote/messages.ts';
import { createServer, hangUp, RUNNER_PORT } from './runner/remote/transport.ts';
import { RunnerServer } from './runner/server/server.ts';
import { identifyProcess } from './runner/system/liveness.ts';
import { findBinaries, listVersions } from './runner/tofu/binaries.ts';

// The program of a runner Pod. Only the provider starts it, with its settings as one JSON argument.

const DRAIN_INTERVAL_MS = 100;
const FORGOTTEN_CLAIMS = 6;
const MIN_FORGOTTEN_MS = 15_000;

async function main(): Promise<void> {
  const [settingsText, keyFile, host] = process.argv.slice(2);
  if (!settingsText || !keyFile || !host) throw new Error('the provider starts this program, in a runner Pod');
  const settings = JSON.parse(settingsText) as RunnerPodSettings;
  const log = await createLogger(settings);
  const shutdown = new Shutdown();
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP'])
    process.on(signal, () => shutdown.begin('the runner Pod is being deleted', settings.shutdownGraceMs));

  const [controller, binaries] = [await identifyProcess(), await findBinaries(process.env.PATH ?? '')];
  const runner = await LocalRunner.start({ ...settings, controller, binaries }, log);
  const capacity = defaultConcurrency(readCapacity());
  const server = new RunnerServer({ runner, capacity, shutdown, log });
  const listener = createServer({ key: await readFile(keyFile), claimTtlMs: settings.claimTtlMs });
  listener.on('stream', (stream, headers) =>
    server.serve(stream, headers[':path'] ?? '').catch((error: unknown) => {
      log.debug({ problem: messageOf(error) }, 'a call broke off');
      hangUp(stream);
    }),
  );
  await once(listener.listen({ host, port: RUNNER_PORT }), 'listening');
  log.info({ tofu: listVersions(binaries), capacity }, 'runner started');

  // After a change of its flags or an uninstall, no provider would ever delete this Pod.
  const patienceMs = Math.max(FORGOTTEN_CLAIMS * settings.claimTtlMs, MIN_FORGOTTEN_MS);
  await every(1000, shutdown.plans, async () => {
    if (server.isIdle && server.forgottenMs > patienceMs) shutdown.begin('no provider calls any more', 0);
  });
  log.info('shutting down');
  // What only this Pod has is offered to the provider until the kubelet ends the wait.
  while (!server.isIdle) await delay(DRAIN_INTERVAL_MS);
}

try {
  await main();
  process.exit();
} catch (error) {
  process.stderr.write(`${RUNNER_PROGRAM}: ${messageOf(error)}\n`);
  process.exit(1);
}
