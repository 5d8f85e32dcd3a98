import { objectPath } from '../../../src/dev/cluster/api-client.ts';
import type { Controller } from '../controller.ts';
import { alternate, figure, heading, ratios } from '../report.ts';
import type { Rig } from '../rig.ts';
import { secondsOf } from '../wait.ts';

const MEASURES = [
  { key: 'create', label: 'create to Ready', target: 0.5 },
  { key: 'change', label: 'spec change to new output', target: 0.8 },
] as const;

interface Step {
  seconds: number;
  /** Also those that followed the result. */
  commands: string;
}

export async function latency(rig: Rig): Promise<void> {
  const controllers = await rig.rivals('10m');
  for (const name of rig.options.modules) {
    const subjects = controllers.map((controller) => async () => createAndChange(controller, await rig.module(name)));
    // The first Workspace also waits for the process to start and for the providers to be installed.
    await alternate(1, subjects);
    const samples = await alternate(rig.options.rounds, subjects);
    heading(`Latency, ${name} module`);
    for (const { key, label, target } of MEASURES) {
      const [ours, theirs] = samples.map((all) => all.map((sample) => sample[key].seconds));
      for (const [index, [first]] of samples.entries())
        console.log(`  ${key}, commands of ${controllers[index].name}: ${first[key].commands}`);
      figure(`${label}, ours`, ours, 's');
      if (!theirs) continue;
      figure(`${label}, the original`, theirs, 's');
      figure('ours / the original', ratios(ours, theirs), '', target);
    }
  }
}

async function createAndChange(controller: Controller, module: string): Promise<Record<'create' | 'change', Step>> {
  const { cluster } = controller;
  const step = async (untilDone: () => Promise<void>): Promise<Step> => {
    const before = controller.calls().length;
    const seconds = await secondsOf(untilDone);
    // What follows the result, such as one more plan, must not run into the next measurement.
    await controller.untilIdle();
    return { seconds, commands: commandsSince(before) };
  };
  const commandsSince = (index: number) =>
    controller
      .calls()
      .slice(index)
      .map(({ command }) => command)
      .join(' ');

  const workspace = await cluster.createWorkspace(module, 'backend');
  const create = await step(() => cluster.untilReady(workspace));
  const vars = [{ key: 'revision', value: '1' }];
  await cluster.api.patch(objectPath(workspace), { spec: { forProvider: { vars } } });
  const change = await step(() =>
    cluster.untilWorkspace(workspace, 'to change', (now) => now.status?.atProvider?.outputs?.revision === '1'),
  );
  return { create, change };
}
