import { objectPath } from '../../../src/dev/cluster/api-client.ts';
import { runnerFlags } from '../../support/kubelet.ts';
import { isReady } from '../../support/workspace-handle.ts';
import type { Controller } from '../controller.ts';
import { builtinModule } from '../modules.ts';
import type { ModuleName } from '../options.ts';
import { memoryOf } from '../proc.ts';
import { alternate, figure, heading, ratios } from '../report.ts';
import type { Rig } from '../rig.ts';
import { secondsOf, until } from '../wait.ts';
import { quietChecks } from './check.ts';

const TEAM_SIZE = 200;
const MAX_PODS = 2;

export async function runners(rig: Rig): Promise<void> {
  for (const name of rig.options.modules) {
    await compareChecks(rig, name);
    await rig.stopProcesses();
  }
  await manyWorkspaces(rig);
}

async function inPods(rig: Rig, poll: string): Promise<Controller> {
  const controller = await rig.ours(await rig.cluster(), poll, [], [...runnerFlags, '--isolation=required']);
  await controller.startKubelet(rig.tools.node, await rig.bundle());
  return controller;
}

async function compareChecks(rig: Rig, name: ModuleName): Promise<void> {
  const [local, remote] = [await rig.ours(await rig.cluster(), '1s'), await inPods(rig, '1s')];
  const subjects = [await quietChecks(rig, local, name), await quietChecks(rig, remote, name)];
  const costs = await alternate(rig.options.rounds, subjects);
  const [inController, inRunner] = costs.map((each) => each.map(({ cpu }) => cpu));
  heading(`A quiet drift check in a warm runner, ${name} module`);
  figure('CPU, in the controller', inController, 's');
  figure('CPU, controller and runner', inRunner, 's');
  figure('runner / controller', ratios(inRunner, inController), '', name === 'aws' ? 1.2 : undefined);
  figure(
    'API writes',
    costs[1].map(({ writes }) => writes),
    '',
    0,
  );
  figure('memory of the runner between checks', memoryOf(remote.runners[0]).resident, 'MiB', 100);
}

async function manyWorkspaces(rig: Rig): Promise<void> {
  const controller = await inPods(rig, '10m');
  const { cluster, kubelet } = controller;
  const { api } = cluster;
  const starts = [];
  for (let round = 0; round < rig.options.rounds; round++) {
    const plans = controller.calls('plan').length;
    const workspace = await cluster.createWorkspace(builtinModule, 'store');
    starts.push(await secondsOf(() => until('the first plan', () => controller.calls('plan').length > plans, 10)));
    await cluster.untilReady(workspace);
    await controller.untilIdle();
    for (const { metadata } of await kubelet.pods())
      await api.delete(objectPath({ apiVersion: 'v1', kind: 'Pod', metadata }));
    await until('the Pod to go', async () => (await kubelet.pods()).length === 0);
  }

  const before = kubelet.containers.length;
  const seconds = await secondsOf(async () => {
    const workspaces = [];
    while (workspaces.length < TEAM_SIZE) workspaces.push(await cluster.createWorkspace(builtinModule, 'store'));
    for (const workspace of workspaces)
      await until('all to be Ready', async () => isReady(await api.get(objectPath(workspace))), 250);
  });
  await controller.untilIdle();
  heading('Runner Pods, as processes on this machine');
  figure('from no Pod to the first plan', starts, 's');
  figure(`Pods ever started for ${TEAM_SIZE} Workspaces of one team`, kubelet.containers.length - before, '', MAX_PODS);
  figure('until all are Ready', seconds, 's');
  figure(
    'memory of an idle runner afterwards',
    controller.runners.map((pid) => memoryOf(pid).resident),
    'MiB',
    100,
  );
}
