import { copyFileSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { projectRoot } from '../../src/dev/tools/index.ts';
import { ensureTools, namespacedScope, providerExecutable, providerNamespace, useCluster } from '../support/index.ts';
import { ensurePackagingTool } from './tools.ts';

const cluster = useCluster({ provider: false });

test("the bundle applies and destroys on the image's Node, and warns of nothing", async () => {
  const [node, { cliConfig }] = await Promise.all([ensurePackagingTool('node'), ensureTools(['tofu'])]);
  const major = /NODE_IMAGE=\S*node:(\d+)/.exec(readFileSync(join(projectRoot, 'Dockerfile'), 'utf8'))?.[1];
  expect((await execa(node, ['--version'])).stdout).toMatch(new RegExp(`^v${major}\\.`));

  // As in the image: alone, with no package.json above it.
  const bundle = join(cluster.tempDirectory(), 'provider.mjs');
  copyFileSync(providerExecutable(), bundle);
  const lines: string[] = [];
  const provider = cluster.sandbox.start(node, [bundle, '--metrics-bind-address=0', '--health-probe-bind-address=0'], {
    env: {
      PATH: [await cluster.directoryWithTofu(), process.env.PATH].join(delimiter),
      HOME: cluster.tempDirectory(),
      XP_TF_DIR: cluster.tempDirectory(),
      KUBECONFIG: cluster.providerKubeconfig,
      POD_NAMESPACE: providerNamespace,
      TF_CLI_CONFIG_FILE: cliConfig,
      AWS_EC2_METADATA_DISABLED: 'true',
    },
    onLine: (line) => lines.push(line),
  });
  await provider.waitUntilUp(() => lines.some((line) => line.includes('provider started')));

  const tenant = await cluster.tenant(namespacedScope);
  const workspace = await tenant.workspace({
    module: 'resource "terraform_data" "a" { input = "b" }\noutput "a" { value = terraform_data.a.output }',
  });
  await workspace.ready();
  expect(await workspace.connectionSecret()).toEqual({ a: 'b' });
  await workspace.delete();
  await workspace.gone();

  expect(await provider.stop('SIGTERM')).toEqual({ code: 0, signal: null });
  expect(lines.filter((line) => !line.startsWith('{'))).toEqual([]);
});

test('the bundle is ASCII', () => {
  expect(readFileSync(providerExecutable(), 'utf8').match(/\P{ASCII}.{0,40}/u)?.[0]).toBeUndefined();
});
