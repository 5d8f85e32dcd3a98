import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { signalProcess } from '../../src/runner/system/signals.ts';
import { eventually, namespacedScope, useCluster } from '../support/index.ts';
import { settled, setUp } from '../support/steps.ts';

const cluster = useCluster({ provider: false });
const LIMIT_MIB = 700;

/** A provider in a cgroup of its own below ours. Version 1 has no kill of the whole group, so that is done here. */
async function startUnderLimit(onTestFinished) {
  const ours = readFileSync('/proc/self/cgroup', 'utf8').match(/^\d+:memory:(.*)$/m)?.[1];
  expect(ours && process.getuid() === 0, 'this check needs root and the memory controller of cgroup v1').toBe(true);
  const cgroup = join('/sys/fs/cgroup/memory', ours, `provider-${crypto.randomUUID()}`);
  mkdirSync(cgroup);
  for (const file of ['memory.limit_in_bytes', 'memory.memsw.limit_in_bytes']
    .map((name) => join(cgroup, name))
    .filter(existsSync))
    writeFileSync(file, String(LIMIT_MIB << 20));
  const read = (name: string) => readFileSync(join(cgroup, name), 'utf8');
  const kernelKills = () => Number(read('memory.oom_control').match(/^oom_kill (\d+)/m)[1]);
  const killAll = () => {
    for (const pid of read('cgroup.procs').split('\n').filter(Boolean)) signalProcess(Number(pid), 'SIGKILL');
  };
  const groupKill = setInterval(() => kernelKills() > 0 && killAll(), 10);
  onTestFinished(async () => {
    clearInterval(groupKill);
    await eventually(() => {
      killAll();
      rmdirSync(cgroup);
    });
  });
  const enter = join(cluster.tempDirectory(), 'enter.cjs');
  writeFileSync(
    enter,
    `require('node:fs').writeFileSync(${JSON.stringify(join(cgroup, 'cgroup.procs'))}, '0'); delete process.env.NODE_OPTIONS;`,
  );
  const provider = await cluster.startProvider({ env: { NODE_OPTIONS: `--require=${enter}` } });
  const usedMib = () => Number(read('memory.stat').match(/^total_rss (\d+)/m)[1]) / 2 ** 20;
  return { provider, kernelKills, killAll, usedMib };
}

/** A program that takes memory at 200 MiB a second until the cgroup uses that many MiB, and holds it until a file exists. */
function hog(untilMib: number, releasedBy: string): string[] {
  const script = `const fs = require('fs'), held = [];
    const stat = '/sys/fs/cgroup/memory' + fs.readFileSync('/proc/self/cgroup', 'utf8').match(/memory:(.*)/)[1] + '/memory.stat';
    const grow = setInterval(() => {
      if (fs.readFileSync(stat, 'utf8').match(/total_rss (\\d+)/)[1] < ${untilMib} * 2 ** 20) held.push(Buffer.alloc(4 << 20, 1));
      else clearInterval(grow);
    }, 20);
    setInterval(() => fs.existsSync('${releasedBy}') && process.exit(console.log('{}')), 100);`;
  return [process.execPath, '-e', script];
}
const planningHog = (...args: Parameters<typeof hog>) =>
  `data "external" "hog" { program = ${JSON.stringify(hog(...args))} }\n`;
const applyingHog = (...args: Parameters<typeof hog>) => {
  const [node, flag, script] = hog(...args);
  return `provisioner "local-exec" {\n working_dir = "/"\n interpreter = ${JSON.stringify([node, flag])}\n command = ${JSON.stringify(script)}\n}`;
};

test('a plan that outgrows the limit is interrupted, and the apply beside it goes on', async ({ onTestFinished }) => {
  const { kernelKills } = await startUnderLimit(onTestFinished);
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const applying = await tenant.workspace({ module: ledger.slowResource('a') });
  await ledger.untilStarted('a');
  const greedy = await tenant.workspace({ module: planningHog(10_000, '/never') });
  const says = (text: string) =>
    eventually(async () => expect((await greedy.events()).map(({ message }) => message).join()).toContain(text));
  await says(`the provider was about to reach its memory limit of ${LIMIT_MIB} MiB`);
  await says('waits until it can run alone');
  expect([await greedy.failure(), greedy.calls('plan').length]).toEqual([expect.stringContaining('memory limit'), 1]);

  ledger.release('a');
  await settled(applying);
  await says('this run needs more by itself');
  expect([ledger.entries, kernelKills()]).toEqual([['+a'], 0]);
});

test('an apply that outgrows the limit is interrupted, and keeps its state', async ({ onTestFinished }) => {
  const { kernelKills } = await startUnderLimit(onTestFinished);
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const greedy = ledger.resource('b', `depends_on = [terraform_data.a]\n${applyingHog(10_000, '/never')}`);
  const workspace = await tenant.workspace({ module: ledger.resource('a') + greedy, maxApplyAttempts: 1 });
  expect(await workspace.failure()).toContain('about to reach its memory limit');
  await workspace.update({ module: ledger.resource('a') });
  await settled(workspace);
  expect([ledger.entries, kernelKills()]).toEqual([['+a'], 0]);
});

test('nothing new starts near the limit, and the condition says why', async ({ onTestFinished }) => {
  const { kernelKills, usedMib } = await startUnderLimit(onTestFinished);
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const large = await tenant.workspace({
    module: ledger.resource('a', applyingHog(LIMIT_MIB * 0.8, join(ledger.directory, 'a.released'))),
  });
  await eventually(() => expect(usedMib()).toBeGreaterThan(LIMIT_MIB * 0.78));
  const next = await tenant.workspace({ module: ledger.resource('b') });
  expect((await next.untilCondition('UpToDate', 'Planning')).message).toContain('waiting for memory');
  expect(next.calls()).toEqual([]);
  ledger.release('a');
  await Promise.all([settled(large), settled(next)]);
  expect([ledger.entries, kernelKills()]).toEqual([['+a', '+b'], 0]);
});

test('a plan that died with the container is not run beside an apply', async ({ onTestFinished }) => {
  const { provider, killAll } = await startUnderLimit(onTestFinished);
  const { tenant, ledger } = await setUp(cluster, namespacedScope);
  const suspect = await tenant.workspace({
    module: planningHog(LIMIT_MIB * 0.6, join(ledger.directory, 'hog.released')),
  });
  const mark = join(provider.workRoot, 'private', suspect.uid, 'scratch', 'much-memory-in-use');
  await eventually(() => expect(existsSync(mark)).toBe(true));
  killAll();
  await provider.exited;
  ledger.release('hog');
  await suspect.annotate({ 'crossplane.io/paused': 'true' });
  await provider.start();
  await tenant.workspace({ module: ledger.slowResource('a') });
  await ledger.untilStarted('a');
  await suspect.annotate({ 'crossplane.io/paused': null });
  await eventually(async () => expect(await suspect.failure()).toContain('waits until it can run alone'));
  ledger.release('a');
  await settled(suspect);
});
