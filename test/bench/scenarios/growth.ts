import { mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { sha256 } from '../../../src/common/digest.ts';
import { objectPath } from '../../../src/dev/cluster/api-client.ts';
import { conditionOf } from '../../support/object-handle.ts';
import type { Cluster } from '../cluster.ts';
import type { JobName } from '../options.ts';
import { cpuOf, memoryOf } from '../proc.ts';
import { alternate, figure, heading, ratios } from '../report.ts';
import type { Rig } from '../rig.ts';

interface Job {
  title: string;
  /** The smaller of the two. */
  size: number;
  /** Gives `forProvider`. Each module has the variable `revision`, which changes one resource. */
  prepare(size: number, cluster: Cluster): Promise<{ module: string }> | { module: string };
}

const CHANGING = 'variable "revision" { default = 0 }\nresource "terraform_data" "changing" { input = var.revision }\n';

/** Each resource has a list of digests that takes a megabyte of the state, and compresses to a third. */
const stateOf = (megabytes: number, number: string) => ({
  module: `${CHANGING}output "number" { value = ${number} }
    resource "terraform_data" "large" {
      count = ${megabytes}
      input = {
        number = ${number}
        items  = tolist([for pair in setproduct(range(4), range(955)) : sha512("\${count.index} \${pair[0]} \${pair[1]}")])
      }
    }`,
});

const JOBS: Record<JobName, Job> = {
  state: { title: 'MB of state', size: 5, prepare: (size) => stateOf(size, '1') },
  'long-numbers': {
    title: 'MB of state with long numbers',
    size: 5,
    prepare: (size) => stateOf(size, '1234567890123456789'),
  },
  secrets: {
    title: 'secret values, of which three in five are printed',
    size: 500,
    async prepare(size, cluster) {
      const lines = Array.from({ length: size }, (_, n) => `  key_${n} = "${sha256(String(n)).slice(0, 24)}!/+ ${n}"`);
      const stringData = { file: `values = {\n${lines.join('\n')}\n}\n` };
      await cluster.api.create({
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { namespace: 'default', name: 'values' },
        stringData,
      });
      const module = `${CHANGING}variable "values" { type = map(string) }
        resource "terraform_data" "printing" {
          triggers_replace = var.revision
          input            = var.values
          provisioner "local-exec" { command = "head -n ${size * 0.6} crossplane-provider-opentofu-0.tfvars" }
        }`;
      return {
        module,
        enableTofuCLILogging: true,
        varFiles: [{ source: 'SecretKey', secretKeyRef: { name: 'values', key: 'file' } }],
      };
    },
  },
  resources: {
    title: 'resources',
    size: 500,
    prepare: (size) => ({
      module: `${CHANGING}resource "terraform_data" "many" {\n count = ${size}\n input = count.index\n}`,
    }),
  },
  files: {
    title: 'files in a local module',
    size: 1000,
    async prepare(size, cluster) {
      const module = cluster.sandbox.makeDirectory('module');
      writeFileSync(join(module, 'main.tf'), CHANGING);
      for (let n = 0; n < size; n++) {
        mkdirSync(join(module, `folder-${Math.floor(n / 50)}`), { recursive: true });
        writeFileSync(join(module, `folder-${Math.floor(n / 50)}`, `${n}.txt`), sha256(String(n)).repeat(16));
      }
      // Files that have only just changed are read at each check.
      await delay(2500);
      return { module, source: 'Remote' };
    },
  },
};

export async function growth(rig: Rig): Promise<void> {
  for (const name of rig.options.jobs) {
    const job = JOBS[name];
    const sizes = [job.size, job.size * 10];
    const samples = await alternate(
      rig.options.rounds,
      sizes.map((size) => () => measure(rig, job, size)),
    );
    heading(`${sizes.join(' and ')} ${job.title}: create, change and check`);
    for (const [index, size] of sizes.entries()) {
      const of = (field: string) => samples[index].map((sample) => sample[field]);
      figure(`${size}: the controller's CPU`, of('cpu'), 's');
      figure('  of that, the quiet check', of('checkCpu'), 's');
      figure('  peak memory', of('peak'), 'MiB', index === 1 ? 300 : undefined);
      figure('  longest delay of the event loop', of('delayMs'), 'ms', index === 1 ? 250 : undefined);
      figure('  size of the state', of('stateMb'), 'MB');
    }
    figure(
      'CPU of the larger to the smaller',
      ratios(...samples.toReversed().map((each) => each.map(({ cpu }) => cpu))),
      '',
      12,
    );
  }
}

async function measure(rig: Rig, job: Job, size: number) {
  const cluster = await rig.cluster();
  const controller = await rig.ours(cluster, '1h', [`--import=${new URL('../event-loop.mjs', import.meta.url)}`]);
  // The first run of each part of the program is no part of the job.
  await cluster.untilReady(await cluster.createWorkspace(CHANGING, 'store'));
  await controller.untilIdle();
  const { module, ...more } = await job.prepare(size, cluster);
  await controller.longestDelay();
  const cpu = () => cpuOf(controller.pid).own;
  const atStart = cpu();

  const workspace = await cluster.createWorkspace(module, 'store', more);
  // A requested pass comes after whatever is under way, the check that follows an apply included.
  const check = async (token: string) => {
    await cluster.annotate(workspace, { 'crossplane.io/reconcile-requested-at': token });
    await cluster.untilWorkspace(workspace, 'to be checked', (now) => {
      return now.status?.lastHandledReconcileAt === token && conditionOf(now, 'UpToDate')?.reason === 'NoChanges';
    });
    await controller.untilIdle();
  };
  await cluster.untilReady(workspace);
  await cluster.api.patch(objectPath(workspace), {
    spec: { forProvider: { vars: [{ key: 'revision', value: '1' }] } },
  });
  await cluster.untilWorkspace(
    workspace,
    'to be changed',
    ({ status }) => status.atProvider.lastApply?.generation === 2,
  );
  await check('after the change');
  const beforeCheck = cpu();
  await check('quiet');

  const states = join(controller.workRoot, workspace.metadata.uid, 'terraform.tfstate.d');
  const sample = {
    cpu: cpu() - atStart,
    checkCpu: cpu() - beforeCheck,
    peak: memoryOf(controller.pid).peak,
    delayMs: await controller.longestDelay(),
    stateMb: statSync(join(states, readdirSync(states)[0], 'terraform.tfstate')).size / 1e6,
  };
  await rig.stopProcesses();
  return sample;
}
