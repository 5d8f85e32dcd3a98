// Runs a released provider, and keeps what it stored as a fixture for test/e2e/upgrade.test.ts.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { collectionPath, type KubeObject } from '../../../src/dev/cluster/api-client.ts';
import { ControlPlane } from '../../../src/dev/cluster/control-plane.ts';
import { readCrds } from '../../../src/dev/cluster/crds.ts';
import { Provider } from '../../../src/dev/provider/provider.ts';
import { ensureTools, projectRoot } from '../../../src/dev/tools/index.ts';
import { fixturePath, namespace, providerEnvironment, type ReleaseFixture } from './fixture.ts';
import { beginLongApply, makeWorkspaces } from './workspaces.ts';

async function capture(cluster: ControlPlane, executable: string): Promise<ReleaseFixture> {
  const { tofu, cliConfig } = await ensureTools();
  // The garbage collector removes what the orphaned Workspace owned.
  await cluster.start({ controllerManager: true });
  await cluster.createNamespace(namespace);
  const outside = cluster.sandbox.makeDirectory('outside');
  const provider = new Provider(cluster, {
    executable,
    tofu: { tofu },
    inheritedEnv: {
      PATH: process.env.PATH,
      HOME: cluster.sandbox.makeDirectory('home'),
      TF_CLI_CONFIG_FILE: cliConfig,
    },
    env: providerEnvironment(cluster, outside),
  });
  await provider.start();
  const surroundings = { api: cluster.api, providers: [provider] };
  const orphan = await makeWorkspaces(surroundings, outside);
  const killed = await beginLongApply(surroundings);
  await provider.stop('SIGKILL');
  process.kill(-killed.calls('apply').at(-1).pid, 'SIGKILL');

  const files = readdirSync(outside).map((name) => [name, readFileSync(join(outside, name), 'utf8')]);
  return { objects: await listObjects(cluster), orphan, outside: Object.fromEntries(files) };
}

async function listObjects({ api }: ControlPlane): Promise<KubeObject[]> {
  const ours = readCrds().map(({ spec }) => [`${spec.group}/${spec.versions[0].name}`, spec.names.kind]);
  const objects: KubeObject[] = [];
  for (const [apiVersion, kind] of [...ours, ['v1', 'Secret']]) {
    for (const object of await api.list(collectionPath(apiVersion, kind))) {
      objects.push({ apiVersion, kind, ...object, metadata: { ...object.metadata, resourceVersion: undefined } });
    }
  }
  return objects;
}

function refuseLocalPaths(fixture: ReleaseFixture): void {
  const contents = fixture.objects
    .flatMap(({ data = {} }) => Object.values(data).map((value) => Buffer.from(value, 'base64')))
    .map((content) => String(content[0] === 0x1f && content[1] === 0x8b ? gunzipSync(content) : content));
  const paths = [projectRoot, `${tmpdir()}/`, `${homedir()}/`];
  for (const line of [JSON.stringify(fixture, null, 2), ...contents].join('\n').split('\n')) {
    if (paths.some((path) => line.includes(path))) throw new Error(`cannot keep a path of this machine: ${line}`);
  }
}

const [version, executable] = process.argv.slice(2);
if (!version || !executable) {
  console.error('Usage: npx tsx test/tools/releases/capture.ts VERSION PROVIDER_EXECUTABLE');
  process.exit(2);
}
if (existsSync(fixturePath(version))) {
  console.error(`cannot capture ${version} again: ${fixturePath(version)} exists, and a fixture never changes`);
  process.exit(1);
}
const cluster = new ControlPlane();
try {
  const fixture = await capture(cluster, resolve(executable));
  refuseLocalPaths(fixture);
  writeFileSync(fixturePath(version), `${JSON.stringify(fixture, null, 2)}\n`);
} finally {
  await cluster.stop();
}
