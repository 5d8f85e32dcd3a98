import { expect, test } from 'vitest';
import { readArtifact } from '../../src/workspace/inputs/flux.ts';
import { tarGz } from '../servers/archives.ts';
import { serveArtifact } from '../servers/flux.ts';
import { useRig } from './rig.ts';

const rig = useRig();
const address = 'GitRepository::a/b';
const from = (artifact) => ({ source: { kind: 'Flux', address, artifact } });

test('an artifact is downloaded once, and a spoiled successor is refused', async () => {
  const archive = tarGz({
    dir: { type: 'Directory', mode: 0o555 },
    'dir/x': '1',
    l: { type: 'SymbolicLink', linkpath: 'dir/x' },
  });
  const artifact = serveArtifact(rig.web, archive, 'main@sha1:abc');
  const cache = rig.cache();
  const tree = await cache.get(address, from(artifact));
  expect(tree).toMatchObject({
    revision: 'main@sha1:abc',
    remoteSource: artifact.url,
    files: { 'dir/x': '1', l: '1' },
  });
  expect(await cache.get(address, from(artifact))).toEqual(tree);
  expect(rig.web.requests('/artifacts')).toHaveLength(1);

  const { digest } = artifact;
  artifact.digest = `sha256:${'0'.repeat(64)}`;
  expect(await cache.failure(address, from(artifact))).toBe(
    `the archive has the checksum ${digest}, not ${'0'.repeat(64)}`,
  );
});

test.for<[string, () => Buffer, RegExp]>([
  ['is cut short', () => tarGz({ x: 'x'.repeat(9999) }).subarray(0, 80), /cannot read the archive/],
  ['is empty', () => Buffer.alloc(0), /cannot read the archive/],
  ['has an absolute path', () => tarGz({ [rig.sandbox.path('escaped')]: 'x' }), /leads outside the module/],
  [
    'writes through a link',
    () =>
      tarGz({
        a: { type: 'SymbolicLink', linkpath: '.' },
        'a/b': { type: 'SymbolicLink', linkpath: '..' },
        'b/x': 'x',
      }),
    /cannot unpack the archive|leads outside/,
  ],
])('an artifact that %s is refused', async ([, pack, pattern]) => {
  expect(await rig.cache().failure(address, from(serveArtifact(rig.web, pack(), 'r')))).toMatch(pattern);
});

test.for<[object | undefined, string]>([
  [undefined, 'GitRepository a/b does not exist, or Flux is not installed'],
  [{}, 'GitRepository a/b has no artifact yet'],
  [
    { status: { conditions: [{ type: 'Ready', status: 'False', message: 'no such branch' }] } },
    'GitRepository a/b has no artifact yet: no such branch',
  ],
  [{ status: { artifact: { url: 'unused' } } }, 'the artifact of GitRepository a/b has no digest'],
  [
    { status: { artifact: { url: 'unused', digest: 'blake3:00' } } },
    "the artifact of GitRepository a/b has a blake3 digest, which cannot be checked; run Flux's source-controller with --artifact-digest-algo=sha256",
  ],
])('%j is an error', async ([object, message]) => {
  // The API server's side is tested end to end.
  await expect(readArtifact({ get: async () => object }, address, undefined)).rejects.toThrow(new Error(message));
});
