import { expect, test } from 'vitest';
import { providerExecutable } from '../support/test-cluster.ts';
import { Rig } from './rig.ts';
import { runDifferential } from './run.ts';

test('a few series end the same under the provider and under plain tofu', async ({ onTestFinished }) => {
  const rig = new Rig();
  onTestFinished(() => rig.stop());
  await rig.launch(4, providerExecutable());
  const report = await runDifferential(rig, { seed: 1, numbers: [1, 2, 3, 4], steps: 4, concurrency: 4 });
  expect(report.differences).toEqual([]);
  expect(report.steps).toBe(20);
});
