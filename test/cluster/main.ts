import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';
import { execa } from 'execa';
import { ApiClient } from '../../src/dev/cluster/api-client.ts';
import { installCrds, readCrds } from '../../src/dev/cluster/crds.ts';
import { grantProviderRole, providerNamespace } from '../../src/dev/cluster/provider-identity.ts';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { optionsOrExit } from '../../src/dev/command-line.ts';
import { currentInstallation, ensureTools, projectRoot } from '../../src/dev/tools/index.ts';
import { installedPath, installMissing } from '../../src/dev/tools/install.ts';
import { nodePins } from '../../src/dev/tools/pins.ts';
import { checkPrerequisites } from '../image/buildah.ts';
import { makeCgroups, removeCgroups } from './cgroups.ts';
import { archiveImages } from './images.ts';

const usage = `Usage: npm run test:cluster -- [--image DIR] [--kind] [-t NAME]

  --image DIR  Keep the built image there. If it has one, use that with today's bundles on top.
  --kind       Make the cluster with kind, and not with a kubelet in namespaces of its own.
  -t NAME      Run only the tests with this in their name.`;

interface Cluster {
  /** JSON with the URL, the CA and an admin's token. */
  address: string;
  /** What goes before a command that is to reach it. */
  enter: string[];
}

const options = optionsOrExit((args) => {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean', default: false }] as const;
  const known = { image: text, kind: flag, test: { ...text, short: 't' }, help: { ...flag, short: 'h' } };
  return parseArgs({ args, options: known }).values;
}, usage);

await checkPrerequisites();
const sandbox = new Sandbox();
const cleanups: (() => Promise<unknown>)[] = [() => sandbox.dispose()];
const interrupted = new Promise((_, reject) => {
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => reject(new Error(signal)));
});
try {
  process.exitCode = await Promise.race([interrupted, main()]);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  for (const cleanup of cleanups.reverse()) await cleanup();
  process.exit();
}

async function main(): Promise<number> {
  const archive = await archiveImages(sandbox, options.image && resolve(process.env.INIT_CWD ?? '.', options.image));
  const { address, enter } = await (options.kind ? startKind(archive) : startNode(archive));
  const only = options.test ? ['-t', options.test] : [];
  const [command, ...args] = [
    ...enter,
    'npx',
    'vitest',
    'run',
    '--config=test/cluster/vitest.config.ts',
    '--reporter=verbose',
    ...only,
  ];
  const env = { TEST_CLUSTER: address, TEST_WAIT_MS: process.env.TEST_WAIT_MS ?? '180000' };
  return (await execa(command, args, { cwd: projectRoot, env, stdio: 'inherit', reject: false })).exitCode ?? 1;
}

async function startNode(archive: string): Promise<Cluster> {
  await execa('sh', ['-c', 'command -v containerd && command -v ip && test -x /usr/lib/cni/bridge']).catch(() => {
    throw new Error('the node needs the Debian packages containerd, containernetworking-plugins and iproute2');
  });
  const installation = currentInstallation();
  await installMissing(Object.values(nodePins), installation);
  const programs = {
    ...(await ensureTools(['etcd', 'kubeApiserver', 'kubeControllerManager'])),
    kubelet: installedPath(nodePins.kubelet, installation),
    scheduler: installedPath(nodePins.scheduler, installation),
  };
  const [home, cgroups] = [sandbox.makeDirectory('node'), makeCgroups(basename(sandbox.directory))];
  cleanups.push(() => removeCgroups(cgroups));
  mkdirSync(join(home, 'tmp'));
  // The cgroups first, since their namespace has its root where its first process is.
  const script = `for cgroup in $CGROUPS; do echo $$ > $cgroup/cgroup.procs; done
    exec unshare --net --mount --pid --ipc --uts --cgroup --fork --kill-child --mount-proc --propagation private "$@"`;
  const program = [process.execPath, ...process.execArgv, join(projectRoot, 'test/cluster/node.ts')];
  const env = { CGROUPS: Object.values(cgroups).join(' '), TMPDIR: join(home, 'tmp') };
  const settings = JSON.stringify({ home, cgroups, archive, programs });
  const node = execa('sh', ['-ec', script, 'sh', ...program, settings], { env, stderr: 'inherit', reject: false });
  cleanups.push(() => {
    node.kill('SIGKILL');
    return node;
  });
  const [address] = await Promise.race([once(createInterface({ input: node.stdout }), 'line'), node.then(() => [])]);
  if (!address) throw new Error('the node did not start');
  return { address, enter: ['nsenter', `--net=/proc/${node.pid}/ns/net`] };
}

async function startKind(archive: string): Promise<Cluster> {
  const env = { KUBECONFIG: sandbox.path('kubeconfig') };
  const { kubectl: program } = await ensureTools(['kubectl']);
  const kubectl = async (...args: string[]) => (await execa(program, args, { env })).stdout;
  const kind = (...args: string[]) => execa('kind', [...args, `--name=provider-opentofu-${process.pid}`], { env });
  cleanups.push(() => kind('delete', 'cluster').catch(() => {}));
  await kind('create', 'cluster', '--wait=5m');
  await kind('load', 'image-archive', archive);
  await kubectl('create', 'serviceaccount', 'tests');
  await kubectl(
    'create',
    'clusterrolebinding',
    'tests',
    '--clusterrole=cluster-admin',
    '--serviceaccount=default:tests',
  );
  const [{ cluster }] = JSON.parse(await kubectl('config', 'view', '--raw', '--output=json')).clusters;
  const ca = Buffer.from(cluster['certificate-authority-data'], 'base64').toString();
  const address = { url: cluster.server, ca, token: await kubectl('create', 'token', 'tests', '--duration=2h') };
  const api = new ApiClient(address);
  await kubectl('create', 'namespace', providerNamespace);
  await grantProviderRole(api, readCrds());
  await installCrds(api, readCrds());
  return { address: JSON.stringify(address), enter: [] };
}
