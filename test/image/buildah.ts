import { execa } from 'execa';
import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';

export type Buildah = (...args: string[]) => Promise<string>;

/** Keeps its images in the sandbox. vfs and chroot need no kernel features, so it works inside a container too. */
export function buildahIn(sandbox: Sandbox): Buildah {
  const storage = ['--storage-driver=vfs', `--root=${sandbox.path('images')}`, `--runroot=${sandbox.path('run')}`];
  const env = { BUILDAH_ISOLATION: 'chroot', TMPDIR: sandbox.makeDirectory('buildah') };
  return async (...args) => (await execa('buildah', [...storage, ...args], { env, cwd: sandbox.directory })).stdout;
}

export async function checkPrerequisites(): Promise<void> {
  const { stdout } = await execa('sh', ['-c', 'for p in buildah debootstrap runc; do command -v $p; done; true']);
  if (process.getuid?.() !== 0 || stdout.split('\n').length < 3) {
    throw new Error('the image check needs root, and the Debian packages buildah, debootstrap and runc');
  }
}
