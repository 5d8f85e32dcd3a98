import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { runnerFlags } from '../support/kubelet.ts';
import { describeCondition } from '../support/object-handle.ts';
import { countRelayed } from '../support/relayed-calls.ts';
import { audit, type Evidence } from './audit.ts';
import { type FaultPlan, Faults } from './faults.ts';
import { leftovers } from './leaks.ts';
import { Operator } from './operator.ts';
import type { Stage } from './stage.ts';
import { Users } from './users.ts';
import { Verdicts } from './verdicts.ts';
import { Vitals } from './vitals.ts';
import { KEEP_HISTORY, Witness } from './witness.ts';
import { World } from './world.ts';

export interface CampaignOptions extends FaultPlan {
  workspaces: number;
  isolated: boolean;
  /** Every tofu runs in a runner Pod. */
  runners?: boolean;
  /** The resources are those of plugins, and applies go through the relay. */
  fastApplies?: boolean;
  /** Whether the promises of speed and memory count. They do not on a machine that is busy with other tests. */
  isMeasured: boolean;
  /** The time between two things that users do. */
  paceMs: number;
  /** How long converging may go on without one more Workspace doing so. */
  patienceMs: number;
  /** Gets the logs, the ledger and the list of faults. */
  logDirectory: string;
  say: (line: string) => void;
}

const REPLICAS = 3;

/** Faults while users work, then calm and an audit, then the deletion of everything and a second audit. */
export async function runCampaign(stage: Stage, options: CampaignOptions) {
  const { seed, workspaces, claimTtlMs, isolated, logDirectory, patienceMs, say } = options;
  const startedAt = Date.now();
  await stage.start({ apiServerArgs: KEEP_HISTORY });
  if (options.runners) await stage.startKubelet(options);
  const world = new World(stage.sandbox.makeDirectory('world'), options.fastApplies);
  const witness = new Witness(stage, join(logDirectory, 'stored.log'));
  const [users, faults, verdicts] = [new Users(stage, world, seed), new Faults(stage, options), new Verdicts()];
  const operator = new Operator(users, stage, verdicts);
  void witness.watch();
  await users.moveIn();
  const args = [
    ...['--sharding', '--debug', '--max-reconcile-rate=4', `--claim-ttl=${claimTtlMs}ms`],
    ...[`--shutdown-grace=${claimTtlMs / 4}ms`, `--gc-interval=${claimTtlMs}ms`, `--poll=${2 + workspaces * 0.6}s`],
    ...(options.runners ? [...runnerFlags, '--isolation=required'] : []),
    ...(options.fastApplies ? ['--fast-applies'] : []),
  ];
  for (let n = 0; n < REPLICAS; n++) await stage.addPod({ args, isolated, logDirectory });
  const vitals = new Vitals(stage.pods[0]);

  const known = { wishes: users.wishes, faults: faults.done, dossierOf: witness.of.bind(witness), claimTtlMs };
  const unfulfilled = () => [...users.wishes.values()].filter((wish) => !users.isFulfilled(wish));
  const lookAround = async () => {
    await delay(Math.min(2000, workspaces * 50), undefined, { signal: stage.ended });
    await Promise.all([vitals.sample(), users.look().then(() => operator.attend(known))]);
    writeFileSync(join(logDirectory, 'faults.log'), faults.done.map((each) => `${JSON.stringify(each)}\n`).join(''));
    copyFileSync(world.ledger, join(logDirectory, 'ledger.log'));
    say(`${faults.done.length} faults, ${users.seen.size} Workspaces, ${unfulfilled().length} not as wished`);
  };

  /** Returns how many seconds it took. */
  const convergeAndAudit = async (): Promise<number> => {
    const from = Date.now();
    for (let fewest = Infinity, since = from; Date.now() - since < patienceMs && fewest > 0; ) {
      await lookAround();
      if (unfulfilled().length < fewest) [fewest, since] = [unfulfilled().length, Date.now()];
    }
    for (const { name } of unfulfilled())
      verdicts.fail(`${name} does not converge: ${users.seen.get(name)?.status?.conditions?.map(describeCondition)}`);
    await witness.catchUp();
    const wishes = new Map([...users.wishes].filter(([, wish]) => users.isFulfilled(wish)));
    const evidence: Evidence = {
      ...known,
      wishes,
      existing: world.existing(),
      marks: world.marks(),
      detachments: stage.detachments,
      isMeasured: options.isMeasured,
    };
    audit(evidence, verdicts);
    for (const { name } of wishes.values()) {
      const workspace = users.seen.get(name);
      const published = JSON.stringify(workspace?.status?.atProvider?.unrecorded ?? []);
      if (workspace && !witness.of(name).unrecorded.every((address) => published.includes(address)))
        verdicts.fail(`${name} has unrecorded resources that its status does not list`);
    }
    say(['audited', JSON.stringify(verdicts.counts), ...verdicts.failures].join('\n'));
    return Math.round((Date.now() - from) / 1000);
  };

  const calm = new AbortController();
  const attend = async () => {
    while (!calm.signal.aborted) await lookAround();
  };
  const storm = faults.run().finally(() => calm.abort());
  await Promise.all([storm, users.work(workspaces, options.paceMs, calm.signal), attend()]);
  const secondsToConverge = await convergeAndAudit();

  for (const wish of users.wishes.values()) if (!wish.deletedAt) await users.delete(wish);
  const secondsToDelete = await convergeAndAudit();
  let left = await leftovers(stage, known, verdicts);
  for (const until = Date.now() + patienceMs / 2; left.length > 0 && Date.now() < until; await delay(500))
    left = await leftovers(stage, known, verdicts);
  for (const thing of left) verdicts.fail(`left behind: ${thing}`);
  if (!stage.pods.some(({ deleted }) => deleted.size > 0)) verdicts.fail('no replica has logged a deletion');
  if (options.isMeasured) vitals.check(verdicts);
  for (const problem of faults.problems) verdicts.fail(problem);
  for (const pod of stage.pods) if (!pod.running) verdicts.fail(`${pod.name} ended by itself`);
  const commands = countRelayed(stage.calls());
  if (options.fastApplies && commands.apply.relayed < commands.apply.all / 2) verdicts.fail('few applies were relayed');

  const byKind = options.kinds.map((kind) => [kind, faults.done.filter((fault) => fault.kind === kind).length]);
  return {
    seed,
    seconds: Math.round((Date.now() - startedAt) / 1000),
    faults: { all: faults.done.length, ...Object.fromEntries(byKind) },
    faultsDuringAnApply: faults.done.filter(({ applies }) => applies > 0).length,
    workspaces: users.counts,
    applies: new Set(world.marks().map(({ run }) => run)).size,
    commands,
    resourcesBegun: world.marks().filter(({ event }) => event === 'making').length,
    secondsToConverge,
    secondsToDelete,
    floorsByQuarter: {
      heapMiB: vitals.floors('heap').join(' '),
      residentMiB: vitals.floors('resident').join(' '),
      descriptors: vitals.floors('descriptors').join(' '),
    },
    byDesign: verdicts.counts,
    failures: [...verdicts.failures],
  };
}
