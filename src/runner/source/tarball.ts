import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { lstat, mkdir, open, symlink } from 'node:fs/promises';
import { dirname, isAbsolute, join } from 'node:path';
import { Decompress } from 'fzstd';
import { extract, Parser, type ReadEntry } from 'tar';
import { hasCode, wrapError } from '../../common/errors.ts';
import { ifPresent } from '../system/files.ts';
import { type Limits, tooLarge, tooManyFiles } from './limits.ts';
import type { Job } from './origin.ts';

export interface Checksum {
  algorithm: string;
  hex: string;
}

const HEX_LENGTHS: Record<string, number> = { md5: 32, sha1: 40, sha256: 64, sha384: 96, sha512: 128 };
const PLAIN_ENTRIES = ['File', 'OldFile', 'ContiguousFile', 'Directory', 'SymbolicLink', 'Link'];

/** `algorithm:hex`, or hex alone, whose length then tells the algorithm. */
export function parseChecksum(text: string): Checksum {
  const [, named, hex = ''] = text.toLowerCase().match(/^(?:(\w+):)?([\da-f]+)$/) ?? [];
  const algorithm = Object.keys(HEX_LENGTHS).find((name) => HEX_LENGTHS[name] === hex.length);
  if (algorithm && (named ?? algorithm) === algorithm) return { algorithm, hex };
  throw new Error(`the checksum is not ${Object.keys(HEX_LENGTHS).join(', ')} in hex`);
}

/** Saves a tar archive, plain or compressed, and unpacks it only once all of it has been found sound. */
export async function unpackTarball(
  content: AsyncIterable<Buffer>,
  { checksum, zstd }: { checksum: Checksum | undefined; zstd?: boolean },
  job: Job,
): Promise<string> {
  let file = join(job.directory, 'archive');
  await save(content, file, job);
  if (checksum) await verify(file, checksum);
  if (zstd) {
    const packed = file;
    file = join(job.directory, 'decompressed');
    await wrapError('cannot read the archive', () => save(unzstd(packed), file, job));
  }
  const outsideLinks = await inspect(file, job);
  const directory = join(job.directory, 'files');
  await mkdir(directory);
  const filter = (path: string): boolean => !job.signal.aborted && !outsideLinks.has(path);
  await wrapError('cannot unpack the archive', () =>
    extract({ file, cwd: directory, strict: true, preserveOwner: false, filter }),
  );
  job.signal.throwIfAborted();
  await wrapError('cannot unpack the archive', () => addLinks(directory, outsideLinks));
  return directory;
}

/** Last, and only in real directories, so that nothing is written through them. */
async function addLinks(root: string, links: ReadonlyMap<string, string>): Promise<void> {
  for (const [path, target] of links) {
    let parent = root;
    for (const name of dirname(path).split('/')) {
      parent = join(parent, name);
      const present = await ifPresent(lstat(parent));
      if (!present) await mkdir(parent);
      else if (!present.isDirectory()) throw new Error(`its entry "${path}" leads outside the module`);
    }
    await symlink(target, join(root, path));
  }
}

async function save(content: AsyncIterable<Uint8Array>, path: string, { limits, signal }: Job): Promise<void> {
  const file = await open(path, 'wx');
  let bytes = 0;
  try {
    for await (const chunk of content) {
      signal.throwIfAborted();
      bytes += chunk.length;
      if (bytes > limits.bytes) throw tooLarge(limits);
      await file.appendFile(chunk);
    }
  } catch (error) {
    throw hasCode(error, 'ECONNRESET') ? new Error('the connection ended before the whole archive arrived') : error;
  } finally {
    await file.close();
  }
}

async function verify(file: string, { algorithm, hex }: Checksum): Promise<void> {
  const hash = createHash(algorithm);
  for await (const chunk of createReadStream(file)) hash.update(chunk);
  const actual = hash.digest('hex');
  if (actual !== hex) throw new Error(`the archive has the checksum ${algorithm}:${actual}, not ${hex}`);
}

async function* unzstd(file: string): AsyncGenerator<Uint8Array> {
  const output: Uint8Array[] = [];
  const decoder = new Decompress((chunk) => output.push(chunk));
  // Small bites, since four bytes can stand for 128 KiB.
  for await (const chunk of createReadStream(file, { highWaterMark: 1024 })) {
    decoder.push(chunk);
    yield* output.splice(0);
  }
  decoder.push(new Uint8Array(), true);
  yield* output;
}

/** Returns the targets of the symbolic links that lead outside, by path. */
async function inspect(file: string, { limits, signal }: Job): Promise<Map<string, string>> {
  const outsideLinks = new Map<string, string>();
  const total = { files: 0, bytes: 0 };
  let refusal: Error | undefined;
  const parser = new Parser({ strict: true });
  parser.on('error', ({ message }: Error) => {
    refusal ??= new Error(`cannot read the archive: ${message}`);
  });
  parser.on('entry', (entry: ReadEntry) => {
    total.files++;
    total.bytes += entry.size;
    refusal ??= objectionTo(entry, total, limits);
    const { type, path, linkpath = '' } = entry;
    if (type === 'SymbolicLink' && (isAbsolute(linkpath) || leadsOutside(join(path, '..', linkpath))))
      outsideLinks.set(path, linkpath);
    entry.resume();
  });
  // The parser works synchronously, so its verdict is in when each call returns.
  for await (const chunk of createReadStream(file, { highWaterMark: 16 * 1024, signal })) {
    parser.write(chunk);
    if (refusal) throw refusal;
  }
  parser.end();
  if (refusal) throw refusal;
  return outsideLinks;
}

function leadsOutside(path: string): boolean {
  return isAbsolute(path) || path.split('/').includes('..');
}

function objectionTo(entry: ReadEntry, total: { files: number; bytes: number }, limits: Limits): Error | undefined {
  const { path, type, linkpath = '' } = entry;
  if (leadsOutside(path) || (type === 'Link' && leadsOutside(linkpath))) {
    return new Error(`the archive's entry "${path}" leads outside the module`);
  }
  if (!PLAIN_ENTRIES.includes(type)) return new Error(`"${path}" is not a file, a directory or a link`);
  if (total.bytes > limits.bytes) return tooLarge(limits);
  return total.files > limits.files ? tooManyFiles(limits) : undefined;
}
