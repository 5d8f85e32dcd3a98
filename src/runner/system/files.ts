import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { chmod, lstat, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative, sep } from 'node:path';
import { hasCode } from '../../common/errors.ts';

/** Turns "no such file" into undefined. Every other error stays one. */
export async function ifPresent<T>(access: Promise<T>): Promise<T | undefined> {
  try {
    return await access;
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR')) return undefined;
    throw error;
  }
}

export function readTextIfPresent(path: string): Promise<string | undefined> {
  return ifPresent(readFile(path, 'utf8'));
}

/** Opens the file only when it is read, and anew each time. */
export function contentOf(path: string): AsyncIterable<Buffer> {
  return {
    async *[Symbol.asyncIterator]() {
      yield* createReadStream(path);
    },
  };
}

export async function namesIn(directory: string): Promise<string[]> {
  return (await ifPresent(readdir(directory))) ?? [];
}

/** Readers see the old content or the new. A symbolic link at `path` is replaced, not followed. */
export async function replaceFile(path: string, content: string | Uint8Array | AsyncIterable<Buffer>): Promise<void> {
  const draft = join(dirname(path), `.draft-${randomUUID()}`);
  try {
    await writeFile(draft, content, { mode: 0o600, flag: 'wx' });
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
}

export async function removeAll(path: string): Promise<void> {
  const remove = (): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 2 });
  try {
    await remove();
  } catch (error) {
    if (!hasCode(error, 'EACCES', 'EPERM', 'ENOTEMPTY')) throw error;
    // Modules leave read-only directories behind, such as Go's module cache.
    await openUp(path);
    await remove();
  }
}

async function openUp(path: string): Promise<void> {
  if (!(await ifPresent(lstat(path)))?.isDirectory()) return;
  await ifPresent(chmod(path, 0o700));
  for (const name of await namesIn(path)) await openUp(join(path, name));
}

export function isWithin(directory: string, path: string): boolean {
  const way = relative(directory, path);
  return way !== '..' && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}
