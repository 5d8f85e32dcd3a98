import { chmodSync, copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { execa } from 'execa';
import { digestOf, type Image, mediaTypes, OciLayout } from '../../package/oci.ts';
import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { buildProvider } from '../../src/dev/provider/build.ts';
import { buildDockerfile } from '../image/build-image.ts';
import { WebServer } from '../servers/web.ts';

/** The same programs under two digests, for an upgrade, and what holds a Pod's namespaces open. */
export const IMAGES = { first: 'localhost/provider:1', second: 'localhost/provider:2', pause: 'localhost/pause:1' };

/** Gives the path of an archive with `IMAGES`. If `built` has an image already, it only gets today's bundles. */
export async function archiveImages(sandbox: Sandbox, built = sandbox.path('built')): Promise<string> {
  const isReused = existsSync(join(built, 'index.json'));
  if (!isReused) {
    const web = await new WebServer().start();
    await buildDockerfile(sandbox, web, built).finally(() => web.stop());
  }
  const [source, layout] = [new OciLayout(built), new OciLayout(sandbox.makeDirectory('images'))];
  const [image] = await source.images();
  for (const layer of image.layers) await layout.copyFrom(source, layer);
  if (isReused) await addBundles(sandbox, layout, image);

  const variants = {
    [IMAGES.first]: {},
    [IMAGES.second]: { Labels: { upgraded: 'true' } },
    [IMAGES.pause]: { Entrypoint: ['sleep', 'infinity'] },
  };
  const manifests = [];
  for (const [name, change] of Object.entries(variants)) {
    const config = await layout.addJson(mediaTypes.config, {
      ...image.config,
      config: { ...image.config.config, ...change },
    });
    const manifest = { schemaVersion: 2, mediaType: mediaTypes.manifest, config, layers: image.layers };
    manifests.push({
      ...(await layout.addJson(mediaTypes.manifest, manifest)),
      annotations: { 'io.containerd.image.name': name },
    });
  }
  await layout.setRoot(manifests[0]);
  writeFileSync(join(layout.directory, 'index.json'), JSON.stringify({ schemaVersion: 2, manifests }));
  const archive = sandbox.path('images.tar');
  await execa('tar', [
    '--create',
    `--file=${archive}`,
    `--directory=${layout.directory}`,
    'oci-layout',
    'index.json',
    'blobs',
  ]);
  return archive;
}

async function addBundles(sandbox: Sandbox, layout: OciLayout, image: Image): Promise<void> {
  const [bundles, root] = [dirname(await buildProvider(sandbox.makeDirectory('dist'))), sandbox.makeDirectory('layer')];
  mkdirSync(join(root, 'usr/local/lib'), { recursive: true, mode: 0o755 });
  for (const name of ['crossplane-opentofu-provider', 'crossplane-opentofu-runner']) {
    const target = join(root, `usr/local/lib/${name}.mjs`);
    copyFileSync(join(bundles, `${name}.js`), target);
    chmodSync(target, 0o755);
  }
  await execa('tar', ['--create', `--file=${root}.tar`, `--directory=${root}`, 'usr']);
  const layer = readFileSync(`${root}.tar`);
  image.layers.push(await layout.add(mediaTypes.layer, gzipSync(layer)));
  image.config.rootfs.diff_ids.push(digestOf(layer));
  image.config.history?.push({});
}
