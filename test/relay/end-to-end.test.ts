import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { signalProcess } from '../../src/runner/system/signals.ts';
import { allPids, commandLineOf, directoryOf } from '../soak/processes.ts';
import { eventually, namespacedScope, useCluster } from '../support/index.ts';

const cluster = useCluster({ provider: { args: ['--poll=300ms'] } });

async function restartWith(...args: string[]): Promise<void> {
  await cluster.provider.stop();
  await cluster.provider.start(['--poll=300ms', ...args]);
}

/** The commands since that one, each once, with whether it went through the relay. */
const runsOf = (workspace, since = 0): string[] => [
  ...new Set(
    workspace
      .calls()
      .slice(since)
      .filter(({ command }) => command !== 'get')
      .map(({ command, isAttached }) => (isAttached ? `relayed ${command}` : command)),
  ),
];

test('plans and shows go through the relay, applies only with the flag, and nothing without the relay', async () => {
  const file = join(cluster.tempDirectory(), 'note');
  const tenant = await cluster.tenant(namespacedScope);
  const workspace = await tenant.workspace({
    module: `resource "local_file" "note" {
  filename = "${file}"
  content  = "wanted"
}`,
  });
  await workspace.ready();
  await workspace.morePlans(2);
  expect(runsOf(workspace)).toEqual(['init', 'relayed plan', 'apply', 'relayed show']);

  const [writes, before] = [cluster.providerWrites().length, workspace.calls().length];
  await workspace.morePlans(2);
  expect([cluster.providerWrites().length, runsOf(workspace, before)]).toEqual([writes, ['relayed plan']]);

  const runsOfDrift = async (...args: string[]): Promise<string[]> => {
    await restartWith(...args);
    await workspace.morePlans(2);
    const since = workspace.calls().length;
    writeFileSync(file, 'drifted');
    await eventually(() => expect(readFileSync(file, 'utf8')).toBe('wanted'));
    await workspace.morePlans(2);
    return runsOf(workspace, since).sort();
  };
  expect(await runsOfDrift('--fast-applies', '--no-fast-drift-checks')).toEqual(['apply', 'plan', 'show']);
  expect(await runsOfDrift('--fast-applies')).toEqual(['relayed apply', 'relayed plan', 'relayed show']);

  const since = workspace.calls().length;
  await workspace.delete();
  await workspace.gone();
  expect(runsOf(workspace, since).filter((run) => !run.startsWith('relayed'))).toEqual([]);
  expect(runsOf(workspace, since)).toContain('relayed apply');
});

test('an apply that loses its plugin is interrupted, and lists what it may have made', async () => {
  await restartWith('--fast-applies');
  const tenant = await cluster.tenant(namespacedScope);
  const workspace = await tenant.workspace({
    onInterruptedApply: 'Hold',
    module: 'resource "time_sleep" "slow" { create_duration = "10m" }',
  });
  await eventually(async () => expect(JSON.stringify((await workspace.get()).status)).toContain('time_sleep.slow'));
  await eventually(async () => expect((await workspace.get()).status.atProvider.progress).toBeDefined());
  const { cwd } = workspace.calls().at(-1);
  const plugins = allPids().filter((pid) => directoryOf(pid) === cwd && commandLineOf(pid).includes('provider-time'));
  expect(plugins).toHaveLength(1);
  signalProcess(plugins[0], 'SIGKILL');
  await eventually(async () =>
    expect((await workspace.get()).status.atProvider).toMatchObject({
      lastApply: { result: 'Interrupted', message: expect.stringContaining('the relay to the providers failed') },
      unrecorded: [{ address: 'time_sleep.slow' }],
      hold: { token: expect.any(String) },
    }),
  );
});
