import { objectPath } from '../../../src/dev/cluster/api-client.ts';
import type { WorkspaceObject } from '../../support/workspace-handle.ts';
import { BareTofu } from '../bare.ts';
import type { Controller } from '../controller.ts';
import type { ModuleName } from '../options.ts';
import { alternate, figure, heading, ratios } from '../report.ts';
import type { Rig } from '../rig.ts';
import { secondsOf } from '../wait.ts';

const MEASURES = [
  { key: 'create', label: 'create to Ready', target: 0.5 },
  { key: 'change', label: 'spec change to new output', target: 0.8 },
] as const;
/** For the `aws` module with --fast-applies. */
const FAST_TARGETS = { seconds: 0.2, cpu: 0.25 };

interface Step {
  seconds: number;
  /** This and the commands include what followed the result. */
  cpu: number;
  /** A star marks those that did not start or check providers themselves. */
  commands: string;
}

type Sample = Record<'create' | 'change', Step>;

export async function latency(rig: Rig): Promise<void> {
  const [ours, peer] = await rig.rivals('10m');
  const fast = await rig.ours(await rig.cluster(), '10m', [], ['--fast-applies']);
  for (const name of rig.options.modules) {
    const bare = new BareTofu(ours.cluster, rig.tools.tofu, await rig.module(name), `bare-${name}`);
    await bare.init();
    let revision = 0;
    const subjects = [
      () => bare.apply(revision++),
      ...[ours, fast, peer].flatMap((each) => (each ? async () => createAndChange(each, await rig.module(name)) : [])),
    ];
    // The first Workspace also waits for the process to start and for the providers to be installed.
    await alternate(1, subjects);
    const [bareCpu, byDefault, withFlag, theirs] = await alternate(rig.options.rounds, subjects);
    report(name, { ours: byDefault, 'ours with --fast-applies': withFlag }, theirs, bareCpu);
  }
}

function report(name: ModuleName, ours: Record<string, Sample[]>, theirs: Sample[] | undefined, bare: number[]): void {
  const targetsOf = (who: string) => (name === 'aws' && who !== 'ours' ? FAST_TARGETS : undefined);
  const all = Object.entries({ ...ours, ...(theirs && { 'the original': theirs }) });
  heading(`Latency, ${name} module`);
  for (const { key, label, target } of MEASURES) {
    const seconds = (samples: Sample[]) => samples.map((sample) => sample[key].seconds);
    for (const [who, samples] of all) {
      figure(`${label}, ${who}`, seconds(samples), 's');
      console.log(`    commands: ${samples[0][key].commands}`);
      if (theirs && who in ours)
        figure('  to the original', ratios(seconds(samples), seconds(theirs)), '', targetsOf(who)?.seconds ?? target);
    }
  }
  figure('CPU of a changed variable, bare tofu apply', bare, 's');
  for (const [who, samples] of all) {
    const cpu = samples.map(({ change }) => change.cpu);
    figure(`CPU of that until idle, ${who}`, cpu, 's');
    figure('  to bare', ratios(cpu, bare), '', who in ours ? targetsOf(who)?.cpu : undefined);
  }
}

async function createAndChange(controller: Controller, module: string): Promise<Sample> {
  const { cluster } = controller;
  const cpuSoFar = () => Object.values(controller.cpu()).reduce((a, b) => a + b);
  const step = async (untilDone: () => Promise<void>): Promise<Step> => {
    const [calls, cpu] = [controller.calls().length, cpuSoFar()];
    const seconds = await secondsOf(untilDone);
    // What follows the result, such as one more plan, must not run into the next measurement.
    await controller.untilIdle();
    const commands = controller.calls().slice(calls);
    const names = commands.map(({ command, isAttached }) => (isAttached ? `${command}*` : command));
    return { seconds, cpu: cpuSoFar() - cpu, commands: names.join(' ') };
  };

  let workspace: WorkspaceObject;
  const create = await step(async () => {
    workspace = await cluster.createWorkspace(module, 'backend');
    await cluster.untilReady(workspace);
  });
  const change = await step(async () => {
    await cluster.api.patch(objectPath(workspace), {
      spec: { forProvider: { vars: [{ key: 'revision', value: '1' }] } },
    });
    await cluster.untilWorkspace(workspace, 'to change', (now) => now.status?.atProvider?.outputs?.revision === '1');
  });
  // Its polls would run into later measurements.
  await cluster.pause(workspace);
  await controller.untilIdle();
  return { create, change };
}
