import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { defaultConcurrency, readCapacity } from '../../src/runner/memory/capacity.ts';
import { PriorityQueue } from '../../src/scheduler/priority-queue.ts';
import { WorkQueue } from '../../src/scheduler/queue.ts';
import { ownerOf } from '../../src/scheduler/replicas.ts';
import { backoffMs, firstCheckDelayMs, pollDelayMs } from '../../src/scheduler/timing.ts';
import { eventually } from '../support/eventually.ts';

const drain = (lanes: PriorityQueue) => Array.from({ length: lanes.size }, () => lanes.take());

test('changes go before retries and checks, and a waiting key is only ever promoted', () => {
  const lanes = new PriorityQueue();
  lanes.add('check', 'check');
  lanes.add('promoted', 'check');
  lanes.add('retry', 'retry');
  lanes.add('change', 'change');
  lanes.add('promoted', 'change');
  lanes.add('change', 'check');
  expect(drain(lanes)).toEqual(['change', 'promoted', 'retry', 'check']);
});

test('namespaces take turns', () => {
  const lanes = new PriorityQueue();
  for (const key of ['a/1', 'a/2', 'a/3', 'b/1', 'cluster', 'b/2']) lanes.add(key, 'change');
  expect(drain(lanes)).toEqual(['a/1', 'b/1', 'cluster', 'a/2', 'b/2', 'a/3']);
});

test('a flood of changes starves neither retries nor checks', () => {
  const lanes = new PriorityQueue();
  lanes.add('check', 'check');
  lanes.add('retry', 'retry');
  for (let n = 0; n < 100; n++) lanes.add(`change-${n}`, 'change');
  const order = drain(lanes);
  expect([order.indexOf('retry'), order.indexOf('check')]).toEqual([4, 8]);
});

test('a key runs once at a time, and requests during a run become one more', async () => {
  const started: string[] = [];
  const finishers: (() => void)[] = [];
  const run = (key: string) => {
    started.push(key);
    return new Promise<undefined>((resolve) => finishers.push(() => resolve(undefined)));
  };
  const queue = new WorkQueue({ concurrency: 2, run });
  for (const key of ['a', 'a', 'a', 'b', 'c', 'c']) queue.add(key, 'change');
  expect(started).toEqual(['a', 'b']);
  await eventually(() => {
    finishers.shift()?.();
    expect([started, finishers]).toEqual([['a', 'b', 'c', 'a'], []]);
  });
  await queue.stop();
  queue.add('late', 'change');
  expect(started).toHaveLength(4);
});

test('backoff doubles to a cap', () => {
  expect([1, 2, 3, 7, 5000].map(backoffMs)).toEqual([1000, 2000, 4000, 60_000, 60_000]);
});

test.each([
  [600_000, 60_000, [540_000, 660_000]],
  [4000, 60_000, [3000, 5000]],
  [4000, 0, [4000, 4000]],
])('a poll of %i ms with %i ms of jitter comes within %j', (interval, jitter, range) => {
  expect([0, 1].map((chance) => pollDelayMs(interval, jitter, chance))).toEqual(range);
});

test('first checks spread over the interval only for a fleet', () => {
  expect([3, 5000].map((count) => firstCheckDelayMs(600_000, count, 1))).toEqual([3000, 600_000]);
});

test.each([
  [4, 0.5, 1],
  [4, 1, 1],
  [4, 2, 2],
  [0.25, 8, 1],
  [1, 8, 2],
  [64, 256, 4],
])('%d CPUs and %d GiB run %i at once', (cpus, gibibytes, expected) => {
  expect(defaultConcurrency({ cpus, memoryBytes: gibibytes * 2 ** 30 })).toBe(expected);
});

test.each([
  [{ 'cpu.max': '50000 100000\n', 'memory.max': '1073741824\n' }, true],
  [
    {
      'cpu/cpu.cfs_quota_us': '50000\n',
      'cpu/cpu.cfs_period_us': '100000\n',
      'memory/memory.limit_in_bytes': '1073741824\n',
    },
    true,
  ],
  [{ 'cpu.max': 'max 100000\n', 'memory.max': 'max\n' }, false],
])('the cgroup files %j are a limit: %s', (files, isLimited) => {
  const root = mkdtempSync(join(tmpdir(), 'cgroup-'));
  const unlimited = readCapacity(root);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  expect(readCapacity(root)).toEqual(isLimited ? { cpus: 0.5, memoryBytes: 2 ** 30 } : unlimited);
  rmSync(root, { recursive: true });
});

test('a replica that joins takes about its share, and only from the others to itself', () => {
  const keys = Array.from({ length: 4000 }, (_, n) => `team/${n}`);
  const moved = keys.filter((key) => ownerOf(key, ['a', 'b', 'c']) !== ownerOf(key, ['d', 'c', 'b', 'a']));
  expect(new Set(moved.map((key) => ownerOf(key, ['a', 'b', 'c', 'd'])))).toEqual(new Set(['d']));
  expect(moved.length / keys.length).toBeCloseTo(0.25, 1);
});
