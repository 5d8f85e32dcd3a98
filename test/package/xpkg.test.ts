import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { execa } from 'execa';
import { Parser } from 'tar';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { type Descriptor, digestOf, type ImageConfig, mediaTypes, OciLayout } from '../../package/oci.ts';
import { buildXpkg, readStream } from '../../package/xpkg.ts';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { ensureTools, projectRoot } from '../../src/dev/tools/index.ts';
import { startOciRegistry } from '../servers/oci.ts';

interface PackageObject {
  apiVersion: string;
  kind: string;
  metadata: { name: string; annotations?: Record<string, string> };
  spec: { capabilities?: string[] };
}

const sandbox = new Sandbox();
afterAll(() => sandbox.dispose());

const stream = 'kind: Provider\n';
const settings = { Entrypoint: ['controller'], User: '2000:2000', Labels: { kept: 'yes' } };

/** Laid out as BuildKit does it: a nested index, which also lists an attestation. */
async function runtimeImage(...architectures: string[]): Promise<string> {
  const layout = new OciLayout(sandbox.makeDirectory('runtime'));
  const image = async (os: string, architecture: string): Promise<Descriptor> => {
    const tar = Buffer.alloc(1024 + 512 * (architecture === 'arm64' ? 1 : 0));
    const config = { os, architecture, config: settings, rootfs: { type: 'layers', diff_ids: [digestOf(tar)] } };
    const manifest = await layout.addJson(mediaTypes.manifest, {
      config: await layout.addJson(mediaTypes.config, config),
      layers: [await layout.add('application/vnd.docker.image.rootfs.diff.tar.gzip', gzipSync(tar))],
    });
    return { ...manifest, platform: { os, architecture } };
  };
  const manifests = await Promise.all([
    ...architectures.map((each) => image('linux', each)),
    image('unknown', 'unknown'),
  ]);
  await layout.setRoot(await layout.addJson(mediaTypes.index, { manifests }));
  return layout.directory;
}

/** What Crossplane does with an image: find the one annotated layer, and read the files in it. */
async function baseLayerFiles(directory: string, layers: Descriptor[]): Promise<Record<string, string>> {
  const annotated = layers.filter(({ annotations }) => annotations?.['io.crossplane.xpkg'] === 'base');
  expect(annotated).toEqual([layers.at(-1)]);
  const tar = gunzipSync(readFileSync(new OciLayout(directory).blobPath(annotated[0] as Descriptor)));
  expect(tar.length).toBeLessThan(200 * 2 ** 20);
  const files: Record<string, string> = {};
  await new Promise((resolve, reject) => {
    const parser = new Parser({ strict: true });
    parser.on('entry', (entry) => {
      const chunks: Buffer[] = [];
      entry.on('end', () => Object.assign(files, { [entry.path]: Buffer.concat(chunks).toString() }));
      entry.on('data', (chunk: Buffer) => chunks.push(chunk));
    });
    parser.on('end', resolve).on('error', reject).end(tar);
  });
  return files;
}

async function objectsOf(directory: string, layers: Descriptor[]): Promise<PackageObject[]> {
  const files = await baseLayerFiles(directory, layers);
  expect(Object.keys(files)).toEqual(['package.yaml']);
  return parseAllDocuments(files['package.yaml'] ?? '').map((document) => document.toJS());
}

describe('npm run package', () => {
  const output = sandbox.makeDirectory('xpkg');
  const provider = join(output, 'provider');
  let runtime: string;
  let digest: string | undefined;

  beforeAll(async () => {
    runtime = await runtimeImage('arm64', 'amd64');
    const args = ['run', '--silent', 'package', '--', '--image', runtime, '--output', output];
    const { stdout } = await execa('npm', args, { cwd: projectRoot });
    digest = /provider (sha256:\w+)/.exec(stdout)?.[1];
  });

  test('gives each platform one safe-start Provider, every CRD and nothing else', async () => {
    const crds = readdirSync(join(projectRoot, 'crds')).sort();
    const images = await new OciLayout(provider).images();
    expect(images.map(({ config }) => config.architecture)).toEqual(['amd64', 'arm64']);
    for (const { layers } of images) {
      const [meta, ...others] = await objectsOf(provider, layers);
      expect(meta).toMatchObject({ apiVersion: 'meta.pkg.crossplane.io/v1', kind: 'Provider' });
      expect(meta?.spec).toEqual({ capabilities: ['safe-start'] });
      for (const key of Object.keys(meta?.metadata.annotations ?? {})) {
        expect(key).toMatch(/^meta\.crossplane\.io\/(maintainer|source|license|description|readme)$/);
      }
      expect(others).toEqual(crds.map((name) => parse(readFileSync(join(projectRoot, 'crds', name), 'utf8'))));
      expect(new Set(others.map(({ kind }) => kind))).toEqual(new Set(['CustomResourceDefinition']));
    }
  });

  test('puts the composite into a Configuration with no runtime', async () => {
    const directory = join(output, 'configuration');
    const [image] = await new OciLayout(directory).images();
    expect(image?.layers).toHaveLength(1);
    const kinds = (await objectsOf(directory, image?.layers ?? [])).map(({ kind }) => kind);
    expect(kinds).toEqual(['Configuration', 'CompositeResourceDefinition', 'Composition']);
  });

  test("is still the controller's image", async () => {
    for (const { config, layers } of await new OciLayout(provider).images()) {
      expect(config.config).toMatchObject(settings);
      expect(layers.map(({ mediaType }) => mediaType)).toEqual([mediaTypes.layer, mediaTypes.layer]);
    }
  });

  test('passes the validation that Crossplane uses, and has the printed digest in a registry', async () => {
    const [{ crane }, { port }] = await Promise.all([ensureTools(['crane']), startOciRegistry(sandbox)]);
    const run = async (...args: string[]) =>
      (await execa(crane, args, { env: { HOME: sandbox.directory }, extendEnv: false })).stdout;
    const reference = `127.0.0.1:${port}/provider:v1.0.0`;
    await run('push', provider, reference);
    expect(await run('digest', reference)).toBe(digest);
    expect(await run('validate', '--remote', reference)).toContain('PASS');
    const config: ImageConfig = JSON.parse(await run('config', '--platform=linux/amd64', reference));
    expect(config.architecture).toBe('amd64');
  });

  test('gives the same digest elsewhere, later, and from one layout per platform', async () => {
    const again = await buildXpkg({
      stream: await readStream(['package/crossplane.yaml', 'crds'].map((path) => join(projectRoot, path))),
      runtimes: [await runtimeImage('amd64'), await runtimeImage('arm64')],
      output: sandbox.makeDirectory('again'),
    });
    expect(again).toBe(digest);
  });
});

describe('buildXpkg', () => {
  test('gives these bytes on every machine and Node version', async () => {
    expect(await buildXpkg({ stream, output: sandbox.makeDirectory('xpkg') })).toBe(
      'sha256:e4aad74a0a8db44a6e8fef07d8c33b682d4f0b7cb084943f029b4b8c373e2e6a',
    );
  });

  test('leaves one base layer when the image is already a package', async () => {
    const [first, output] = [sandbox.makeDirectory('first'), sandbox.makeDirectory('second')];
    await buildXpkg({ stream: 'old: true\n', runtimes: [await runtimeImage('amd64')], output: first });
    await buildXpkg({ stream, runtimes: [first], output });
    const [image] = await new OciLayout(output).images();
    expect(await baseLayerFiles(output, image?.layers ?? [])).toEqual({ 'package.yaml': stream });
    expect(Object.values(image?.config.config?.Labels ?? {})).toEqual(['yes', 'base']);
  });

  test('replaces an earlier package, but no other directory', async () => {
    const output = sandbox.makeDirectory('xpkg');
    await buildXpkg({ stream: 'old: true\n', output });
    await buildXpkg({ stream, output });
    expect(readdirSync(join(output, 'blobs/sha256'))).toHaveLength(3);
    writeFileSync(join(output, 'notes.txt'), '');
    await expect(buildXpkg({ stream, output })).rejects.toThrow('notes.txt is no part of an OCI layout');
    expect(existsSync(join(output, 'index.json'))).toBe(true);
  });

  test('refuses runtime images that it cannot use', async () => {
    const amd64 = await runtimeImage('amd64');
    const build = (runtimes: string[], output = sandbox.path('unused')) => buildXpkg({ stream, runtimes, output });
    await expect(build([sandbox.path('image.tar')])).rejects.toThrow('is not an OCI layout directory');
    await expect(build([await runtimeImage()])).rejects.toThrow('holds no image');
    await expect(build([amd64, amd64])).rejects.toThrow('a second image for linux/amd64');
    await expect(build([await runtimeImage('arm64', 's390x')])).rejects.toThrow('needs a linux/amd64 image');
    await expect(build([amd64], amd64)).rejects.toThrow('over its own runtime image');
  });
});
