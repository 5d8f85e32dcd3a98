import { createHash } from 'node:crypto';
import { createReadStream, type Dirent, lstatSync } from 'node:fs';
import { chmod, lstat, readdir, readlink } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { listSome } from '../../common/text.ts';
import { ifPresent, namesIn, removeAll } from '../system/files.ts';
import { type Limits, tooLarge, tooManyFiles } from './limits.ts';

const MAX_LINK_HOPS = 40;
const STATS_PER_TURN = 200;
const COARSEST_TICK_MS = 2000;
const REPOSITORY_FILES = ['.git', '.hg'];

/** In a fixed order, without following links. What vanishes meanwhile is passed over. */
async function* walk(directory: string): AsyncGenerator<[path: string, entry: Dirent]> {
  const entries = (await ifPresent(readdir(directory, { withFileTypes: true }))) ?? [];
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const path = join(directory, entry.name);
    yield [path, entry];
    if (entry.isDirectory()) yield* walk(path);
  }
}

export async function checkSize(directory: string, limits: Limits): Promise<void> {
  let [files, bytes] = [0, 0];
  for await (const [path, entry] of walk(directory)) {
    if (entry.isFile()) bytes += (await ifPresent(lstat(path)))?.size ?? 0;
    if (bytes > limits.bytes) throw tooLarge(limits);
    if (++files > limits.files) throw tooManyFiles(limits);
  }
}

export async function tidy(directory: string): Promise<void> {
  await chmod(directory, 0o755);
  for await (const [path, entry] of walk(directory)) {
    // A repository's own files differ from one download to the next, and can hold its password.
    if (REPOSITORY_FILES.includes(entry.name)) await removeAll(path);
    // An archive can bring a read-only directory, which could never be emptied.
    else if (entry.isDirectory()) await chmod(path, 0o755);
  }
}

export async function digestOf(directory: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const [path, entry] of walk(directory)) {
    hash.update(`\0${relative(directory, path)}\0`);
    if (entry.isSymbolicLink()) hash.update(`link\0${await readlink(path)}`);
    if (!entry.isFile()) continue;
    const { mode, size } = await lstat(path);
    hash.update(`file\0${mode & 0o100}\0${size}\0`);
    for await (const chunk of createReadStream(path)) hash.update(chunk);
  }
  return `sha256:${hash.digest('hex')}`;
}

/**
 * Changes whenever a file, or anything in a directory, does. It reads no content. Undefined just after a change, since
 * another within the same tick of the file system's clock would not show.
 */
export async function stampOf(path: string, signal: AbortSignal): Promise<string | undefined> {
  const hash = createHash('sha256');
  const pending = [path];
  let changedAt = 0;
  for (const [index, next] of pending.entries()) {
    // Asynchronous calls cost five times as much, and this runs at each check.
    if (index % STATS_PER_TURN === STATS_PER_TURN - 1) await nextTurn(undefined, { signal });
    const info = lstatSync(next, { throwIfNoEntry: false });
    if (!info) return undefined;
    hash.update(`${next}\0${info.ino} ${info.mode} ${info.size} ${info.mtimeMs} ${info.ctimeMs}\0`);
    changedAt = Math.max(changedAt, info.ctimeMs);
    if (!info.isDirectory()) continue;
    for (const name of (await namesIn(next)).sort())
      if (!REPOSITORY_FILES.includes(name)) pending.push(`${next}/${name}`);
  }
  return Math.abs(Date.now() - changedAt) > COARSEST_TICK_MS ? hash.digest('hex') : undefined;
}

/** The one directory that `subdir` names, where `*` and `[...]` match as in a shell. Links are not entered. */
export async function findSubdirectory(root: string, subdir: string): Promise<string> {
  let matches = [root];
  for (const part of subdir.split('/').filter(Boolean)) {
    const pattern = globPattern(part);
    const parents = matches;
    matches = [];
    for (const parent of parents) {
      const directories = (await readdir(parent, { withFileTypes: true })).filter((entry) => entry.isDirectory());
      const named = directories.filter(({ name }) => name === part || pattern?.test(name));
      matches.push(...named.map(({ name }) => join(parent, name)));
    }
  }
  const [match, ...others] = matches;
  if (match === undefined) throw new Error(`the module has no directory "${subdir}"`);
  if (others.length === 0) return match;
  const names = matches.map((path) => relative(root, path)).sort();
  throw new Error(`"${subdir}" matches more than one directory: ${listSome(names)}`);
}

function globPattern(part: string): RegExp | undefined {
  const [first = '', ...rest] = part.replace(/[.+(){}|$\\]|(?<!\[)\^/g, '\\$&').split(/\*+/);
  const last = rest.pop();
  // A lookahead is never tried again, which keeps a pattern of many stars from taking years.
  const middle = rest.map((text, index) => `(?=(.*?${text}))(?:\\${index + 1})`).join('');
  try {
    return new RegExp(`^${first}${middle}${last === undefined ? '' : `.*${last}`}$`, 's');
  } catch {
    return undefined;
  }
}

/** The links that could not be copied elsewhere and mean the same. It refuses devices, pipes and sockets. */
export async function linksLeadingOutside(root: string): Promise<string[]> {
  const links: string[] = [];
  for await (const [path, entry] of walk(root)) {
    if (entry.isFile() || entry.isDirectory()) continue;
    const name = relative(root, path);
    if (!entry.isSymbolicLink()) throw new Error(`"${name}" is not a file, a directory or a link`);
    if (!(await staysWithin(root, path))) links.push(name);
  }
  return links;
}

/** Follows the link a step at a time. realpath fails on a dangling one, and allows a way out and back in. */
async function staysWithin(root: string, link: string): Promise<boolean> {
  const steps = relative(root, link).split('/');
  let at = root;
  let hops = 0;
  for (let step = steps.shift(); step !== undefined; step = steps.shift()) {
    if (step === '..' && at === root) return false;
    at = join(at, step);
    if (!(await ifPresent(lstat(at)))?.isSymbolicLink()) continue;
    const target = await readlink(at);
    if (isAbsolute(target) || ++hops > MAX_LINK_HOPS) return false;
    steps.unshift(...target.split('/'));
    at = dirname(at);
  }
  return true;
}
