import { lstat, realpath, rm, rmdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { ifPresent, isWithin } from '../system/files.ts';

/** Whether the path, or as much of it as exists, is inside `root` once symbolic links are followed. */
export async function holds(root: string, path: string): Promise<boolean> {
  if (!isWithin(root, path)) return false;
  if (path === root) return true;
  const real = await ifPresent(realpath(path));
  if (real) return isWithin(await realpath(root), real);
  const isDanglingLink = await ifPresent(lstat(path));
  return !isDanglingLink && holds(root, dirname(path));
}

/** Removes a file or link, and the directories that this leaves empty. */
export async function removeInside(root: string, path: string): Promise<void> {
  const target = join(root, path);
  if (!(await holds(root, dirname(target)))) return;
  const present = await ifPresent(lstat(target));
  if (!present || present.isDirectory()) return;
  await rm(target);
  try {
    for (let parent = dirname(target); parent !== root; parent = dirname(parent)) await rmdir(parent);
  } catch {
    // The first directory that is not empty ends it.
  }
}
