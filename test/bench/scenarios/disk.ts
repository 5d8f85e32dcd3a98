import { createWriteStream, mkdirSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { execa } from 'execa';
import { ZipFile } from 'yazl';
import { currentInstallation } from '../../../src/dev/tools/index.ts';
import { conditionOf } from '../../support/object-handle.ts';
import { figure, heading } from '../report.ts';
import type { Rig } from '../rig.ts';
import { awsPins } from '../tools.ts';

// init installs the provider, and the plan then stops at once, which saves most of the time.
const NO_PLAN = 'variable "unset" {}\n';

export async function disk(rig: Rig): Promise<void> {
  const { awsFleet, concurrency } = rig.options;
  const cluster = await rig.cluster([await packedMirror(rig)]);
  const controller = await rig.ours(cluster, '10m');
  let left = awsFleet;
  const initializeSome = async () => {
    while (left-- > 0) {
      const workspace = await cluster.createWorkspace((await rig.module('aws')) + NO_PLAN, 'store');
      await cluster.untilWorkspace(workspace, 'to plan', (now) =>
        conditionOf(now, 'Synced')?.message?.includes('unset'),
      );
      await cluster.pause(workspace);
    }
  };
  await Promise.all(Array.from({ length: concurrency }, initializeSome));
  await controller.stop();

  const { workRoot } = controller;
  const { stdout: copies } = await execa('find', [workRoot, '-type', 'f', '-name', 'terraform-provider-aws*']);
  const [total, plugins, schemas] = await Promise.all(
    ['.', 'plugin-cache', 'schemas'].map((part) => kibibytesIn(join(workRoot, part))),
  );
  heading(`Disk for ${awsFleet} initialized AWS Workspaces`);
  figure('copies of the provider', copies.split('\n').filter(Boolean).length, '', 1);
  figure('size of the provider', statSync(rig.tools.aws).size / 2 ** 20, 'MiB');
  figure('work root', total / 1024, 'MiB');
  figure("the relay's copy of the provider's schema", schemas / 1024, 'MiB');
  figure('each Workspace', (total - plugins - schemas) / awsFleet, 'KiB');
}

/** From an unpacked mirror tofu would only make links, and there would be no copy to count. */
async function packedMirror({ sandbox, tools }: Rig): Promise<string> {
  const mirror = sandbox.makeDirectory('mirror');
  const directory = join(mirror, 'registry.opentofu.org/hashicorp/aws');
  const { os, arch } = currentInstallation().platform;
  mkdirSync(directory, { recursive: true });
  const zip = new ZipFile();
  zip.addFile(tools.aws, basename(tools.aws), { compress: false });
  zip.end();
  const name = `terraform-provider-aws_${awsPins.aws.version}_${os}_${arch}.zip`;
  await pipeline(zip.outputStream, createWriteStream(join(directory, name)));
  return mirror;
}

async function kibibytesIn(directory: string): Promise<number> {
  return Number.parseInt((await execa('du', ['-sk', directory])).stdout, 10);
}
