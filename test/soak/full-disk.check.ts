import { expect, test } from 'vitest';
import { poll } from '../../src/dev/cluster/poll.ts';
import { providerExecutable } from '../support/test-cluster.ts';
import { canIsolate } from './pod.ts';
import { Stage } from './stage.ts';
import { Users } from './users.ts';
import { World } from './world.ts';

test('what an apply makes on a full disk is listed as unrecorded', async ({ onTestFinished }) => {
  expect(canIsolate(), 'this check needs root').toBe(true);
  const stage = new Stage(providerExecutable());
  onTestFinished(() => stage.stop());
  await stage.start();
  const world = new World(stage.sandbox.makeDirectory('world'));
  const users = new Users(stage, world, 1);
  await users.moveIn();
  const pod = await stage.addPod({ args: [], isolated: true, logDirectory: stage.sandbox.directory });
  const wish = await users.create(0, 0.6);
  await poll('the apply to begin', () => world.marks().length > 0);
  await poll('tofu to end', () => {
    pod.fillDisk();
    return pod.tofus().length === 0;
  });
  const begun = world.marks().filter(({ event }) => event === 'making');
  pod.freeDisk();

  await poll('the Workspace to converge', () => users.look().then(() => users.isFulfilled(wish)));
  const isMadeAgain = ({ resource, run }) =>
    world.marks().some((later) => later.resource === resource && later.run !== run);
  const lost = begun.filter(isMadeAgain).map(({ resource }) => ({ address: `terraform_data.${resource}` }));
  expect(lost).not.toEqual([]);
  expect(users.seen.get(wish.name).status.atProvider.unrecorded ?? []).toEqual(expect.arrayContaining(lost));
});
