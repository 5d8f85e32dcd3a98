import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { ObjectHandle } from '../support/index.ts';
import { pluginWithoutCluster } from '../support/plugin.ts';
import type { Installation } from './installation.ts';

export async function installProvider(installation: Installation): Promise<void> {
  await installation.apply('install/runtime-config.yaml', 'install/provider.yaml', 'install/activation.yaml');
  await installation.served('opentofu.m.upbound.io/v1beta1', 'Workspace');
  await installation.served('opentofu.m.upbound.io/v1beta1', 'ClusterProviderConfig');
  await installation.apply('default-config.yaml');
}

/** Generates an API and applies it. `text` is the module in ./db. */
export async function offer(installation: Installation, settings: string, text = '') {
  const { cluster } = installation;
  const plugin = await pluginWithoutCluster(cluster.sandbox);
  mkdirSync(join(plugin.cwd, 'db'));
  writeFileSync(join(plugin.cwd, 'db/main.tf'), text);
  writeFileSync(join(plugin.cwd, 'api.yaml'), settings);
  const { exitCode, all } = await plugin.run(['generate', '-f', 'api.yaml', '--out', 'out']);
  expect(exitCode, all).toBe(0);
  await cluster.kubectl(['apply', '-f', join(plugin.cwd, 'out/apis')]);
  const [group, kind] = ['group', 'kind'].map((key) => settings.match(new RegExp(`^${key}: (.*)$`, 'm'))[1]);
  const apiVersion = `${group}/v1alpha1`;
  await installation.served(apiVersion, kind);

  /** As GitOps does it, so a field that is left out goes. */
  const apply = async (name: string, spec: object, annotations = {}) => {
    const input = JSON.stringify({ apiVersion, kind, metadata: { name, namespace: 'default', annotations }, spec });
    // A server-side apply is read as YAML, which cannot carry these.
    const how = /[\x7f-\x9f]/.test(input) ? '--server-side=false' : '--server-side';
    const { stdout } = await cluster.kubectl(['apply', how, '-o', 'json', '-f', '-'], { input });
    return Object.assign(new ObjectHandle(cluster, JSON.parse(stdout)), {
      workspace: { name: `${kind.toLowerCase()}-${name}` },
    });
  };
  return { ...plugin, apply };
}
