import { readFile, stat } from 'node:fs/promises';
import { isAbsolute, resolve } from 'node:path';
import { sha256 } from '../../common/digest.ts';

const MAX_BYTES = 1 << 20;

/** What some variables mean to a program that runs in `directory`, for the key of a cache. */
export function meaningsOf(
  env: Readonly<Record<string, string>>,
  directory: string,
  counts: (name: string) => boolean,
): Promise<string[][]> {
  const names = Object.keys(env).filter(counts).sort();
  return Promise.all(names.map(async (name) => [name, await meaningOf(env[name] ?? '', directory)]));
}

/** A relative path reads the same for every Workspace and leads to a file of its own, so the hash of that file is used. */
async function meaningOf(value: string, directory: string): Promise<string> {
  if (!value || isAbsolute(value)) return value;
  const path = resolve(directory, value);
  const info = await stat(path).catch(() => undefined);
  if (!info) return value;
  return info.isFile() && info.size <= MAX_BYTES ? sha256(await readFile(path)) : path;
}
