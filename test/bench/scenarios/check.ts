import type { WorkspaceObject } from '../../support/workspace-handle.ts';
import { BareTofu } from '../bare.ts';
import type { Controller } from '../controller.ts';
import type { ModuleName } from '../options.ts';
import { memoryOf, PeakMemory } from '../proc.ts';
import { alternate, figure, heading, ratios } from '../report.ts';
import type { Rig } from '../rig.ts';
import { secondsOf } from '../wait.ts';

interface Setting {
  /** CPU time comes in hundredths of a second, so a round of a cheap module needs several checks. */
  checksPerRound: number;
  ofBare?: number;
  ofOriginal?: number;
  memoryOfBare?: number;
}

const SETTINGS: Record<ModuleName, Setting> = {
  builtin: { checksPerRound: 4 },
  small: { checksPerRound: 3, ofBare: 1.1, ofOriginal: 0.6 },
  aws: { checksPerRound: 1, ofBare: 0.08, ofOriginal: 0.06, memoryOfBare: 0.5 },
  wide: { checksPerRound: 1 },
};

/** By then the original has done its second init, and ours has filled the caches of the relay. */
const WARM_UP_PLANS = { ours: 3, original: 2 };

/** For one check. */
interface Cost {
  cpu: number;
  ownCpu?: number;
  processes?: number;
  writes?: number;
}

export async function check(rig: Rig): Promise<void> {
  for (const name of rig.options.modules) {
    await checkModule(rig, name);
    await rig.stopProcesses();
  }
}

async function checkModule(rig: Rig, name: ModuleName): Promise<void> {
  const { checksPerRound, ofBare, ofOriginal, memoryOfBare } = SETTINGS[name];
  const [ours, peer] = await rig.rivals('1s');
  const module = await rig.module(name);
  const [first, peerFirst] = await Promise.all([
    settle(ours, module, WARM_UP_PLANS.ours),
    peer && settle(peer, await rig.module(name), WARM_UP_PLANS.original),
  ]);
  const bare = new BareTofu(ours.cluster, rig.tools.tofu, module, first.workspace.metadata.name);
  await bare.init();

  const memory = new PeakMemory();
  const [our, plain, their] = await alternate<Cost>(rig.options.rounds, [
    () => costOf(ours, () => awaitPolls(ours, checksPerRound, memory)),
    () => repeated(checksPerRound, () => bare.plan()),
    () =>
      peer
        ? costOf(peer, () => askForChecks(peer, peerFirst.workspace, checksPerRound))
        : repeated(checksPerRound, () => bare.originalSequence()),
  ]);
  const of = (costs: Cost[], key: keyof Cost = 'cpu') => costs.map((cost) => cost[key] ?? Number.NaN);
  const baseline = peer ? 'the original' : "the original's commands";
  heading(`A quiet drift check, ${name} module`);
  figure('CPU, ours', of(our), 's');
  figure('  of which in the controller', of(our, 'ownCpu'), 's');
  figure('CPU, bare tofu plan', of(plain), 's');
  figure(`CPU, ${baseline}`, of(their), 's');
  figure('ours / bare', ratios(of(our), of(plain)), '', ofBare);
  figure(`ours / ${baseline}`, ratios(of(our), of(their)), '', ofOriginal);
  figure('tofu processes, ours', of(our, 'processes'), '', 1);
  figure('API writes, ours', of(our, 'writes'), '', 0);
  if (peer) {
    figure('tofu processes, the original', of(their, 'processes'));
    figure('API writes, the original', of(their, 'writes'));
  }
  for (const [label, peak] of Object.entries({ 'a bare plan': bare.memory, 'our check': memory })) {
    figure(`peak memory of tofu and plugins in ${label}`, peak.resident, 'MiB');
    figure('  of which anonymous', peak.anonymous, 'MiB');
  }
  figure('peak memory, ours / bare', memory.resident / bare.memory.resident, '', memoryOfBare);
  figure('peak memory of our controller', memoryOf(ours.pid).peak, 'MiB');
  figure('first Workspace Ready, ours', first.seconds, 's');
  if (peer) figure('first Workspace Ready, the original, at the same time', peerFirst.seconds, 's');
}

/** Warms a Workspace up, and gives what measures a round of its checks. */
export async function quietChecks(rig: Rig, controller: Controller, name: ModuleName): Promise<() => Promise<Cost>> {
  await settle(controller, await rig.module(name), WARM_UP_PLANS.ours);
  return () => costOf(controller, () => awaitPolls(controller, SETTINGS[name].checksPerRound, new PeakMemory()));
}

async function settle(controller: Controller, module: string, plans: number) {
  const workspace = await controller.cluster.createWorkspace(module, 'backend');
  const seconds = await secondsOf(() => controller.cluster.untilReady(workspace));
  await controller.untilPlans(plans);
  await controller.untilIdle();
  controller.freeze();
  return { workspace, seconds };
}

async function awaitPolls(controller: Controller, checks: number, memory: PeakMemory): Promise<void> {
  const sample = () => memory.sample(controller.children());
  await controller.untilPlans(controller.calls('plan').length + checks, sample);
  await controller.untilIdle(sample);
}

/** The original does the same as on a poll. With a --poll shorter than its check, it may never come to rest. */
async function askForChecks(controller: Controller, workspace: WorkspaceObject, checks: number): Promise<void> {
  for (let done = 0; done < checks; done++) {
    const plans = controller.calls('plan').length;
    await controller.cluster.annotate(workspace, { check: String(plans) });
    await controller.untilPlans(plans + 1);
    await controller.untilIdle();
  }
}

/** From one idle moment to another, so that every child has been waited for and counts. */
async function costOf(controller: Controller, runChecks: () => Promise<void>): Promise<Cost> {
  const read = () => ({
    ...controller.cpu(),
    plans: controller.calls('plan').length,
    applies: controller.calls('apply').length,
    processes: controller.calls().length,
    writes: controller.cluster.providerWrites().length,
  });
  const before = read();
  controller.thaw();
  await runChecks();
  controller.freeze();
  const after = read();
  if (after.applies > before.applies) throw new Error(`${controller.name} applied, so the check was not quiet`);
  // Each plan counts as a check, which one that falls back from the relay would make untrue.
  const plans = controller.calls('plan').slice(before.plans);
  if (new Set(plans.map(({ isAttached }) => isAttached)).size > 1)
    throw new Error('a round had both relayed and ordinary plans; run it again');
  const each = (key: keyof typeof before) => (after[key] - before[key]) / (after.plans - before.plans);
  const ownCpu = each('own');
  return { cpu: ownCpu + each('children'), ownCpu, processes: each('processes'), writes: each('writes') };
}

async function repeated(times: number, run: () => Promise<number>): Promise<Cost> {
  let cpu = 0;
  for (let done = 0; done < times; done++) cpu += await run();
  return { cpu: cpu / times };
}
