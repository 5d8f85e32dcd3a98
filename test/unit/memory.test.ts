import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { findMemoryCgroup } from '../../src/runner/memory/cgroup.ts';
import { reliefFor } from '../../src/runner/memory/pressure.ts';

test.for([
  [80, ['plan 40', 'apply 30'], undefined],
  [86, ['plan 10', 'plan 20', 'apply 50'], 'interrupt plan 20'],
  [86, ['plan 0', 'apply 50', 'apply 30'], undefined],
  [93, ['plan 0', 'apply 30', 'apply 50'], 'interrupt apply 50'],
  [93, ['interrupted plan 20', 'plan 10', 'apply 50'], undefined],
  [93, ['interrupted plan 2', 'plan 10', 'apply 50'], 'interrupt plan 10'],
  [93, ['plan 80'], undefined],
  [96, ['plan 80'], 'interrupt plan 80'],
  [96, ['apply 80'], 'interrupt apply 80'],
  [98, ['interrupted apply 80'], 'kill interrupted apply 80'],
  [98, ['interrupted apply 80', 'interrupted plan 5'], 'kill interrupted plan 5'],
  [99, ['plan 0'], undefined],
] as const)('at %i%% of the limit with %j: %s', ([percent, names, expected]) => {
  const runs = names.map((name) => ({
    name,
    isApplying: name.includes('apply'),
    isInterrupted: name.includes('interrupted'),
    share: Number(name.split(' ').at(-1)) / 100,
  }));
  const relief = reliefFor(percent / 100, runs);
  expect(relief && `${relief.action} ${relief.run.name}`).toBe(expected);
});

test('a preview makes way as soon as a real run would have to wait', () => {
  const [real, preview] = [{ share: 0.6 }, { share: 0.1, makesWay: true }];
  expect([0.74, 0.75, 0.9].map((share) => reliefFor(share, [real, preview])?.run)).toEqual([
    undefined,
    preview,
    preview,
  ]);
});

const V2 = 'anon 100\nfile 9000\nshmem 20\nanon_thp 64\nslab_unreclaimable 3\n';
const V1 = 'rss 1\ntotal_cache 9000\ntotal_rss 100\ntotal_rss_huge 64\ntotal_shmem 23\n';

test.for([
  ['v2 in a namespace of its own', '0::/', { 'memory.max': '1000\n', 'memory.stat': V2 }],
  [
    "v2 under the pod's limit",
    '0::/pod/c',
    { 'pod/c/memory.max': 'max\n', 'pod/memory.max': '1000\n', 'pod/memory.stat': V2 },
  ],
  [
    "v1 mounted at the container's own",
    '4:memory:/pod/c',
    { 'memory/memory.limit_in_bytes': '1000\n', 'memory/memory.stat': V1 },
  ],
] as const)(
  'the limit and the memory that cannot be dropped are found with %s',
  ([, membership, files], { onTestFinished }) => {
    const root = mkdtempSync(join(tmpdir(), 'cgroup-'));
    onTestFinished(() => rmSync(root, { recursive: true }));
    expect(findMemoryCgroup(root, membership)).toBeUndefined();
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(root, name)), { recursive: true });
      writeFileSync(join(root, name), content);
    }
    const cgroup = findMemoryCgroup(root, membership);
    expect([cgroup.limitBytes, cgroup.usedBytes()]).toEqual([1000, 123]);
  },
);
