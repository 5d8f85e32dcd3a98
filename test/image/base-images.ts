// Stand-ins for the Dockerfile's base images, made without a container registry.
import {
  copyFileSync,
  cpSync,
  existsSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { currentInstallation } from '../../src/dev/tools/index.ts';
import { ensurePackagingTool } from '../package/tools.ts';
import type { Buildah } from './buildah.ts';

const suite = 'trixie';

/** Returns the build arguments that name them. */
export async function makeBaseImages(buildah: Buildah): Promise<{ BASE_IMAGE: string; NODE_IMAGE: string }> {
  const images = { BASE_IMAGE: 'localhost/debian', NODE_IMAGE: 'localhost/node' };
  const container = await buildah('from', 'scratch');
  const root = await buildah('mount', container);
  await execa('cp', ['--archive', `${await ensureDebian()}/.`, root]);
  await buildah('config', '--env', 'PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', container);

  // conda's node needs the libraries of its prefix, so both images have the prefix, and node is a launcher.
  const node = realpathSync(await ensurePackagingTool('node'));
  const isConda = currentInstallation().conda !== undefined;
  if (isConda) await execa('cp', ['--archive', dirname(dirname(node)), join(root, 'opt/node')]);
  await buildah('commit', '--quiet', container, images.BASE_IMAGE);

  const launcher = join(root, 'usr/local/bin/node');
  if (isConda) writeFileSync(launcher, '#!/bin/bash\nexec /opt/node/bin/node "$@"\n', { mode: 0o755 });
  else copyFileSync(node, launcher);
  const npm = realpathSync((await execa('sh', ['-c', 'command -v npm'])).stdout);
  cpSync(dirname(dirname(npm)), join(root, 'opt/npm'), { recursive: true });
  symlinkSync('/opt/npm/bin/npm-cli.js', join(root, 'usr/local/bin/npm'));
  // The checkout's own `npm ci` has filled the cache that the build mounts.
  await buildah('config', '--env', 'npm_config_offline=true', container);
  await buildah('commit', '--quiet', '--rm', container, images.NODE_IMAGE);
  return images;
}

/** Kept in .tools, since it takes minutes. */
async function ensureDebian(): Promise<string> {
  const directory = join(currentInstallation().directory, `debian-${suite}`);
  if (existsSync(directory)) return directory;
  const partial = `${directory}.partial`;
  await execa('rm', ['-rf', '--one-file-system', partial]);
  await execa('debootstrap', ['--variant=minbase', suite, partial]);
  rmSync(join(partial, 'var/cache/apt'), { recursive: true });
  renameSync(partial, directory);
  return directory;
}
