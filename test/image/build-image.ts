import { join, relative } from 'node:path';
import { execa } from 'execa';
import { OciLayout } from '../../package/oci.ts';
import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { currentInstallation, ensureTools, pins, projectRoot } from '../../src/dev/tools/index.ts';
import type { WebServer } from '../servers/web.ts';
import { makeBaseImages } from './base-images.ts';
import { buildahIn } from './buildah.ts';
import { serveTofuRelease } from './releases.ts';

export interface UnpackedImage {
  root: string;
  config: { Entrypoint: string[]; Cmd?: string[]; Env: string[]; User: string };
}

/** Builds the real Dockerfile into an OCI layout. */
export async function buildDockerfile(sandbox: Sandbox, web: WebServer, image: string): Promise<void> {
  const buildah = buildahIn(sandbox);
  const tools = await ensureTools(['tofu', 'oldTofu']);
  const { arch } = currentInstallation().platform;
  for (const name of ['tofu', 'oldTofu'] as const) {
    const release = { version: pins[name].version, arch, executable: tools[name] };
    serveTofuRelease(web, sandbox.makeDirectory('release'), release);
  }
  const args = {
    ...(await makeBaseImages(buildah)),
    TOFU_RELEASES: web.origin,
    // conda-forge has none of the versions that the image ships.
    TOFU_VERSION: pins.tofu.version,
    OTHER_TOFU_VERSIONS: pins.oldTofu.version,
  };
  const { stdout: npmCache } = await execa('npm', ['config', 'get', 'cache']);
  await buildah(
    'build',
    '--pull-never',
    `--volume=${npmCache}:/root/.npm`,
    ...Object.entries(args).map(([name, value]) => `--build-arg=${name}=${value}`),
    `--tag=oci:${image}`,
    projectRoot,
  );
}

/** Builds the image, packages it, and unpacks the package, since that is what Crossplane runs. */
export async function buildImage(sandbox: Sandbox, web: WebServer): Promise<UnpackedImage> {
  const buildah = buildahIn(sandbox);
  const [image, packages] = [sandbox.path('image'), sandbox.path('packages')];
  await buildDockerfile(sandbox, web, image);
  await execa('npm', ['run', 'package', '--', '--image', image, '--output', packages], { cwd: projectRoot });

  const xpkg = join(packages, 'provider');
  const [packaged] = await new OciLayout(xpkg).images();
  // buildah names the image after this path, and refuses the capitals in the sandbox's.
  const container = await buildah('from', '--quiet', `oci:${relative(sandbox.directory, xpkg)}`);
  const root = await buildah('mount', container);
  return { root, config: packaged?.config.config as UnpackedImage['config'] };
}
