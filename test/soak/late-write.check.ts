import { expect, test } from 'vitest';
import { poll } from '../../src/dev/cluster/poll.ts';
import { eventually } from '../support/eventually.ts';
import { providerExecutable } from '../support/test-cluster.ts';
import { canIsolate } from './pod.ts';
import { Stage } from './stage.ts';
import { Users } from './users.ts';
import { KEEP_HISTORY, Witness } from './witness.ts';
import { World } from './world.ts';

test("a pod that wakes does not lose its successor's state in a backend", async (context) => {
  expect(canIsolate(), 'this check needs root').toBe(true);
  const stage = new Stage(providerExecutable());
  context.onTestFinished(() => stage.stop());
  await stage.start({ apiServerArgs: KEEP_HISTORY });
  const world = new World(stage.sandbox.makeDirectory('world'));
  const [users, witness] = [new Users(stage, world, 1), new Witness(stage, stage.sandbox.path('stored.log'))];
  void witness.watch();
  await users.moveIn();
  const setup = { isolated: true, logDirectory: stage.sandbox.directory };
  const sleeper = await stage.addPod({ ...setup, args: ['--claim-ttl=4s'] });
  const wish = await users.create(0, 2, { inBackend: true });
  const stored = witness.of(wish.name);
  await poll('the apply to hold the lock', () => [...stored.runs.values()].some(({ firstEventAt }) => firstEventAt));

  sleeper.signalAll('SIGSTOP');
  const frozen = sleeper.tofus();
  await stage.addPod({ ...setup, args: [] });
  await poll('the successor to apply', () => users.look().then(() => users.isFulfilled(wish)));
  await witness.catchUp();
  const made = [...stored.current];
  sleeper.signalAll('SIGCONT');
  await poll('the frozen tofu to end', () => !sleeper.tofus().some((call) => frozen.includes(call)));

  await witness.catchUp();
  await eventually(() => expect([...stored.current, ...stored.aside]).toEqual(expect.arrayContaining(made)));
});
