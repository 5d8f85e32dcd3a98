import { existsSync, readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { projectRoot } from '../../src/dev/tools/index.ts';
import { manifest } from '../package/checkout.ts';
import { Repository, serveGit } from '../servers/git.ts';
import { startSshd } from '../servers/sshd.ts';
import { file, WebServer } from '../servers/web.ts';
import { ensureTools, namespacedScope, pins, poll, useCluster } from '../support/index.ts';
import { buildImage, type UnpackedImage } from './build-image.ts';
import { checkPrerequisites } from './buildah.ts';
import { Container, type ContainerOptions, volumeWith } from './container.ts';
import { serveTofuRelease } from './releases.ts';

beforeAll(checkPrerequisites);
const cluster = useCluster({ provider: false, ownApiServer: true });
const web = new WebServer();
const containers: Container[] = [];
let image: UnpackedImage;

beforeAll(async () => {
  image = await buildImage(cluster.sandbox, await web.start());
});
afterEach(() => Promise.all(containers.splice(0).map((container) => container.stop('KILL'))));
afterAll(() => web.stop());

const crossplaneUser = { uid: 2000, gid: 2000 };
const stranger = { uid: 1000650000, gid: 4321, readOnlyRoot: true };
const volume = (files?: Record<string, string>) => volumeWith(cluster.tempDirectory(), files);

function run(options: ContainerOptions): Container {
  const container = new Container(cluster, image, options);
  containers.push(container);
  return container;
}

async function start(options: ContainerOptions): Promise<Container> {
  const container = run(options);
  await container.logged('provider started');
  return container;
}

function provisioner(command: string): string {
  return `resource "terraform_data" "script" {\n  provisioner "local-exec" {\n    command = <<-END\n${command}\nEND\n  }\n}\n`;
}

function repositoryWith(module: string): Repository {
  const repository = new Repository(cluster.tempDirectory());
  repository.push({ 'main.tf': module });
  return repository;
}

test('holds the tools, and no node_modules', async () => {
  expect(image.config.User).toBe('2000:2000');
  const container = await start(crossplaneUser);
  await container.shell('for tool in sh bash git ssh curl; do command -v $tool; done');
  await container.shell('test -s /etc/ssl/certs/ca-certificates.crt');
  expect(await container.shell('node --version')).toMatch(/^v24\./);
  expect(await container.shell('/usr/local/bin/tofu version')).toContain(`v${pins.tofu.version}`);
  expect(await container.shell('find /usr -name node_modules')).toBe('');
});

test('as Crossplane runs it, keeps a git Workspace Ready and has no zombie after 100 polls', async () => {
  const container = await start({ ...crossplaneUser, args: ['--poll=200ms'] });
  // The subshell leaves an orphan, which only PID 1 can reap.
  const { url } = serveGit(web, repositoryWith(`${provisioner('(sleep 0.2 &)')}output "a" { value = "b" }`));
  const tenant = await cluster.tenant(namespacedScope);
  const workspace = await tenant.workspace({ source: 'Remote', module: `git::${url}?ref=trunk` });
  await workspace.ready();
  expect(await workspace.outputs()).toEqual({ a: 'b' });

  const lookups = () => web.requests(`${new URL(url).pathname}/info/refs`).length;
  const target = lookups() + 100;
  await poll('100 polls', () => lookups() > target, { timeoutMs: 480_000, explain: () => `${lookups()} look-ups` });
  await workspace.ready();

  expect(await container.shell('cat /proc/1/comm')).toBe('tini');
  // A child that has just ended is a zombie for an instant, so only one that stays counts.
  const zombies = async () => (await container.shell('grep -ls "^State:.Z" /proc/[0-9]*/status || true')).split('\n');
  const [first, second] = [await zombies(), await zombies()];
  expect(first.filter((path) => path && second.includes(path))).toEqual([]);
  await workspace.delete();
  await workspace.gone();
});

test.each<{ name: string; options: Partial<ContainerOptions> }>([
  { name: 'no HOME', options: {} },
  { name: 'HOME=/tmp and a command', options: { env: { HOME: '/tmp' }, command: ['crossplane-opentofu-provider'] } },
])('works over ssh as any uid on a read-only root with one volume, with $name', async ({ options }) => {
  const [sshd, tools] = await Promise.all([startSshd(cluster.sandbox), ensureTools(['random'])]);
  const container = await start({
    ...stranger,
    ...options,
    env: { ...options.env, 'TF_VAR_with-dash': 'kept', TF_CLI_CONFIG_FILE: tools.cliConfig },
    volumes: { '/tofu': volume() },
    readOnlyVolumes: { [tools.cliConfig]: tools.cliConfig, [tools.mirror]: tools.mirror },
  });
  // A provider plugin needs TMPDIR for its socket.
  const repository = repositoryWith(`${provisioner('touch ~/file && mktemp && whoami && ssh -G example.invalid')}
    resource "random_pet" "pet" {}
    variable "with-dash" {}
    output "dash" { value = var.with-dash }
    output "home" { value = pathexpand("~") }`);
  const tenant = await cluster.tenant(namespacedScope);
  const secret = await tenant.secret({ key: sshd.key, hosts: sshd.knownHosts });
  const credentials = [
    tenant.credential('id_ed25519', secret, 'key'),
    tenant.credential('known_hosts', secret, 'hosts'),
  ];
  const workspace = await tenant.workspace(
    { source: 'Remote', module: `git::${sshd.origin}${repository.path}` },
    { config: await tenant.config({ credentials }) },
  );
  await workspace.ready();
  expect(await workspace.outputs()).toEqual({ dash: 'kept', home: '/tofu/home' });
  expect(await container.shell('cat /proc/1/comm')).toBe('tini');
});

test("finds a /.gitconfig, as the original's pods mount it", async () => {
  const gitconfig = join(volume({ config: '[user]\nname = Mounted\n' }), 'config');
  await start({ ...crossplaneUser, readOnlyVolumes: { '/.gitconfig': gitconfig } });
  const tenant = await cluster.tenant(namespacedScope);
  const workspace = await tenant.workspace({ module: provisioner('test "$(git config user.name)" = Mounted') });
  await workspace.ready();
});

test('offers the other version to tofuVersion', async () => {
  await start(crossplaneUser);
  const tenant = await cluster.tenant(namespacedScope);
  const workspace = await tenant.workspace({ module: 'output "a" { value = 1 }', tofuVersion: pins.oldTofu.version });
  expect((await workspace.ready()).status?.atProvider?.tofuVersion).toBe(pins.oldTofu.version);
});

test('takes a tofu that is mounted over its own', async () => {
  const { oldTofu } = await ensureTools(['oldTofu']);
  const { lines } = await start({
    ...crossplaneUser,
    readOnlyVolumes: { '/usr/local/bin/tofu': realpathSync(oldTofu) },
  });
  expect(lines.join('\n')).toContain(`"tofu":"${pins.oldTofu.version}"`);
});

test('passes SIGTERM to the controller alone, so a running apply finishes', async () => {
  const work = volume();
  const container = await start({ ...stranger, args: ['--shutdown-grace=1m'], volumes: { '/tofu': work } });
  const tenant = await cluster.tenant(namespacedScope);
  const script = 'touch /tofu/started; until test -e /tofu/go; do sleep 0.1; done; touch /tofu/finished';
  await tenant.workspace({ module: provisioner(script) });
  await poll('the apply to start', () => existsSync(join(work, 'started')));

  const stopped = container.stop('TERM');
  await container.logged('shutting down');
  writeFileSync(join(work, 'go'), '');
  expect(await stopped).toEqual({ code: 0, signal: null });
  expect(existsSync(join(work, 'finished'))).toBe(true);
});

test('says at once when the work root is unwritable, and still tells its version', async () => {
  const [failed, asked] = [run(stranger), run({ ...stranger, args: ['--version'] })];
  expect((await failed.exited).code).toBe(1);
  expect(failed.lines).toEqual([expect.stringMatching(/cannot write to the work root \/tofu .*mount a writable/)]);
  expect((await asked.exited).code).toBe(0);
  expect(asked.lines).toEqual([manifest.version]);
});

describe('fetch-tofu.sh', () => {
  const fetchTofu = (prefix: string, ...versions: string[]) =>
    execa('sh', [join(projectRoot, 'package/image/fetch-tofu.sh'), web.origin, 'arm64', prefix, ...versions]);
  const publish = (version: string) => {
    const executable = join(volume({ program: version }), 'program');
    return serveTofuRelease(web, cluster.tempDirectory(), { version, arch: 'arm64', executable });
  };

  test('names each further version after its minor version, once', async () => {
    for (const version of ['2.11.5', '2.10.8', '2.10.9']) publish(version);
    const prefix = cluster.tempDirectory();
    await fetchTofu(prefix, '2.11.5', '2.10.8');
    expect(readdirSync(join(prefix, 'bin'))).toEqual(['tofu', 'tofu-2.10']);
    expect(readFileSync(join(prefix, 'bin/tofu-2.10'), 'utf8')).toBe('2.10.8');
    await expect(fetchTofu(cluster.tempDirectory(), '2.11.5', '2.10.8', '2.10.9')).rejects.toThrow('two versions');
  });

  test('installs nothing that is missing or does not match its checksum', async () => {
    web.route(publish('3.0.0'), file('something else'));
    const prefix = cluster.tempDirectory();
    await expect(fetchTofu(prefix, '3.0.0')).rejects.toThrow('does not match its checksum');
    await expect(fetchTofu(prefix, '4.0.0')).rejects.toThrow('cannot download');
    expect(readdirSync(prefix)).toEqual([]);
  });
});
