import { symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { execa } from 'execa';
import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { ensureTools } from '../../src/dev/tools/index.ts';
import { providerExecutable } from './test-cluster.ts';

/** Runs the plugin in a new directory, with tofu and git on its PATH, and no kubeconfig. */
export async function pluginWithoutCluster(sandbox: Sandbox) {
  const [cwd, HOME] = [sandbox.makeDirectory('cwd'), sandbox.makeDirectory('home')];
  const { tofu, cliConfig } = await ensureTools();
  symlinkSync(tofu, join(HOME, 'tofu'));
  const env = { HOME, PATH: [HOME, '/usr/bin', '/bin'].join(delimiter), TF_CLI_CONFIG_FILE: cliConfig };
  const plugin = join(dirname(providerExecutable()), 'kubectl-tofu.js');
  const options = { cwd, env, extendEnv: false, all: true, reject: false, stripFinalNewline: false };
  return {
    cwd,
    run: (args: string[], more = {}) => execa(process.execPath, [plugin, ...args], { ...options, ...more }),
    tofu: (args: string[], more = {}) => execa(tofu, args, { ...options, reject: true, ...more }),
  };
}
