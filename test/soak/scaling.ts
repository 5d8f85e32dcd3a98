import { setTimeout as delay } from 'node:timers/promises';
import { isWrite } from '../../src/dev/cluster/audit.ts';
import { poll } from '../../src/dev/cluster/poll.ts';
import type { Pod } from './pod.ts';
import type { Stage } from './stage.ts';
import { Users, type Wish } from './users.ts';
import { World } from './world.ts';

export interface ScalingOptions {
  workspaces: number;
  logDirectory: string;
  say: (line: string) => void;
}

const MOST_REPLICAS = 4;
/** A whole number of beats, and of the leader's renewals. */
const WINDOW_MS = 30_000;
const PATIENT = { timeoutMs: 600_000 };

/** Spread, movement and API load with one to four replicas at default settings, and then the loss of one. */
export async function measureScaling(stage: Stage, { workspaces, logDirectory, say }: ScalingOptions) {
  await stage.start();
  const users = new Users(stage, new World(stage.sandbox.makeDirectory('world')), 0);
  await users.moveIn();
  const wishes: Wish[] = [];
  for (let slot = 0; slot < workspaces; slot++) wishes.push(await users.create(slot, 0));
  const fulfilled = (some: Wish[]) =>
    poll(
      'the Workspaces to converge',
      () => Promise.all([users.look(), delay(500)]).then(() => some.every((wish) => users.isFulfilled(wish))),
      PATIENT,
    );

  /** Asks for a check of each Workspace, and sees who runs it. */
  const findOwners = async (): Promise<Pod[]> => {
    const before = stage.pods.map((pod) => pod.calls().length);
    const nudge = { metadata: { annotations: { nudge: String(stage.pods.length) } } };
    for (const wish of wishes) await users.patch(wish, nudge);
    const owners = () => {
      const calls = stage.pods.map((pod, n) => pod.calls().slice(before[n]));
      const found = wishes.map(({ name }) => {
        const { uid } = users.seen.get(name).metadata;
        return stage.pods.find((_, n) => calls[n].some(({ cwd, command }) => command === 'plan' && cwd.includes(uid)));
      });
      return found.every(Boolean) && stage.pods.every((pod) => pod.tofus().length === 0) && found;
    };
    return poll('a check of each Workspace', owners, PATIENT);
  };
  const requestsSince = (from: Date) => stage.providerRequests().filter(({ time }) => time >= from);

  const rows = [];
  let owners: Pod[] = [];
  while (stage.pods.length < MOST_REPLICAS) {
    const newcomer = await stage.addPod({ args: ['--sharding'], isolated: false, logDirectory });
    await poll('the replicas to meet', () => stage.pods.every(({ replicas }) => replicas === stage.pods.length));
    await fulfilled(wishes);
    const [before, checksFrom] = [owners, new Date()];
    owners = await findOwners();
    const checks = requestsSince(checksFrom).filter(({ resource }) => resource !== 'leases');
    const idleFrom = new Date();
    await delay(WINDOW_MS);
    const idle = requestsSince(idleFrom);
    const moved = owners.filter((owner, n) => before[n] && before[n] !== owner);
    const perMinute = (count: number) => (count * 60_000) / WINDOW_MS;
    rows.push({
      replicas: stage.pods.length,
      spread: stage.pods.map((pod) => owners.filter((owner) => owner === pod).length).join(' '),
      gauges: (await Promise.all(stage.pods.map((pod) => pod.metrics())))
        .map((metrics) => metrics.crossplane_managed_resource_exists)
        .join(' '),
      moved: moved.length,
      movedBetweenOldReplicas: moved.filter((owner) => owner !== newcomer).length,
      requestsToCheckAll: checks.length,
      leaseRequestsPerMinute: perMinute(idle.filter(({ resource }) => resource === 'leases').length),
      otherRequestsPerMinute: perMinute(idle.filter(({ resource }) => resource !== 'leases').length),
      otherWritesPerMinute: perMinute(idle.filter((each) => each.resource !== 'leases' && isWrite(each)).length),
    });
    say(JSON.stringify(rows.at(-1)));
  }

  const [lost] = owners;
  await lost.stop('SIGKILL');
  const killedAt = Date.now();
  await users.change(wishes[0]);
  await fulfilled([wishes[0]]);
  const secondsFromKillToAppliedElsewhere = (Date.now() - killedAt) / 1000;
  const broken = {
    'a Workspace moved between old replicas': rows.some((row) => row.movedBetweenOldReplicas > 0),
    'an idle replica wrote something other than a Lease': rows.some((row) => row.otherWritesPerMinute > 0),
    'the gauges do not match the shares': rows.some((row) => row.gauges !== row.spread),
    'the takeover took more than 60 s': secondsFromKillToAppliedElsewhere > 60,
  };
  const failures = Object.entries(broken).flatMap(([failure, isSo]) => (isSo ? failure : []));
  return { workspaces, rows, secondsFromKillToAppliedElsewhere, failures };
}
