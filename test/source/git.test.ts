import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { gitEnvironment } from '../../src/runner/source/git-environment.ts';
import { Repository, serveGit } from '../servers/git.ts';
import { type SshServer, startSshd } from '../servers/sshd.ts';
import { file } from '../servers/web.ts';
import { eventually } from '../support/eventually.ts';
import { commandLinesWith } from '../support/processes.ts';
import { Cache, filesIn, gate, tofu, useRig } from './rig.ts';

const rig = useRig();
const one = { 'main.tf': '1' };
const loginFor = (login: string) => ({ credentials: { '.git-credentials': `http://${login}@${rig.web.host}\n` } });

describe('refs', () => {
  let made: ReturnType<typeof rig.repository>;
  let commits: Record<string, string>;
  beforeAll(() => {
    made = rig.repository({ 'main.tf': 'first' });
    const { repository, commit: first } = made;
    const second = repository.push({ 'main.tf': 'second' });
    commits = { first, second, side: repository.push({ 'main.tf': 'side' }, 'feature/trunk') };
    repository.git(['tag', 'light', first]);
    repository.git(['tag', '-m', 'annotated', 'v1', first]);
    repository.git(['branch', 'cafe', first]);
    repository.git(['update-ref', 'refs/pull/1/head', commits.side]);
  });

  test.for([
    ['', 'second'],
    ['?ref=', 'second'],
    ['?ref=HEAD', 'second'],
    ['?ref=trunk&depth=1', 'second'],
    ['?ref=origin/trunk', 'second'],
    ['?ref=feature%2Ftrunk', 'side'],
    ['?ref=refs/pull/1/head', 'side'],
    ['?ref=light', 'first'],
    ['?ref=v1', 'first'],
    ['?ref=cafe', 'first'],
  ])('"%s" is the %s commit', async ([query, name]) => {
    const tree = await rig.cache().get(` ${made.address}${query}\n`);
    expect(tree).toMatchObject({ revision: commits[name], remoteSource: made.address + query });
    expect(tree.files).toEqual({ 'main.tf': name });
  });

  test.for([40, 8])('a commit of %i digits costs no request once it is here', async (length) => {
    const [cache, address] = [rig.cache(), `${made.address}?ref=${commits.first.slice(0, length)}&depth=1`];
    const tree = await cache.get(address);
    const before = rig.web.requests().length;
    expect(await cache.get(address)).toEqual(tree);
    expect(rig.web.requests()).toHaveLength(before);
    expect(tree.revision).toBe(commits.first);
  });

  test('a server that hands out only what a ref names still gives an old commit', async () => {
    const { address, repository, commit } = rig.repository(one);
    repository.push({ 'main.tf': '2' });
    const env = { GIT_CONFIG_COUNT: '1', GIT_CONFIG_KEY_0: 'protocol.version', GIT_CONFIG_VALUE_0: '0' };
    expect(await rig.cache().files(`${address}?ref=${commit}`, { env })).toEqual(one);
  });

  test.for(['nothing', 'abcdef12', 'a'.repeat(40)])('the missing ref %s is named', async (ref) => {
    const message = await rig.cache().failure(`${made.address}?ref=${ref}`);
    expect(message).toBe(`the repository has no branch, tag or commit "${ref}"`);
  });

  test.for([
    ['ref=--all', 'the ref is not a valid branch, tag or commit'],
    ['ref=a:b', 'the ref is not a valid branch, tag or commit'],
    ['depth=deep', 'the depth is not a whole number'],
    ['sshkey=bm8=', 'the sshkey parameter is not a private key in base64'],
    ['checksum=md5:00', 'only an archive can have a checksum'],
  ])('%s is refused', async ([query, message]) => {
    expect(await rig.cache().failure(`${made.address}?${query}`)).toBe(message);
  });
});

test('a repository with SHA-256 IDs is fetched by branch, by commit and by the start of one', async () => {
  const repository = new Repository(rig.sandbox.path('git'), 'sha256');
  const commit = repository.push(one);
  const { url } = serveGit(rig.web, repository);
  for (const ref of ['trunk', commit, commit.slice(0, 12)])
    expect(await rig.cache().get(`git::${url}?ref=${ref}`)).toMatchObject({ files: one, revision: commit });
  expect(commit).toHaveLength(64);
});

describe('the tree', () => {
  test('a poll downloads nothing until a push, and the old tree stays as it was', async () => {
    const [cache, { address, repository, served }] = [rig.cache(), rig.repository({ ...one, 'old.tf': '' })];
    const first = await cache.get(address);
    expect(await cache.get(address)).toEqual(first);
    expect(await new Cache(cache.directory).get(address)).toEqual(first);
    expect(served.downloads).toBe(1);
    const revision = repository.push({ 'main.tf': '2' });
    const second = await cache.get(address);
    expect([second.revision, second.files]).toEqual([revision, { 'main.tf': '2' }]);
    expect(second.id).not.toBe(first.id);
    expect(filesIn(first.directory)).toEqual(first.files);
  });

  test('a push during the download does not hide a later reset of the branch', async () => {
    const [cache, { address, repository, commit }] = [rig.cache(), rig.repository(one)];
    const backend = rig.web.handler(`/${repository.name}/`);
    rig.web.route(`/${repository.name}/`, (request, response) => {
      // The first advertisement is the check's, and the second the download's.
      const isSecond = request.method === 'GET' && rig.web.requests(`${repository.name}/info/refs`).length === 2;
      if (isSecond) repository.push({ 'main.tf': '2' });
      return backend?.(request, response);
    });
    for (let poll = 0; poll < 2; poll++) expect(await cache.files(address)).toEqual({ 'main.tf': '2' });
    repository.git(['update-ref', 'refs/heads/trunk', commit]);
    expect(await cache.files(address)).toEqual(one);
  });

  test('subdirectories share one download, and a glob must match once', async () => {
    const [cache, { address, served }] = [rig.cache(), rig.repository({ 'm/aa/x': 'a', 'm/bb/x': 'b' })];
    const [a, b] = [await cache.get(`${address}//./m/aa/`), await cache.get(`${address}//*/[b-c]*?ref=trunk`)];
    expect([a.files, b.files, served.downloads]).toEqual([{ x: 'a' }, { x: 'b' }, 1]);
    expect(a.id).not.toBe(b.id);
    expect(await cache.failure(`${address}//m/*`)).toBe('"m/*" matches more than one directory: m/aa, m/bb');
    expect(await cache.failure(`${address}//m/aa/x`)).toBe('the module has no directory "m/aa/x"');
  });

  test.for(['', '?depth=1'])('submodules come recursively, with the same login and no .git %s', async (query) => {
    const modules = (path: string, name: string) => `[submodule "${path}"]\npath = ${path}\nurl = ../${name}\n`;
    const inner = rig.repository({ deep: 'deep' }, 'me:secret');
    const nest = (path: string, { repository, commit }: typeof inner) =>
      rig.repository({ '.gitmodules': modules(path, repository.name), [path]: { submodule: commit } }, 'me:secret');
    const { address } = nest('a', nest('b', inner));
    inner.repository.push({ deep: 'later' });
    const files = await rig.cache().files(address.replace('//', '//me:secret@') + query);
    expect(Object.keys(files).sort()).toEqual(['.gitmodules', 'a/.gitmodules', 'a/b/deep']);
    expect(files['a/b/deep']).toBe('deep');
  });

  test('file:// works, and keeps modes and inner links', async () => {
    const { repository } = rig.repository({ 'a/run': { executable: 'x' }, 'b/l': { link: '../a/run' } });
    const { directory, files } = await rig.cache().get(`git::file://${repository.path}`);
    expect(files).toEqual({ 'a/run': 'x', 'b/l': 'x' });
    expect(statSync(join(directory, 'a/run')).mode & 0o100).toBeTruthy();
  });

  test('a server of plain files works', async () => {
    const { repository } = rig.repository(one);
    repository.git(['update-server-info']);
    const url = rig.web.route('/dumb/', (request, response) => {
      const path = join(repository.path, request.url?.match(/^\/dumb([^?]*)/)?.[1] ?? '');
      return existsSync(path) ? file(readFileSync(path))(request, response) : response.writeHead(404).end();
    });
    expect(await rig.cache().files(`git::${url}`)).toEqual(one);
  });

  test('a link that leaves the module is singled out', async () => {
    const { address } = rig.repository({
      'absolute/l': { link: rig.sandbox.directory },
      'up/l': { link: '../good/x' },
      'chain/here': { link: '.' },
      'chain/l': { link: 'here/..' },
      'loop/l': { link: 'l' },
      'good/x': 'x',
      linked: { link: 'good' },
    });
    const cache = rig.cache();
    for (const subdir of ['absolute', 'up', 'chain', 'loop']) {
      expect(await cache.use(`${address}//${subdir}`, {}, async (tree) => tree.outsideLinks)).toEqual(['l']);
    }
    expect(await cache.failure(`${address}//linked`)).toBe('the module has no directory "linked"');
    expect(await cache.files(`${address}//good`)).toEqual({ x: 'x' });
  });

  test('too many files or bytes are refused', async () => {
    const { address } = rig.repository({ big: 'x'.repeat(2 ** 21), a: '', b: '' });
    expect(await rig.cache({ bytes: 2 ** 20 }).failure(address)).toBe('the download is larger than the limit of 1 MiB');
    expect(await rig.cache({ files: 2 }).failure(address)).toBe('the download has more than the limit of 2 files');
  });
});

describe('sharing', () => {
  test('50 Workspaces cause one download, whatever else their configs hold', async () => {
    const [cache, { address, served }] = [rig.cache(), rig.repository(one)];
    const unrelated = (n: number) => ({ credentials: { 'aws.ini': `${n}` }, env: { AWS_PROFILE: `p${n}` } });
    const trees = await Promise.all(Array.from({ length: 50 }, (_, n) => cache.get(address, unrelated(n))));
    expect([new Set(trees.map(({ id }) => id)).size, served.downloads]).toEqual([1, 1]);
  });

  test('a tree is not handed to a Workspace without its password, even for a pinned commit', async () => {
    const [cache, made] = [rig.cache(), rig.repository(one, 'me:right')];
    const address = `${made.address}?ref=${made.commit}`;
    expect(await cache.files(address, loginFor('me:right'))).toEqual(one);
    expect(await cache.failure(address)).toContain('add a line for this host to the .git-credentials credential');
    expect(await cache.failure(address, loginFor('me:wrong'))).toBe(`Authentication failed for '${made.served.url}/'`);
  });

  test('the one who began a download can leave, and the collector passes it by', async () => {
    const [cache, made, sending, stop] = [rig.cache(), rig.repository(one), gate(), new AbortController()];
    const address = `${made.address}?ref=${made.commit}`;
    made.served.beforeDownload = () => sending.opened;
    const first = cache.failure(address, { signal: stop.signal });
    await eventually(() => expect(made.served.downloads).toBe(1));
    const second = cache.files(address);
    await cache.sources.collect(new Set());
    // A request of its own, made after the second, ends after that one has joined.
    await cache.get(rig.repository(one).address);
    stop.abort(new Error('deleted'));
    expect(await first).toBe('deleted');
    sending.open();
    expect([await second, made.served.downloads]).toEqual([one, 1]);
  });

  test('the collector keeps what is named or being read, and drops the rest and debris', async () => {
    const [cache, { address, repository }] = [rig.cache(), rig.repository({ 'a/x': '1' })];
    const named = await cache.get(`${address}//a`);
    repository.push({ x: '2' });
    const dropped = await cache.get(address);
    repository.push({ x: '3' });
    mkdirSync(join(cache.directory, 'jobs', 'crashed'));
    await cache.use(address, {}, async ({ directory }) => {
      await cache.sources.collect(new Set([named.id]));
      expect([named.directory, dropped.directory, directory].map(existsSync)).toEqual([true, false, true]);
    });
    await cache.sources.collect(new Set());
    expect(readdirSync(cache.directory, { recursive: true }).sort()).toEqual(['jobs', 'packages']);
    expect(await cache.files(address)).toEqual({ x: '3' });
  });
});

describe('a server that hangs', () => {
  test('ends the check at its limit', async () => {
    const url = rig.web.route('/hangs/', () => undefined);
    const message = await rig.cache({ checkMs: 200 }).failure(`git::${url}`);
    expect(message).toBe('the server did not answer within the limit of 200ms');
    await eventually(() => expect(commandLinesWith(url)).toEqual([]));
  });

  test('shows no password on a command line, and is left when the last Workspace gives up', async () => {
    const [cache, { address, served }, stop] = [
      rig.cache(),
      rig.repository(one, 'me:n0t-in-ps'),
      new AbortController(),
    ];
    served.beforeDownload = () => gate().opened;
    const failure = cache.failure(address.replace('//', '//me:n0t-in-ps@'), { signal: stop.signal });
    await eventually(() => expect(served.downloads).toBe(1));
    expect(commandLinesWith(served.url)).not.toEqual([]);
    expect(commandLinesWith('n0t-in-ps')).toEqual([]);
    stop.abort(new Error('shutting down'));
    expect(await failure).toBe('shutting down');
    await eventually(() => expect(commandLinesWith(served.url)).toEqual([]));
    expect(filesIn(cache.directory)).toEqual({});
  });
});

describe('logins', () => {
  const password = 'p/ss@w:rd%';
  test.for<[string, (line: string) => string | Buffer]>([
    ['no final newline', (line) => line],
    ['CRLF and a BOM', (line) => `\ufeff${line}\r\nhttps://other:line@example.com\r\n`],
    ['UTF-16', (line) => Buffer.from(`\ufeff${line}\r\n`, 'utf16le')],
    ['no percent-encoding', (line) => decodeURIComponent(line)],
  ])('.git-credentials works with %s', async ([, save]) => {
    const { address } = rig.repository(one, `me:${password}`);
    const credentials = { '.git-credentials': save(`http://me:${encodeURIComponent(password)}@${rig.web.host}`) };
    expect(await rig.cache().files(address, { credentials })).toEqual(one);
  });

  test('a name in the address is a token, or picks a line', async () => {
    const [cache, byToken, byName] = [rig.cache(), rig.repository(one, 'token:'), rig.repository(one, 'b:2')];
    const tree = await cache.get(byToken.address.replace('//', '//token@'));
    expect(tree.remoteSource).toBe(byToken.address.replace('//', '//***@'));
    const credentials = { '.git-credentials': `http://a:1@${rig.web.host}\nhttp://b:2@${rig.web.host}` };
    expect(await cache.files(byName.address.replace('//', '//b@'), { credentials })).toEqual(one);
  });

  test("the pod's credential helper works, and never learns a Workspace's password", async () => {
    const [home, { address }] = [rig.sandbox.makeDirectory('home'), rig.repository(one, 'me:mine')];
    writeFileSync(join(home, '.gitconfig'), '[credential]\nhelper = store\n');
    await rig.cache().get(address, { ...loginFor('me:mine'), env: { HOME: home } });
    expect(readdirSync(home)).toEqual(['.gitconfig']);
    writeFileSync(join(home, '.git-credentials'), `http://me:mine@${rig.web.host}\n`);
    expect(await rig.cache().files(address, { env: { HOME: home } })).toEqual(one);
  });

  test('a private certificate authority comes from a credential file', async () => {
    const { address } = rig.repository(one, undefined, rig.secureWeb);
    expect(await rig.cache().failure(address)).toMatch(/certificate/);
    expect(await rig.cache().files(address, rig.trust)).toEqual(one);
  });

  test('without credentials, tofu gets no variables and nothing is written', async () => {
    const credentials = new Map([['id_token', Buffer.from('no key')]]);
    const options = { credentials, address: 'not an address', env: {}, scratch: rig.sandbox.path('absent') };
    expect(await gitEnvironment(options)).toEqual({});
  });
});

describe('ssh', () => {
  let server: SshServer;
  let address: string;
  beforeAll(async () => {
    server = await startSshd(rig.sandbox);
    vi.stubEnv('PATH', server.path);
    address = `git::${server.origin}${rig.repository(one).repository.path}`;
  });

  test('a key and known hosts work as Windows saved them, and only for their owner', async () => {
    const mangle = (text: string) => `\ufeff${text.trim().replaceAll('\n', '\r\n')}`;
    const [cache, known_hosts] = [rig.cache(), mangle(server.knownHosts)];
    expect(await cache.files(address, { credentials: { id_ed25519: mangle(server.key), known_hosts } })).toEqual(one);
    const credentials = { id_ed25519: server.strangersKey, known_hosts };
    expect(await cache.failure(address, { credentials })).toContain('Permission denied');
  });

  test('sshkey works and is masked', async () => {
    const credentials = { known_hosts: server.knownHosts };
    const tree = await rig.cache().get(`${address}?sshkey=${btoa(server.key)}`, { credentials });
    expect(tree).toMatchObject({ files: one, remoteSource: expect.stringMatching(/\?sshkey=\*\*\*$/) });
  });

  test('an unknown or changed host key is refused without a prompt, in the same words each time', async () => {
    const remedy = /^add the server's key to the known_hosts credential/;
    expect(await rig.cache().failure(address, { credentials: { identity: server.key } })).toMatch(remedy);
    const credentials = { identity: server.key, known_hosts: server.wrongKnownHosts };
    const message = await rig.cache().failure(address, { credentials });
    expect(message).toMatch(remedy);
    expect(await rig.cache().failure(address, { credentials })).toBe(message);
  });

  test("tofu's own git gets the key, from a directory with an awkward name", async () => {
    const scratch = rig.sandbox.makeDirectory("it's 100% odd");
    const credentials = new Map([['known_hosts', Buffer.from(server.knownHosts)]]);
    const env = await gitEnvironment({
      credentials,
      address: `${address}?sshkey=${btoa(server.key)}`,
      env: {},
      scratch,
    });
    const { repository } = rig.repository({ 'main.tf': '' });
    writeFileSync(join(scratch, 'main.tf'), `module "nested" { source = "git::${server.origin}${repository.path}" }`);
    await execa(tofu.path, ['get'], { cwd: scratch, env });
    expect(existsSync(join(scratch, '.terraform/modules/nested/main.tf'))).toBe(true);
  });
});
