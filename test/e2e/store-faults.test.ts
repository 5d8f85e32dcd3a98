import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { Store } from '../../src/state/store.ts';
import { providerNamespace, useCluster } from '../support/index.ts';
import { stored } from '../support/records.ts';
import { stateOf, storeRig } from '../support/store-rig.ts';

const cluster = useCluster({ provider: false });
const { faultyClient, disk } = storeRig(cluster);

test('20 MB that do not compress come back whole, and history is capped by bytes', async () => {
  const workspace = { name: 'large' };
  const [pod, content] = [disk(workspace), stateOf(3, 20_000_000)];
  for (const each of [stateOf(1, 14_000_000), stateOf(2, 20_000_000), content]) await pod.save(each);
  expect((await disk(workspace).sync()) === content).toBe(true);
  const { states } = (await pod.open()).record.value;
  expect(states.map(({ kind, serial }) => `${kind} ${serial}`)).toEqual(['current 3', 'earlier 2']);
  expect(states[0].blob.parts).toBeGreaterThan(20);
});

test('a failure at any step of a save leaves the old state or the new, and the next save completes it', async () => {
  const workspace = { name: 'steps' };
  const pod = disk(workspace);
  let serial = 0;
  while (serial < 6) await pod.save(stateOf(++serial));
  let before = stateOf(++serial, 1_000_000);
  const steps = await pod.save(before);
  expect(steps).toBeGreaterThan(4);
  for (let step = 0; step < steps; step++) {
    for (const goesThrough of [false, true]) {
      const next = stateOf(++serial, 1_000_000);
      await pod.save(next, { step, goesThrough, lasts: true }).catch(() => {});
      expect([before, next].includes(await disk(workspace).sync()), `step ${step}`).toBe(true);
      await pod.save();
      expect((await disk(workspace).sync()) === next, `step ${step}`).toBe(true);
      before = next;
    }
  }
  const { record } = await pod.open();
  expect(record.value.states.map(({ kind }) => kind)).toEqual(['current', ...Array(5).fill('earlier')]);

  const named = 1 + record.value.states.reduce((sum, { blob }) => sum + blob.parts, 0);
  const sweep = () => new Store(faultyClient().client, providerNamespace).sweep(async () => true);
  await sweep();
  expect((await stored(cluster, workspace)).secrets.length).toBeGreaterThan(named);
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 7_200_000);
  await sweep().finally(() => clock.mockRestore());
  expect((await stored(cluster, workspace)).secrets).toHaveLength(named);
});

test('whatever two pods do and however their saves fail, no saved state is replaced by one that does not follow from it', async () => {
  const fault = fc.record({ step: fc.nat(5), goesThrough: fc.boolean(), lasts: fc.boolean() });
  const action = fc.record({
    pod: fc.nat(1),
    kind: fc.constantFrom('apply', 'apply', 'halfWrite', 'sync'),
    fault: fc.option(fault, { freq: 2, nil: undefined }),
  });
  const property = fc.asyncProperty(fc.array(action, { minLength: 5, maxLength: 10 }), async (actions) => {
    const workspace = { name: randomUUID() };
    const pods = [disk(workspace), disk(workspace)];
    // Each state lists the steps that led to it.
    const encode = (steps: number[]) => JSON.stringify({ serial: steps.length, lineage: 'one', steps });
    await pods[0].save(encode([-1]));
    const onDisk = [[-1], JSON.parse(await pods[1].sync()).steps];
    let current = [-1];
    for (const [index, { pod, kind, fault }] of actions.entries()) {
      if (kind === 'halfWrite') await pods[pod].save(encode([...onDisk[pod], index]).slice(0, 30));
      if (kind === 'apply') {
        onDisk[pod] = [...onDisk[pod], index];
        await pods[pod].save(encode(onDisk[pod]), fault).catch(() => {});
      } else {
        const unsaved = kind === 'sync' ? onDisk[pod] : [-1];
        onDisk[pod] = JSON.parse(await pods[pod].sync()).steps;
        const { record } = await pods[pod].open();
        const kept = await Promise.all(
          record.value.states.map(async ({ blob }) => JSON.parse(String(await record.blobs.get(blob))).steps),
        );
        expect(kept.flat()).toContain(unsaved.at(-1));
      }
      const now = JSON.parse(await disk(workspace).sync()).steps;
      expect(now.slice(0, current.length)).toEqual(current);
      current = now;
    }
  });
  await fc.assert(property, { seed: 5, numRuns: 25, endOnFailure: true });
});
