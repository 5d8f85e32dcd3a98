import { createHash } from 'node:crypto';
import { createReadStream, createWriteStream } from 'node:fs';
import { chmod, readFile, rename, rm } from 'node:fs/promises';
import { basename } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { extractMember } from './archive.ts';
import type { Release } from './pins.ts';

const downloadTimeoutMs = 15 * 60_000;

/** Writes a release's executable to `destination`, once the download has matched its published checksum. */
export async function downloadRelease(release: Release, destination: string): Promise<void> {
  const fileName = basename(release.url);
  const checksums = `${destination}.sha256`;
  const download = `${destination}.${fileName}`;

  await save(release.checksumsUrl, checksums);
  const expected = findChecksum(await readFile(checksums, 'utf8'), fileName);
  if (!expected) throw new Error(`cannot verify ${release.url}: ${release.checksumsUrl} has no checksum for it`);

  await save(release.url, download);
  const actual = await sha256(download);
  if (actual !== expected) {
    throw new Error(`cannot verify ${release.url}: its SHA-256 is ${actual}, but ${expected} was published`);
  }

  if (release.member) await extractMember(download, release.member, destination);
  else await rename(download, destination);
  await chmod(destination, 0o755);
  await rm(download, { force: true });
}

function findChecksum(listing: string, fileName: string): string | undefined {
  for (const line of listing.split('\n')) {
    const [, digest, name = fileName] = /^([0-9a-f]{64})(?:\s+\*?(\S+))?$/i.exec(line.trim()) ?? [];
    if (digest && basename(name) === fileName) return digest.toLowerCase();
  }
  return undefined;
}

async function save(url: string, path: string): Promise<void> {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(downloadTimeoutMs) });
    if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
    await pipeline(response.body, createWriteStream(path));
  } catch (error) {
    // fetch says only "fetch failed", and keeps the reason in `cause`.
    const { message, cause } = error as Error;
    throw new Error(`cannot download ${url}: ${cause instanceof Error ? cause.message : message}`, { cause: error });
  }
}

async function sha256(path: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest('hex');
}
