import { readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { fingerprint } from '../../common/digest.ts';
import { type Address, archiveType, parameter, urlOf, withoutParameters } from '../../common/module-address.ts';
import { contentOf } from '../system/files.ts';
import { Access, type Offer } from './access.ts';
import { checkArchive, shortcut } from './checks.ts';
import { type HttpOptions, send, successful, textOf } from './http.ts';
import { checkLocalArchive } from './local.ts';
import type { Origin } from './origin.ts';
import { type Checksum, parseChecksum, unpackTarball } from './tarball.ts';

/** The formats that the original reads and tofu's installer does not. */
export const TAR_TYPES = ['tar', 'tar.zst', 'tzst'];

export function tarOrigin(address: Address, offer: Offer): Origin {
  const type = archiveType(address);
  if (!['http', 'https', 'file'].includes(address.getter)) {
    throw new Error(`a ${type} archive cannot be read over ${address.getter}; use tar.gz or zip`);
  }
  const access = new Access(offer, []);
  const url = new URL(urlOf(withoutParameters(address, 'archive', 'checksum')));
  const given = parameter(address, 'checksum');
  const pin = given?.startsWith('file:') ? undefined : given;
  return {
    key: fingerprint(address.getter, urlOf(address), access.key),
    pin,
    check: pin
      ? undefined
      : address.getter === 'file'
        ? checkLocalArchive(address)
        : shortcut(checkArchive, address, access),
    async download(job) {
      const options = { env: await access.environment(job.directory), signal: job.signal };
      const checksum = given === undefined ? undefined : await checksumOf(given, basename(url.pathname), options);
      const content = url.protocol === 'file:' ? contentOf(fileURLToPath(url)) : successful(await send(url, options));
      return { directory: await unpackTarball(content, { checksum, zstd: type !== 'tar' }, job) };
    },
  };
}

/** `file:<url>` names a listing in the GNU or the BSD style. */
async function checksumOf(given: string, name: string, options: HttpOptions): Promise<Checksum> {
  if (!given.startsWith('file:')) return parseChecksum(given);
  const url = new URL(given.slice('file:'.length), 'file:///');
  const listing = await (url.protocol === 'file:'
    ? readFile(fileURLToPath(url), 'utf8')
    : textOf(await send(url, options)));
  for (const line of listing.split('\n')) {
    const words = line.split(/[\s()*=]+/).filter(Boolean);
    const hex = words.find((word) => /^[\da-f]{32,}$/i.test(word));
    if (hex && (words.length === 1 || words.some((word) => basename(word) === name))) return parseChecksum(hex);
  }
  throw new Error(`the checksum file has no line for ${name}`);
}
