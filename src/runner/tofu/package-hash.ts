import { createHash } from 'node:crypto';
import { open, readdir } from 'node:fs/promises';
import { join, relative } from 'node:path';

/** Go's "h1" hash of a directory, which is what a lock file has for an unpacked provider. */
export async function packageHash(directory: string): Promise<string> {
  const entries = await readdir(directory, { recursive: true, withFileTypes: true });
  const files = entries
    .filter((entry) => entry.isFile())
    .map((entry) => relative(directory, join(entry.parentPath, entry.name)));
  const summary = createHash('sha256');
  for (const file of files.sort()) summary.update(`${await fileHash(join(directory, file))}  ${file}\n`);
  return `h1:${summary.digest('base64')}`;
}

async function fileHash(path: string): Promise<string> {
  const hash = createHash('sha256');
  // One buffer for all reads. A stream would leave a provider's whole size as garbage.
  const buffer = Buffer.allocUnsafe(1 << 20);
  const file = await open(path);
  try {
    for (;;) {
      const { bytesRead } = await file.read(buffer);
      if (bytesRead === 0) return hash.digest('hex');
      hash.update(buffer.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
}
