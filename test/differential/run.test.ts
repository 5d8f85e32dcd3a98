import { expect, test } from 'vitest';
import { providerExecutable } from '../support/test-cluster.ts';
import { Rig } from './rig.ts';
import { runDifferential } from './run.ts';

test('a few series end the same under the provider and under plain tofu', async ({ onTestFinished }) => {
  const rig = new Rig();
  onTestFinished(() => rig.stop());
  await rig.launch(4, providerExecutable(), ['--fast-applies']);
  const report = await runDifferential(rig, { seed: 1, numbers: [8, 70, 77, 221], steps: 4, concurrency: 4 });
  expect(report.differences).toEqual([]);
  expect(report.commands.apply.relayed).toBeGreaterThan(0);
  // The series were picked for these. After a change to the generator, pick others that have them.
  expect(Object.keys(report.setups)).toEqual(expect.arrayContaining(['kept', 'backend', 'inline', 'directory', 'git']));
  const wanted = ['drop-provider', 'encryption-rotate', 'fail-new-resource', 'rollback', 'lose-disk', 'moved'];
  expect(wanted.filter((kind) => report.edits[kind] === 0)).toEqual([]);
});
