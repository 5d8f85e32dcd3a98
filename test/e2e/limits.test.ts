import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import { describe, expect, test } from 'vitest';
import { Redactor } from '../../src/common/masking/redactor.ts';
import { Transcript } from '../../src/common/transcript.ts';
import { KubeClient } from '../../src/kube/client.ts';
import { DiskWatch, requireFreeSpace } from '../../src/runner/session/disk-watch.ts';
import { describeErrors } from '../../src/runner/tofu/diagnostics.ts';
import { runProcess } from '../../src/runner/tofu/process.ts';
import { Blobs } from '../../src/state/blobs.ts';
import { isUsed, useToken } from '../../src/state/transitions/requests.ts';
import { closeRun } from '../../src/state/transitions/runs.ts';
import { addVersion } from '../../src/state/transitions/states.ts';
import { statusOutputs } from '../../src/workspace/apply/outputs.ts';
import { summarizePlan } from '../../src/workspace/plan/proposal.ts';
import { bounded } from '../../src/workspace/run/journal.ts';
import { RunRecorder } from '../../src/workspace/run/recorder.ts';
import { reviewLosses } from '../../src/workspace/run/recovery.ts';
import { findingsOf } from '../support/findings.ts';
import { namespacedScope, useCluster } from '../support/index.ts';
import { echo, vars } from '../support/modules.ts';

// The limits of docs/reference/limits.md, each from just below and just above.

const cluster = useCluster();
const MIB = 2 ** 20;

test.concurrent('a connection Secret of 1 MiB', async () => {
  const module = (bytes: number) => `output "o" {\n value = format("%${bytes}s", "")\n sensitive = true\n}`;
  const workspace = await (await cluster.tenant(namespacedScope)).workspace({ module: module(MIB) });
  await workspace.ready();
  expect((await workspace.connectionSecret())?.o).toHaveLength(MIB);
  await workspace.update({ module: module(MIB + 1) });
  expect(await workspace.failure()).toContain('larger than the 1 MiB that a Secret holds');
});

test.concurrent('1 MiB of outputs in the status', async () => {
  const workspace = await (await cluster.tenant(namespacedScope)).workspace(
    { module: `output "o" { value = format("%${MIB - 2}s", "") }` },
    { connectionSecret: false },
  );
  expect((await workspace.ready()).status?.atProvider?.outputs?.o).toHaveLength(MIB - 2);
  expect(() => statusOutputs({ o: { value: ' '.repeat(MIB - 1) } })).toThrow('limit of 1 MiB');
});

test.concurrent('an argument of under 128 KiB, and a file of 1 MiB from the pod', async () => {
  const tenant = await cluster.tenant(namespacedScope);
  const path = join(cluster.tempDirectory(), 'file');
  writeFileSync(path, 'x'.repeat(MIB));
  const config = await tenant.config({ credentials: [{ filename: 'f', source: 'Filesystem', fs: { path } }] });
  const longest = 'x'.repeat(128 * 1024 - '-var=v='.length - 1);
  const workspace = await tenant.workspace({ module: 'variable "v" {}', vars: vars({ v: longest }) }, { config });
  await workspace.ready();
  await workspace.update({ vars: vars({ v: `${longest}x` }) });
  expect(await workspace.failure()).toContain('limit of 128 KiB');
  writeFileSync(path, 'x'.repeat(MIB + 1));
  await workspace.update({ vars: vars({ v: '' }) });
  expect(await workspace.failure()).toContain('larger than the limit of 1 MiB');
});

test.concurrent('100 entries in varsFrom', async () => {
  const tenant = await cluster.tenant(namespacedScope);
  const entry = { configMapRef: { name: (await tenant.configMap({ v: '1' })).name } };
  const workspace = await tenant.workspace({ module: echo('v'), varsFrom: Array(100).fill(entry) });
  await workspace.ready();
  await expect(workspace.update({ varsFrom: Array(101).fill(entry) })).rejects.toThrow('at most 100 items');
  await expect(workspace.update({ varsFrom: [{}] })).rejects.toThrow('set exactly one of');
});

test.concurrent('a message of 6,000 characters, and an event of 1,024', async () => {
  const workspace = await (await cluster.tenant(namespacedScope)).workspace({
    module: '',
    entrypoint: `../${'x'.repeat(7000)}`,
  });
  expect(await workspace.failure()).toHaveLength(6000);
  expect((await workspace.untilEvent('CannotConnectToProvider')).message).toHaveLength(1024);
});

test('a state of 64 MiB compressed', async () => {
  const config = new KubeConfig();
  config.loadFromFile(cluster.providerKubeconfig);
  // Below the limit it gets as far as the API server, which has no such namespace.
  const blobs = new Blobs(new KubeClient(config, { userAgent: 'test' }), 'nowhere', { name: 'large' });
  const noise = randomBytes(64 * MIB);
  const [below, above] = await Promise.allSettled([blobs.put(noise.subarray(MIB / 16)), blobs.put(noise)]);
  expect([below.reason.message, above.reason.message]).toEqual([
    expect.stringContaining('"nowhere" not found'),
    expect.stringContaining('limit of 64 MiB'),
  ]);
});

test.each([
  [256 * MIB, undefined],
  [256 * MIB + 1, 'tofu printed more than the limit of 256 MiB'],
])('%i bytes of output', async (bytes, interruption) => {
  const scratch = cluster.tempDirectory();
  // A sparse file. The process ends once we have seen its line, and so the file's size, unless it is interrupted.
  const script = `const fs = require('fs'); fs.ftruncateSync(2, ${bytes - 2}); fs.writeSync(1, 'x\\n'); setInterval(() => fs.existsSync('seen') && process.exit(), 20)`;
  const onLine = () => writeFileSync(join(scratch, 'seen'), '');
  const exit = await runProcess({
    binary: process.execPath,
    args: ['-e', script],
    cwd: scratch,
    scratch,
    env: {},
    signal: new AbortController().signal,
    onLine,
  });
  expect(exit.interruption?.message).toBe(interruption);
});

test.each([0, 1])('counts and lengths, %i past their limits', (past) => {
  const times = <T>(count: number, make: (n: number) => T) => Array.from({ length: count + past }, (_, n) => make(n));
  const plan = summarizePlan(
    { changes: times(50, (n) => ({ address: `a.b${n}`, action: 'create' })), changedOutputs: [] },
    String,
  );
  expect([plan.resources.length, plan.omitted]).toEqual([50, past]);
  const closed = { unrecorded: [] };
  closeRun(() => times(1000, (n) => ({ address: `a.b${n}` })))(closed);
  expect(closed.unrecorded[0]).toEqual({ address: `a.b${past}` });
  const errors = describeErrors(
    times(4, (n) => ({ summary: `error ${n}` })),
    String,
    'plain',
  );
  expect(errors.endsWith(past ? '(and 1 more errors)' : 'error 3')).toBe(true);

  const transcript = new Transcript(100_000);
  for (const line of times(1000, () => 'x'.repeat(99))) transcript.add(line);
  expect(transcript.tail().dropped).toBe(past);

  const historyOf = (sizes: number[]) => {
    const record = { states: [] };
    for (const bytes of [...sizes, 1]) addVersion(record, { kind: 'current', blob: { bytes } });
    return record.states.length - 1;
  };
  expect([historyOf(times(5, () => 1)), historyOf([16 * MIB + past, 16 * MIB])]).toEqual([5, 2 - past]);
});

describe.each([0, 1])('%i past the limit', (past) => {
  test('of 600,000 characters in a journal', () => {
    const journalWith = (id: string) => ({ oldest: { status: 'made' }, newest: { status: 'made', id } });
    const journal = journalWith('x'.repeat(600_000 + past - JSON.stringify(journalWith('')).length));
    expect(Object.keys(bounded(journal))).toEqual(['oldest', 'newest'].slice(past));
  });

  test('of 200,000 characters in a kept plan', async () => {
    const written = [];
    const recorder = new RunRecorder({ read: async () => {}, write: (entry) => written.push(entry) }, new Redactor());
    await recorder.showPending(
      {},
      async () => ' '.repeat(200_000 + past),
      async () => {},
    );
    expect(written[0].plan.trim()).toBe(past ? '[1 characters of this plan are left out]' : '');
  });

  test('of 200 unrecorded resources in the status', async () => {
    const unrecorded = Array.from({ length: 200 + past }, (_, n) => ({ address: `a.b${n}` }));
    const record = { value: { unrecorded, states: [] } };
    const [status, notice] = await findingsOf(reviewLosses({ record, workspace: { metadata: {} } }, new Redactor()));
    expect(status.fields.unrecorded).toHaveLength(200);
    expect(notice.message).toContain(`and ${195 + past} more`);
  });

  test('of 100 used tokens', () => {
    const [record, request] = [{}, (n: number) => ({ annotation: 'replace', token: String(n) })];
    for (let n = 0; n < 100 + past; n++) useToken(request(n))(record);
    expect(isUsed(record, request(0))).toBe(!past);
  });

  test('of 1 MiB of free space', async () => {
    const [workdir, run] = [{ freeBytes: async () => MIB - past }, new AbortController()];
    await new DiskWatch(workdir, run, () => {}).look();
    const [start] = await Promise.allSettled([requireFreeSpace(workdir)]);
    const refusal = past ? expect.stringContaining('less than 1 MiB free') : undefined;
    expect([start.reason?.message, run.signal.reason?.message]).toEqual([refusal, refusal]);
  });
});
