import { readFileSync, statSync } from 'node:fs';
import { connect } from 'node:http2';
import { createConnection } from 'node:net';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { Interruption } from '../../src/common/interruption.ts';
import { EMPTY_MESSAGE } from '../../src/runner/relay/protocol.ts';
import { showPlan } from '../../src/runner/session/plans.ts';
import { identifyProcess, probeRun, RUN_VARIABLE, stopRun } from '../../src/runner/system/liveness.ts';
import { signalProcess } from '../../src/runner/system/signals.ts';
import { problemOf } from '../../src/runner/tofu/problems.ts';
import { eventually } from '../support/eventually.ts';
import { isAlive } from '../support/processes.ts';
import { Module, never, requiring } from './rig.ts';

const QUICK = `${requiring('time')}resource "time_static" "quick" {}\n`;
const SLOW = `${QUICK}resource "time_sleep" "slow" {
  create_duration = "10m"
  depends_on      = [time_static.quick]
}`;

async function planned(text: string, module = new Module()) {
  await module.init(text);
  const { check: plan } = await module.plan();
  expect(plan.isRelayed).toBe(true);
  return { module, plan };
}

/** Plain tofu asks a plugin for its schema, and the relay has that already. */
const wasRelayed = (module: Module): boolean => !module.calls.flat().includes('GetProviderSchema');
const resourcesOf = async (module: Module): Promise<string[]> => (await module.session.tofu.state(never)).resources;

/** An apply whose plugin is in the middle of making a resource, and has made another. */
async function inMidApply(module = new Module()) {
  const { plan } = await planned(SLOW, module);
  const interrupt = new AbortController();
  const problem = module.applyPlan(plan, { signal: interrupt.signal }).then(() => undefined, problemOf);
  await eventually(() => expect(module.calls.flat().filter((call) => call === 'ApplyResourceChange')).toHaveLength(2));
  return { module, interrupt, problem, pid: module.pids.find(isAlive) };
}

test('a plan is shown without any plugin, in the words of plain tofu', async () => {
  const { module, plan } = await planned(QUICK);
  const pids = module.pids;
  const text = await showPlan(module.session, plan, never);
  expect(module.pids).toEqual(pids);
  expect(text).toContain('time_static.quick will be created');
  expect(text).toBe(await module.session.tofu.show(plan, { signal: never }));
});

test('an apply and a destroy each take one plugin', async () => {
  const { module, plan } = await planned(QUICK);
  await module.applyPlan(plan);
  expect([wasRelayed(module), module.pids.length, await resourcesOf(module)]).toEqual([true, 1, ['time_static.quick']]);
  expect(module.lines).toContain('The apply goes through the relay.');
  await module.applyPlan(await module.planRelayed('destroy'));
  expect([wasRelayed(module), module.pids.length, await resourcesOf(module)]).toEqual([true, 1, []]);
  expect(module.pids.filter(isAlive)).toEqual([]);
});

describe('plain tofu applies a relayed plan', () => {
  test.each<[string, (module: Module) => object | undefined]>([
    ['without the flag', (module) => void Object.assign(module, { relaysApplies: false })],
    ['if the apply plans again', () => ({ savedAs: undefined })],
    ['if the relay cannot start', (module) => void vi.spyOn(module.relay, 'attach').mockRejectedValue(new Error('no'))],
  ])('%s', async (_, arrange) => {
    const { module, plan } = await planned(QUICK);
    await module.applyPlan({ ...plan, ...arrange(module) });
    expect([wasRelayed(module), await resourcesOf(module)]).toEqual([false, ['time_static.quick']]);
  });

  test('if a provisioner could run a tofu of its own', async () => {
    const { module, plan } = await planned(`${requiring('time')}resource "time_static" "quick" {
  provisioner "local-exec" { command = "env > seen" }
}`);
    await module.applyPlan(plan);
    expect(readFileSync(join(module.directory, 'seen'), 'utf8')).not.toContain('TF_REATTACH_PROVIDERS');
    expect(module.lines).toContain('Plain tofu applies, since the module has the word local-exec.');
  });
});

test('an interruption reaches the plugin, and the state is saved', async () => {
  const { module, interrupt, problem } = await inMidApply();
  interrupt.abort(new Interruption('cancel', 'it was cancelled'));
  expect(await problem).toMatchObject({ message: 'it was cancelled; tofu was interrupted', interruption: 'cancel' });
  expect(module.calls.flat()).toContain('Stop');
  expect(await resourcesOf(module)).toEqual(['time_static.quick']);
  expect(module.pids.filter(isAlive)).toEqual([]);
});

test('a successor tells tofu from its plugins, whatever its environment, and can end both', async () => {
  const [module, self] = [new Module(), await identifyProcess()];
  const run = { id: crypto.randomUUID(), process: { ...self, instance: 'predecessor' } };
  Object.assign(module.env, { [RUN_VARIABLE]: run.id, PLUGIN_UNIX_SOCKET_DIR: '/tmp' });
  const { problem, pid } = await inMidApply(module);
  expect((await probeRun(run, self)).tofu).toBe(true);
  await stopRun(run, self, 'kill');
  await problem;
  expect([(await probeRun(run, self)).tofu, isAlive(pid)]).toEqual([false, false]);
});

// By themselves, tofu 1.11.5 and 1.12.6 print nothing of a crash.
test.each([
  ['through the relay', { relaysApplies: true }],
  ['with a plain tofu that prints it', { relaysApplies: false, binary: 'oldTofu' }],
])('a crash is a failure with its text %s', async (_, settings) => {
  const crashing = Object.assign(new Module(), settings);
  crashing.env.PLUGIN_CRASH = 'panic: index out of range\n\ngoroutine 7 [running]:\nmain.create()';
  const { module, problem } = await inMidApply(crashing);
  signalProcess(Number(readFileSync(`${module.env.PLUGIN_LOG}.script`, 'utf8')), 'SIGUSR1');
  const { message, tofu } = await problem;
  expect(message).toMatch(/The terraform-provider-time\S* plugin crashed: panic: index out of range/);
  expect([tofu !== undefined, await resourcesOf(module)]).toEqual([true, ['time_static.quick']]);
  expect(module.lines.join('\n')).toContain('goroutine 7 [running]:\nmain.create()');
});

test('a lost plugin is no failure of tofu, the state is saved, and plain tofu makes the next apply', async () => {
  const { module, problem, pid } = await inMidApply();
  signalProcess(pid, 'SIGKILL');
  expect(await problem).toMatchObject({
    message: expect.stringMatching(/the relay to the providers failed \(terraform-provider-time\S* ended with SIGKILL/),
    tofu: undefined,
  });
  expect(await resourcesOf(module)).toEqual(['time_static.quick']);
  for (const isRelayed of [false, true]) {
    await module.applyPlan((await planned(`${QUICK}resource "time_static" "${isRelayed}" {}`, module)).plan);
    expect(wasRelayed(module)).toBe(isRelayed);
  }
});

test('a value of 12 MB goes both ways', async () => {
  const module = new Module();
  module.write('large', 'x'.repeat(1 << 20));
  const { plan } = await planned(
    `${requiring('local')}data "local_file" "large" { filename = "large" }
resource "local_file" "copy" {
  filename = "copy"
  content  = join("", [for _ in range(12) : data.local_file.large.content])
}`,
    module,
  );
  await module.applyPlan(plan);
  expect([wasRelayed(module), statSync(join(module.directory, 'copy')).size]).toEqual([true, 12 << 20]);
});

// tofu cannot be made to drop a connection, so the test is the client that dials again.
test.each(['ApplyResourceChange', 'SomeLaterCall'])(
  '%s never reaches a plugin that is not configured',
  async (method) => {
    const module = new Module();
    await module.init(requiring('time'));
    const packages = await module.relay.select(module.target);
    const attachment = await module.relay.attach({ ...module.target, packages, words: new Set() }, never);
    const [{ Addr }] = Object.values(JSON.parse(attachment.env.TF_REATTACH_PROVIDERS));
    const session = connect('http://relay', { createConnection: () => createConnection(Addr.String) });
    const call = session.on('error', () => {}).request({ ':method': 'POST', ':path': `/tfplugin5.Provider/${method}` });
    await new Promise((resolve) => call.on('error', resolve).end(EMPTY_MESSAGE));
    await attachment.close(never);
    expect(attachment.fault.message).toContain('not configured');
    expect(module.calls.flat()).not.toContain(method);
  },
);
