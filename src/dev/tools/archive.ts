import { createWriteStream, existsSync } from 'node:fs';
import { basename } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { list } from 'tar';
import yauzl from 'yauzl';

/** Copies one file out of a .zip or .tar.gz. The archive's own paths never reach the disk. */
export async function extractMember(archive: string, member: RegExp, destination: string): Promise<void> {
  const extract = archive.endsWith('.zip') ? extractFromZip : extractFromTar;
  await extract(archive, member, destination);
  if (!existsSync(destination)) throw new Error(`cannot unpack ${basename(archive)}: no file matches ${member}`);
}

async function extractFromZip(archive: string, member: RegExp, destination: string): Promise<void> {
  const zip = await yauzl.openPromise(archive);
  for await (const entry of zip.eachEntry()) {
    if (entry.fileName.endsWith('/') || !member.test(basename(entry.fileName))) continue;
    await pipeline(await zip.openReadStreamPromise(entry), createWriteStream(destination));
    return;
  }
}

async function extractFromTar(archive: string, member: RegExp, destination: string): Promise<void> {
  let written: Promise<void> | undefined;
  await list({
    file: archive,
    onReadEntry(entry) {
      if (entry.type !== 'File' || !member.test(basename(entry.path))) return;
      written ??= pipeline(entry, createWriteStream(destination));
    },
  });
  await written;
}
