import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { archiveType, parseAddress, urlOf } from '../../src/common/module-address.ts';
import { proxyFor } from '../../src/common/proxy.ts';
import { blocksOf } from '../../src/runner/source/checks.ts';
import { metaAddress } from '../../src/runner/source/forwarding.ts';
import { formatLogin, parseLogins } from '../../src/runner/source/git-credentials.ts';
import { basicAuthorization, netrcLogin } from '../../src/runner/source/http.ts';
import { parseChecksum } from '../../src/runner/source/tarball.ts';
import { fluxReference } from '../../src/workspace/inputs/flux.ts';

const seeded = { seed: 1, numRuns: 200 };
const word = fc.stringMatching(/^[a-z][a-z0-9]{0,8}$/);

describe('addresses', () => {
  test.for([
    ['git::https://example.com:8443/r.git//a/b?ref=v1', 'git', 'https://example.com:8443/r.git?ref=v1', 'a/b'],
    ['git::https://example.com/r//./dir/', 'git', 'https://example.com/r', 'dir'],
    ['git::https://example.com/r?ref=a//b', 'git', 'https://example.com/r?ref=a//b', ''],
    ['git::ssh://me@example.com:2222/r', 'git', 'ssh://me@example.com:2222/r', ''],
    ['git::file:///srv/r//m', 'git', 'file:///srv/r', 'm'],
    ['git::/srv/r', 'git', 'file:///srv/r', ''],
    ['git://example.com/r', 'git', 'git://example.com/r', ''],
    ['https://github.com/o/r.git', 'https', 'https://github.com/o/r.git', ''],
    [' \thttp://example.com/m\r\n', 'http', 'http://example.com/m', ''],
    ['github.com/o/r', 'git', 'https://github.com/o/r.git', ''],
    ['github.com/o/r.git//dir?ref=v1', 'git', 'https://github.com/o/r.git?ref=v1', 'dir'],
    ['git::github.com/o/r/a//b', 'git', 'https://github.com/o/r.git', 'a/b'],
    ['gitlab.com/group/sub/r', 'git', 'https://gitlab.com/group/sub.git', 'r'],
    ['bitbucket.org/o/r', 'git', 'https://bitbucket.org/o/r.git', ''],
    ['git@example.com:o/r.git//m?ref=v1', 'git', 'ssh://git@example.com/o/r.git?ref=v1', 'm'],
    ['git::deploy@example.com:/srv/r', 'git', 'ssh://deploy@example.com/srv/r', ''],
    ['s3.amazonaws.com/b/k', 's3', 'https://s3.amazonaws.com/b/k', ''],
    ['s3-eu-west-1.amazonaws.com/b/k', 's3', 'https://s3-eu-west-1.amazonaws.com/b/k', ''],
    ['b.s3-eu-west-1.amazonaws.com/k', 's3', 'https://s3-eu-west-1.amazonaws.com/b/k', ''],
    ['b.s3.eu-west-1.amazonaws.com/k?version=1', 's3', 'https://s3-eu-west-1.amazonaws.com/b/k?version=1', ''],
    ['www.googleapis.com/storage/v1/b/k.zip#7', 'gcs', 'https://www.googleapis.com/storage/v1/b/k.zip#7', ''],
    ['hg::https://example.com/r?rev=1', 'hg', 'https://example.com/r?rev=1', ''],
    ['/modules//a', 'file', 'file:///modules', 'a'],
    ['oci://example.com/m//a?tag=v1', 'oci', 'oci://example.com/m?tag=v1', 'a'],
    ['acme/vpc/aws//modules/a?version=1.0.0', 'registry', 'acme/vpc/aws?version=1.0.0', 'modules/a'],
    ['example.com:8443/acme/vpc/aws', 'registry', 'example.com:8443/acme/vpc/aws', ''],
  ])('%s', ([text, ...expected]) => {
    const address = parseAddress(text);
    expect([address.getter, urlOf(address), address.subdir]).toEqual(expected);
  });

  test.for<[string, RegExp]>([
    [' ', /empty/],
    ['output "a" {\n}', /source: Inline/],
    ['./modules/a', /absolute path/],
    ['github.com/o', /not a URL/],
    ['ssh://git@example.com/r', /needs git::/],
    ['gs://bucket/m', /"gs" is not one of/],
    ['svn::https://example.com/r', /"svn" is not one of/],
    ['git::https://example.com/r//a/../..', /must not contain/],
    ['git::https://me:pass/word@example.com/r', /percent-encoding/],
  ])('%j is refused', ([text, pattern]) => {
    expect(() => parseAddress(text)).toThrow(pattern);
  });

  test.for([
    ['https://example.com/m.tar.gz//a?x=.zip', 'tar.gz'],
    ['https://example.com/m.gz', 'gz'],
    ['https://example.com/m.zip?archive=tgz', 'tgz'],
    ['https://example.com/m.zip?archive=false', undefined],
    ['https://example.zip', undefined],
    ['git::https://example.com/m.zip', undefined],
  ])('%s is an archive of type %s', ([text, type]) => {
    expect(archiveType(parseAddress(text))).toBe(type);
  });

  test('any text is refused without being quoted, or has a subdirectory that stays inside', () => {
    const pieces = [
      'git::',
      'https://',
      'github.com',
      'git@',
      'h.io',
      '/',
      '//',
      '..',
      '.',
      '?',
      ':',
      '@',
      '%',
      'S3CRET',
    ];
    const text = fc.array(fc.oneof(fc.constantFrom(...pieces), fc.string({ maxLength: 2 }))).map((all) => all.join(''));
    const property = fc.property(text, (address) => {
      let subdir: string;
      try {
        ({ subdir } = parseAddress(address));
      } catch (error) {
        return error?.constructor === Error && !/^(?!the protocol).*S3CRET/.test(error.message);
      }
      return !/^\/|(^|\/)\.\.(\/|$)/.test(subdir);
    });
    fc.assert(property, { ...seeded, numRuns: 2000 });
  });

  test('its parts come back as they were put together', () => {
    const property = fc.property(word, fc.array(word), fc.webQueryParameters(), (path, directories, query) => {
      const [location, subdir] = [`https://example.com/${path}`, directories.join('/')];
      expect(parseAddress(`git::${location}//${subdir}?${query}`)).toEqual({ getter: 'git', location, subdir, query });
    });
    fc.assert(property, seeded);
  });
});

describe('Flux references', () => {
  test.for([
    ['GitRepository::a/b', undefined, 'gitrepositories'],
    [' ocirepository::a/b\n', 'a', 'ocirepositories'],
    ['BUCKET::b', 'a', 'buckets'],
    ['ExternalArtifact::a/b', 'a', 'externalartifacts'],
  ])('%j in %s', ([address, namespace, plural]) => {
    const { resources, name } = fluxReference(address, namespace);
    expect(name).toEqual({ namespace: 'a', name: 'b' });
    expect(resources.map((each) => `${each.apiVersion.split('/')[1]} ${each.plural}`)).toEqual([
      `v1 ${plural}`,
      `v1beta2 ${plural}`,
    ]);
  });

  test.for(['a/b', 'HelmChart::a/b', 'Bucket::b', 'Bucket::a/b/c', 'Bucket::a/..'])('%s is refused', (address) => {
    expect(() => fluxReference(address, undefined)).toThrow('must be Kind::namespace/name');
  });

  test('a namespaced Workspace reaches no other namespace', () => {
    const property = fc.property(word, word, word, (own, other, name) => {
      fc.pre(own !== other);
      expect(fluxReference(`Bucket::${own}/${name}`, own).name).toEqual({ namespace: own, name });
      expect(() => fluxReference(`Bucket::${other}/${name}`, own)).toThrow('only its own namespace');
    });
    fc.assert(property, seeded);
  });
});

test('a login survives being written and read, among any other lines', () => {
  const text = fc.string({ unit: 'grapheme' });
  const property = fc.property(text, text, fc.string(), (username, password, other) => {
    const login = { origin: 'https://example.com:8443', username, password, path: '/a@b' };
    expect(parseLogins(`${other}\n${formatLogin(login)}`).at(-1)).toEqual(login);
  });
  fc.assert(property, seeded);
});

test('.netrc gives the entry of the host, or else the default', () => {
  const property = fc.property(word, word, fc.constantFrom(' ', '\t', '\r\n'), (login, password, gap) => {
    const netrc = ['# machine a.io\nmachine', 'a.io', 'login', login, 'password', password, 'default', 'login', 'd'];
    expect(netrcLogin(netrc.join(gap), new URL('https://a.io:1'))).toBe(basicAuthorization(login, password));
    expect(netrcLogin(netrc.join(gap), new URL('https://b.io'))).toBe(basicAuthorization('d', ''));
  });
  fc.assert(property, seeded);
});

test('a checksum is known by its length, and must agree with its name', () => {
  const sizes = fc.constantFrom(['md5', 16], ['sha1', 20], ['sha256', 32], ['sha512', 64]);
  const property = fc.property(sizes, fc.uint8Array({ minLength: 64 }), ([algorithm, size], bytes) => {
    const hex = Buffer.from(bytes).toString('hex', 0, size);
    for (const text of [hex.toUpperCase(), `${algorithm}:${hex}`])
      expect(parseChecksum(text)).toEqual({ algorithm, hex });
    for (const text of [`${hex}0`, `blake3:${hex}`]) expect(() => parseChecksum(text)).toThrow('the checksum is not');
  });
  fc.assert(property, seeded);
});

test('the meta tag is found among others, however it is quoted', () => {
  const property = fc.property(fc.webUrl(), fc.constantFrom('"', "'", ''), (url, quote) => {
    const content = url.replaceAll('&', '&amp;').replaceAll("'", '&#39;');
    const tag = `<META name=${quote}terraform-get${quote} content=${quote}${content}${quote} />`;
    expect(metaAddress(`<meta name="other" content="x">${tag}`)).toBe(url);
  });
  fc.assert(property, seeded);
});

test('a token is read from its own block of a CLI configuration', () => {
  const property = fc.property(fc.stringMatching(/^[\w{}=. ]*$/), (token) => {
    const config = `oci_credentials "a.io" { token = "x" }\n# credentials "b.io" {}\ncredentials "a.io" {\r\n token = "${token}"\r\n}`;
    expect([...blocksOf(config, 'credentials')]).toEqual([['a.io', new Map([['token', token]])]]);
  });
  fc.assert(property, seeded);
});

describe('proxies', () => {
  test.for<[string, string, boolean]>([
    ['https://a.io', '', true],
    ['http://a.io', '', false],
    ['https://127.0.0.2', '', false],
    ['https://a.io', '*', false],
    ['https://x.a.io', 'b.io, A.io', false],
    ['https://xa.io', 'a.io', true],
    ['https://a.io', '.a.io', true],
    ['https://a.io', 'a.io:443', false],
    ['https://192.0.2.7', '192.0.2.0/24', false],
  ])('%s with no_proxy=%j: %s', ([url, no_proxy, isProxied]) => {
    expect(proxyFor(new URL(url), { HTTPS_PROXY: 'p:1', no_proxy })).toBe(isProxied ? 'http://p:1' : undefined);
  });

  test('no list of exceptions makes it throw', () => {
    const list = fc.oneof(
      fc.string(),
      fc.tuple(fc.ipV6(), fc.nat(200)).map((range) => range.join('/')),
    );
    fc.assert(
      fc.property(list, (NO_PROXY) => void proxyFor(new URL('https://a.io'), { HTTPS_PROXY: 'p', NO_PROXY })),
      seeded,
    );
  });
});
