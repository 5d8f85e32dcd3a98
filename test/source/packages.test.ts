import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { Jobs } from '../../src/runner/source/jobs.ts';
import { type Files, tar, tarGz, zip } from '../servers/archives.ts';
import { type OciRegistry, startOciRegistry } from '../servers/oci.ts';
import { type S3Server, startS3 } from '../servers/s3.ts';
import {
  basic,
  file,
  type Handler,
  json,
  makeIntermediateChain,
  relayTo,
  requiring,
  startProxy,
  WebServer,
} from '../servers/web.ts';
import { eventually } from '../support/eventually.ts';
import { filesIn, oldTofu, tofu, useRig } from './rig.ts';

const rig = useRig();
const { web, secureWeb } = rig;
const one = { 'main.tf': '1' };
const two = { 'main.tf': '2' };
/** tofu would refuse to load this as a called module, and `init -from-module` would drop its dot file. */
const awkward = {
  'main.tf': 'terraform { required_version = "< 1" }\nmodule "m" { source = var.source }',
  '.terraform.lock.hcl': '',
  'sub/x.tf': 'x',
};
const hash = (algorithm: string, content: Buffer) => createHash(algorithm).update(content).digest('hex');
const forwardTo =
  (target: string): Handler =>
  (_, response) =>
    response.writeHead(204, { 'x-terraform-get': target }).end();
const withTofurc = (text: string) => ({ ...rig.trust, credentials: { ...rig.trust.credentials, '.tofurc': text } });

// Node can write none of these. Each holds `one`.
const bzip2 = Buffer.from(
  'QlpoOTFBWSZTWVmI0m0AADfbkOmAQAFvBAAgYSMeAAQAAAggAFRCAAAAaDFE9TI00HqGhpebpokZsSRSzVQak5EhAq0KomKBLwdESvVd44QdgBzwc105F4nCPxdyRThQkFmI0m0=',
  'base64',
);
const xz = Buffer.from(
  '/Td6WFoAAATm1rRGAgAhARYAAAB0L+Wj4Af/AEVdADaYSXKFAtLo4UzUOk3Exai1bNFFXCPndxNnZ3JmAqLHOhlw72GKPOk9zUydp3B5JheRoid4hzHFIAts35okp9DKgtR0AAAAAABI2ahH92XC7wABYYAQAAAAL+8C4bHEZ/sCAAAAAARZWg==',
  'base64',
);
const zstd = Buffer.from(
  'KLUv/QRYXQIAxAJtYWluLnRmADAwMDA2NDQwMDAwMDAxAAAwMTA0NTMAIDAAdXN0YXIAMAAxAAsA+4EfSYAyPgxoRfAbJANAciACGDTAsXKZnAAXQ5JsRw==',
  'base64',
);

describe('archives', () => {
  test.for<[string, Buffer]>([
    ['a.zip', zip(one)],
    ['a.tar', tar(one)],
    ['a.tar.gz', tarGz(one)],
    ['a.tgz', tarGz(one)],
    ['a.tar.bz2', bzip2],
    ['a.tbz2', bzip2],
    ['a.tar.xz', xz],
    ['a.txz', xz],
    ['a.tar.zst', zstd],
    ['a.tzst', zstd],
    ['download?archive=zip&name=${x}', zip(one)],
  ])('%s', async ([name, content]) => {
    web.route(`/formats/${name.split('?')[0]}`, file(content));
    expect(await rig.cache().files(`${web.origin}/formats/${name}`)).toEqual(one);
  });

  test.for([tofu, oldTofu])('tofu $version gets every file and evaluates none', async (tofu) => {
    const [cache, url] = [rig.cache(), web.route('/awkward.tgz', file(tarGz(awkward)))];
    expect(await cache.files(url, { tofu })).toEqual(awkward);
    expect(await cache.files(`${url}//s*`, { tofu })).toEqual({ 'x.tf': 'x' });
    expect(await cache.failure(`${web.origin}/missing.zip`, { tofu })).toBe('bad response code: 404');
  });

  describe.each([
    ['tgz', tarGz],
    ['tar', tar],
  ])('%s', (type, pack) => {
    test('a poll is one HEAD request, and notices a change', async () => {
      const [cache, path] = [rig.cache(), `/polled.${type}`];
      const url = web.route(path, file(pack(one)));
      const first = await cache.get(url);
      const before = web.requests(path).length;
      expect(await cache.get(url)).toEqual(first);
      expect(web.requests(path).slice(before)).toEqual([`HEAD ${path}`]);
      web.route(path, file(pack(two)));
      expect(await cache.files(url)).toEqual(two);
    });

    test('a checksum is checked, and then no request is needed', async () => {
      const [cache, path, content] = [rig.cache(), `/summed.${type}`, pack(one)];
      const url = web.route(path, file(content));
      const listing = web.route(
        `/${type}.sums`,
        file(`${'0'.repeat(64)}  b\n${hash('sha256', content)}  summed.${type}\n`),
      );
      const sums = [`file:${listing}`, hash('sha1', content), `md5:${hash('md5', content)}`];
      for (const sum of sums) expect(await cache.files(`${url}?checksum=${sum}`)).toEqual(one);
      const before = web.requests(path).length;
      await cache.get(`${url}?checksum=${sums[2]}`);
      expect(web.requests(path)).toHaveLength(before);
      const wrong = `${url}?checksum=sha512:${'0'.repeat(128)}`;
      expect(await cache.failure(wrong)).toMatch(/checksum/i);
      expect(await cache.failure(wrong)).toBe(await cache.failure(wrong));
    });

    test('a login comes from the address or .netrc, and its tree goes to nobody else', async () => {
      const cache = rig.cache();
      const url = web.route(`/private.${type}`, requiring(basic('me:s3cret'), file(pack(one))));
      const credentials = { '.netrc': `machine ${web.host}\r\nlogin me\r\npassword s3cret` };
      expect(await cache.files(url, { credentials })).toEqual(one);
      expect(await cache.files(url.replace('//', '//me:s3cret@'))).toEqual(one);
      expect(await cache.failure(url)).toContain('401');
      expect(await cache.failure(url.replace('//', '//me:mistaken@'))).not.toContain('mistaken');
    });

    test('a bad archive is refused, and the last good tree stays', async () => {
      const [cache, path] = [rig.cache({ bytes: 2 ** 20, files: 50 }), `/spoiled.${type}`];
      const url = web.route(path, file(pack(one)));
      const good = await cache.get(url);
      const long = pack({ a: Array.from({ length: 200 }, (_, n) => hash('md5', Buffer.from([n]))).join('') });
      const cutOff: Handler = (request, response) => {
        response.writeHead(200, { 'content-length': long.length, connection: 'close' });
        response.write(long.subarray(0, 999), () => request.socket.end());
        if (request.method === 'HEAD') response.end();
      };
      const cases: [Handler, RegExp][] = [
        [file(long.subarray(0, 2000)), /unexpected EOF|Truncated input/],
        [cutOff, /unexpected EOF|connection ended before/],
        [file('<html>'), /gzip|Unrecognized archive format/],
        [file(pack({ '../escaped': 'x' })), /contains '\.\.'|leads outside the module/],
        [file(pack({ big: 'x'.repeat(2 ** 21) })), /larger than the limit of 1 MiB/],
        [file(pack(Object.fromEntries(Array.from({ length: 60 }, (_, n) => [n, ''])))), /limit of 50 files/],
      ];
      for (const [handler, pattern] of cases) {
        web.route(path, handler);
        expect(await cache.failure(url)).toMatch(pattern);
      }
      expect(Object.values(filesIn(cache.directory))).toEqual(['1']);
      expect(filesIn(good.directory)).toEqual(one);
    });

    test('a download without end is cut off, by time or by size', async () => {
      let open = 0;
      const dripping = (chunk: Buffer): Handler => {
        return (request, response) => {
          if (request.method === 'HEAD') return response.end();
          open++;
          const timer = setInterval(() => response.write(chunk), 20);
          return response.on('close', () => void [clearInterval(timer), open--]);
        };
      };
      const slow = web.route(`/slow.${type}`, dripping(Buffer.alloc(1)));
      const endless = web.route(`/endless.${type}`, dripping(Buffer.alloc(2 ** 18)));
      expect(
        await Promise.all([
          rig.cache({ downloadMs: 500 }).failure(slow),
          rig.cache({ bytes: 2 ** 20 }).failure(endless),
        ]),
      ).toEqual([
        'the download did not finish within the limit of 500ms',
        'the download is larger than the limit of 1 MiB',
      ]);
      await eventually(() => expect(open).toBe(0));
    });
  });

  test('without an ETag or a date each poll downloads, and the same files are the same tree', async () => {
    const [cache, url] = [rig.cache(), web.route('/bare.tar', (_, response) => response.end(tar(one)))];
    expect(await cache.get(url)).toEqual(await cache.get(url));
    expect(web.requests('GET /bare.tar')).toHaveLength(2);
  });

  test('the check and the download both go through a proxy', async ({ onTestFinished }) => {
    const [cache, proxy] = [rig.cache(), await startProxy(secureWeb)];
    onTestFinished(proxy.stop);
    secureWeb.route('/proxied.zip', file(zip(one)));
    const options = { ...rig.trust, env: { ...rig.trust.env, HTTPS_PROXY: proxy.url } };
    for (let poll = 0; poll < 2; poll++) await cache.get('https://modules.test/proxied.zip', options);
    expect(secureWeb.requests('GET /proxied.zip')).toHaveLength(1);
  });

  test('a redirect to another origin does not take the login along', async () => {
    const location = secureWeb.route('/moved.tar', (request, response) =>
      request.headers.authorization ? response.writeHead(400).end() : response.end(tar(one)),
    );
    const url = web.route('/moves.tar', (_, response) => response.writeHead(302, { location }).end());
    expect(await rig.cache().files(url.replace('//', '//me:s3cret@'), rig.trust)).toEqual(one);
  });

  test.for(['../../x', '/x'])(
    'a link to %s in a tar is singled out, and nothing is written through it',
    async (linkpath) => {
      const entries = { 'docs/odd': { type: 'SymbolicLink', linkpath }, x: 'x' } as const;
      const tree = await rig.cache().get(web.route('/link.tar', file(tar(entries))));
      expect(tree).toMatchObject({ outsideLinks: ['docs/odd'], files: { x: 'x' } });
      const through = web.route('/through.tar', file(tar({ ...entries, 'docs/odd/y': 'y' })));
      expect(await rig.cache().failure(through)).toContain('cannot unpack the archive');
    },
  );

  test.for([{ type: 'Link', linkpath: '../x' }, { type: 'FIFO' }] as const)(
    'a tar entry $type $linkpath is refused',
    async (entry) => {
      const url = web.route('/entry.tar', file(tar({ odd: entry })));
      expect(await rig.cache().failure(url)).toMatch(/"odd" (leads outside the module|is not a file)/);
    },
  );
});

test('a tar archive comes from a server whose authority is an intermediate', async ({ onTestFinished }) => {
  const { authority, ...certificate } = makeIntermediateChain(rig.sandbox.makeDirectory('tls'));
  const web = await new WebServer(certificate).start();
  onTestFinished(() => web.stop());
  const trust = { env: { SSL_CERT_FILE: 'ca.pem' }, credentials: { 'ca.pem': authority } };
  expect(await rig.cache().files(web.route('/a.tar', file(tar(one))), trust)).toEqual(one);
});

describe('local paths', () => {
  test('an archive, a directory and a subdirectory are copied', async () => {
    const [cache, directory] = [rig.cache(), rig.sandbox.makeDirectory('local')];
    writeFileSync(join(directory, 'a.zip'), zip(one));
    writeFileSync(join(directory, 'a.tzst'), zstd);
    mkdirSync(join(directory, 'm'));
    writeFileSync(join(directory, 'm/main.tf'), '1');
    for (const path of ['/a.zip', '/a.tzst', '/m', '//m']) expect(await cache.files(directory + path)).toEqual(one);
    writeFileSync(join(directory, 'm/main.tf'), '2');
    expect(await cache.files(`file://${directory}/m`)).toEqual(two);
    await cache.sources.collect(new Set());
    expect(existsSync(join(directory, 'm/main.tf'))).toBe(true);
    expect(await cache.failure(`${directory}/none`)).toBe('there is no such directory');
  });

  test.for(['/m', '/a.zip', '/a.tar'])(
    '%s is not read again until it changes, even in place',
    async (path, { onTestFinished }) => {
      const [cache, directory] = [rig.cache(), rig.sandbox.makeDirectory('local')];
      mkdirSync(join(directory, 'm'));
      const write = (files: Files) => {
        for (const [name, content] of Object.entries({
          'm/main.tf': files['main.tf'],
          'a.zip': zip(files),
          'a.tar': tar(files),
        })) {
          writeFileSync(join(directory, name), content);
          utimesSync(join(directory, name), 1, 1);
        }
      };
      write(one);
      // What has only just changed is always read.
      const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 600_000);
      const jobs = vi.spyOn(Jobs.prototype, 'run');
      onTestFinished(() => [clock, jobs].forEach((spy) => void spy.mockRestore()));
      const downloads = () => jobs.mock.calls.filter(([kind]) => kind === 'download').length;
      expect([await cache.files(directory + path), await cache.files(directory + path), downloads()]).toEqual([
        one,
        one,
        1,
      ]);
      write(two);
      expect([await cache.files(directory + path), downloads()]).toEqual([two, 2]);
    },
  );

  test('a subdirectory pattern with many stars is answered', async () => {
    const [cache, directory] = [rig.cache(), rig.sandbox.makeDirectory('local')];
    mkdirSync(join(directory, 'a'.repeat(200)));
    writeFileSync(join(directory, 'a'.repeat(200), 'main.tf'), '1');
    expect(await cache.files(`${directory}//${'*a'.repeat(30)}`)).toEqual(one);
    expect(await cache.failure(`${directory}//${'*a'.repeat(30)}b`)).toContain('the module has no directory');
  });

  test('a missing tar file is an error, not an uncaught exception', async () => {
    const [cache, path] = [rig.cache(), rig.sandbox.path('missing.tar')];
    // Many times, since it takes the failed open to win a race.
    for (let attempt = 0; attempt < 100; attempt++) expect(await cache.failure(path)).toContain('no such file');
  });
});

describe('X-Terraform-Get', () => {
  test('leads to a git repository, whose polls download nothing', async () => {
    const [cache, { address, served, commit }] = [rig.cache(), rig.repository({ 'a/b/main.tf': '1' })];
    const url = web.route('/to-git', forwardTo(`${address}//a`));
    await cache.get(`${url}//b`);
    expect(await cache.get(`${url}//b`)).toMatchObject({ files: one, revision: commit, remoteSource: `${url}//b` });
    expect([served.downloads, web.requests('/to-git')[0]]).toEqual([1, 'GET /to-git?terraform-get=1']);
  });

  test('may be a meta tag, a relative URL, and behind archive=false', async () => {
    web.route('/pages/m.tar', file(tar(one)));
    const page = web.route('/pages/p.zip', file('<head><meta content="./m.tar?a&amp;b" name="terraform-get">'));
    expect(await rig.cache().files(`${page}?archive=false`)).toEqual(one);
  });

  test.for<[string, Handler, RegExp]>([
    ['itself', forwardTo('./refused'), /forwarded more than 10 times/],
    ['a local path', forwardTo(`file://${rig.sandbox.directory}`), /local path/],
    ['a local path in capitals', forwardTo(`FILE://${rig.sandbox.makeDirectory('named')}`), /local path/],
    ['nothing', file('<html>'), /a git repository needs git::/],
    ['an error', (_, response) => response.writeHead(500).end(), /answered 500/],
  ])('an answer with %s is refused', async ([, handler, pattern]) => {
    expect(await rig.cache().failure(web.route('/refused', handler))).toMatch(pattern);
  });

  test('is left to tofu where only it trusts the server', async () => {
    const SSL_CERT_DIR = rig.sandbox.makeDirectory('authorities');
    writeFileSync(join(SSL_CERT_DIR, 'ca.pem'), rig.trust.credentials['ca.pem']);
    const url = secureWeb.route('/to-git', forwardTo(rig.repository(one).address));
    expect(await rig.cache().failure(url)).toMatch(/certificate signed by unknown authority/);
    expect(await rig.cache().files(url, { env: { SSL_CERT_DIR } })).toEqual(one);
  });
});

describe.each([tofu, oldTofu])('a module registry with tofu $version', (tofu) => {
  test('gives the newest version that fits, and a poll downloads only a new one', async () => {
    const path = `/modules/acme/v${tofu.version.replaceAll('.', '')}/aws`;
    const guarded = (suffix: string, handler: Handler) =>
      secureWeb.route(path + suffix, requiring('Bearer t0ken', handler));
    const versions: { version: string }[] = [];
    const publish = (version: string) => {
      versions.push({ version });
      const archive = web.route(
        `${path}/${version}.zip`,
        file(zip({ 'in/main.tf': awkward['main.tf'], 'in/v': version })),
      );
      guarded(`/${version}/download`, forwardTo(`${archive}//in`));
    };
    secureWeb.route('/.well-known/terraform.json', json({ 'modules.v1': '/modules/' }));
    guarded('/versions', json({ modules: [{ versions }] }));
    for (const version of ['1.0.0', '2.0.0']) publish(version);
    const [cache, address] = [rig.cache(), secureWeb.host + path.replace('/modules', '')];
    const options = { ...withTofurc(`credentials "${secureWeb.host}" {\n  token = "t0ken"\n}`), tofu };

    const get = () => cache.get(`${address}?version=~> 1.0`, options);
    expect(await get()).toMatchObject({ revision: '1.0.0', files: { v: '1.0.0' } });
    await get();
    expect(web.requests(`GET ${path}`)).toHaveLength(1);
    publish('1.1.0');
    expect((await get()).files.v).toBe('1.1.0');

    await cache.get(`${address}?version=2.0.0`, options);
    const before = secureWeb.requests().length;
    expect((await cache.get(`${address}?version=2.0.0`, options)).revision).toBe('2.0.0');
    expect(secureWeb.requests()).toHaveLength(before);
    expect(await cache.failure(`${address}?version=2.0.0`, { ...rig.trust, tofu })).toContain('401');
    expect(await cache.failure(`${address}?version=3.0.0`, options)).toMatch(/no available version.*2\.0\.0/);
  });
});

describe('oci', () => {
  let registry: OciRegistry;
  beforeAll(async () => {
    registry = await startOciRegistry(rig.sandbox);
    const realm = secureWeb.route('/token', requiring(basic('me:s3cret'), json({ token: 'granted' })));
    secureWeb.route('/v2/', relayTo(registry.port));
    secureWeb.route('/v2/private/', requiring('Bearer granted', relayTo(registry.port), `Bearer realm="${realm}"`));
  });

  test.for(['public', 'private'])('a %s tag is followed without a download per poll', async (name) => {
    const [cache, address] = [rig.cache(), `oci://${secureWeb.host}/${name}/m//sub?tag=v1`];
    const login = `oci_credentials "${secureWeb.host}" {\n  username = "me"\n  password = "s3cret"\n}`;
    const options = name === 'private' ? withTofurc(login) : rig.trust;
    await registry.push(`${name}/m`, 'v1', awkward);
    expect(await cache.get(address, options)).toEqual(await cache.get(address, options));
    expect(secureWeb.requests(`GET /v2/${name}/m/blobs`)).toHaveLength(1);
    await registry.push(`${name}/m`, 'v1', { 'sub/main.tf': '2' });
    expect(await cache.files(address, options)).toEqual(two);
    if (name === 'private') expect(await cache.failure(address, rig.trust)).toMatch(/401|credential/);
  });

  test('a digest costs no request once it is here', async () => {
    const digest = await registry.push('pinned', 'latest', one);
    const [cache, address] = [rig.cache(), `oci://${secureWeb.host}/pinned?digest=${digest}`];
    await cache.get(address, rig.trust);
    const before = secureWeb.requests().length;
    expect(await cache.get(address, rig.trust)).toMatchObject({ revision: digest, files: one });
    expect(secureWeb.requests()).toHaveLength(before);
    expect(await cache.failure(address, { tofu: oldTofu })).toBe('oci:// needs tofu 1.10 or later, and this is 1.9.1');
  });
});

describe('s3', () => {
  let s3: S3Server;
  const keys = (secret = s3.secret) =>
    `?aws_access_key_id=${s3.keyId}&aws_access_key_secret=${secret}&region=eu-west-1`;
  beforeAll(async () => {
    s3 = await startS3(rig.sandbox);
    s3.put('bucket/m.zip', zip(one));
    s3.put('bucket/dir/main.tf', '1');
    s3.put('bucket/dir2/other.tf', '');
    secureWeb.route('/bucket', relayTo(s3.port));
    secureWeb.route('/bucket/', relayTo(s3.port));
  });

  test.for([tofu, oldTofu])('tofu $version gets an archive or a prefix over plain HTTP', async (tofu) => {
    const [cache, bucket] = [rig.cache(), `s3::http://127.0.0.1:${s3.port}/bucket`];
    const tree = await cache.get(`${bucket}/m.zip${keys()}`, { tofu });
    expect(tree.files).toEqual(one);
    expect(tree.remoteSource).not.toContain(s3.secret);
    expect(await cache.files(`${bucket}/dir/${keys()}`, { tofu })).toEqual(one);
    expect(await cache.failure(`${bucket}/empty/${keys()}`, { tofu })).toBe('there are no files at this address');
    const refusal = () => cache.failure(`${bucket}/m.zip${keys('mistaken')}`, { tofu });
    const message = await refusal();
    expect(message).toMatch(/SignatureDoesNotMatch/);
    expect(message).not.toContain('mistaken');
    expect(await refusal()).toBe(message);
  });

  test("the config's credentials file works over TLS, and a change is noticed", async () => {
    const [cache, address] = [rig.cache(), `s3::${secureWeb.origin}/bucket/changing.tgz`];
    const profile = `[default]\naws_access_key_id = ${s3.keyId}\naws_secret_access_key = ${s3.secret}\n`;
    const options = {
      env: { ...rig.trust.env, AWS_SHARED_CREDENTIALS_FILE: './aws.ini' },
      credentials: { ...rig.trust.credentials, 'aws.ini': profile },
    };
    for (const files of [one, two]) {
      s3.put('bucket/changing.tgz', tarGz(files));
      expect(await cache.files(address, options)).toEqual(files);
    }
    expect(await cache.failure(address, rig.trust)).toMatch(/credentials/);
    expect(await cache.failure(address.replace('tgz', 'tar'))).toMatch(/cannot be read over s3; use tar.gz or zip/);
  });
});
