import { lstat, readdir, realpath } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { LRUCache } from 'lru-cache';
import { fingerprint } from '../../common/digest.ts';
import { ifPresent, readTextIfPresent } from '../system/files.ts';
import { LOCK_FILE, lockedProviders } from '../tofu/lock-file.ts';
import { packageHash } from '../tofu/package-hash.ts';

/** An installed provider that the lock file names. */
export interface Package {
  address: string;
  directory: string;
  executable: string;
  bytes: number;
  /** The checksums that the lock file accepts. */
  lockedHashes: string[];
  /** Changes whenever one of its files is written or replaced. */
  stamp: string;
}

const PLATFORM = `${process.platform}_${process.arch === 'x64' ? 'amd64' : process.arch}`;
const MAX_REMEMBERED_HASHES = 4096;

/** None if one of them is missing or unusual. tofu then finds the providers itself, or says what is wrong. */
export async function lockedPackages(directory: string, dataDirectory: string): Promise<Package[]> {
  const lockFile = (await readTextIfPresent(join(directory, LOCK_FILE))) ?? '';
  const packages: Package[] = [];
  for (const { address, version, hashes: lockedHashes } of lockedProviders(lockFile)) {
    if (!version || lockedHashes.length === 0) return [];
    const installed = await inspect(join(dataDirectory, 'providers', address, version, PLATFORM), basename(address));
    if (!installed) return [];
    packages.push({ ...installed, address, lockedHashes });
  }
  return packages;
}

async function inspect(path: string, type: string): Promise<Omit<Package, 'address' | 'lockedHashes'> | undefined> {
  const directory = await ifPresent(realpath(path));
  if (!directory) return undefined;
  const names = (await readdir(directory, { recursive: true })).sort();
  const entries = await Promise.all(names.map(async (name) => ({ name, info: await lstat(join(directory, name)) })));
  const files = entries.filter(({ info }) => !info.isDirectory());
  // Neither the stamp nor the hash covers what a link leads to.
  if (!files.every(({ info }) => info.isFile())) return undefined;
  const prefix = `terraform-provider-${type}`;
  const program = files.find(({ name }) => name.startsWith(prefix) && /^([_.][^/]*)?$/.test(name.slice(prefix.length)));
  return (
    program && {
      directory,
      executable: join(path, program.name),
      bytes: files.reduce((sum, { info }) => sum + info.size, 0),
      stamp: fingerprint(files.map(({ name, info }) => [name, info.dev, info.ino, info.size, info.ctimeMs])),
    }
  );
}

/** tofu does not check a provider that it attaches to, so we do: once for as long as the files stay untouched. */
export class Verifier {
  readonly #hashes = new LRUCache<string, Promise<string>>({ max: MAX_REMEMBERED_HASHES });

  /** The package's hash, if the lock file accepts it. */
  async verify({ address, directory, stamp, lockedHashes }: Package): Promise<string> {
    const hashing = this.#hashes.get(stamp) ?? packageHash(directory);
    this.#hashes.set(stamp, hashing);
    const hash = await hashing.catch((error: unknown) => {
      this.#hashes.delete(stamp);
      throw error;
    });
    if (!lockedHashes.includes(hash)) throw new Error(`the package of ${address} does not match the lock file`);
    return hash;
  }
}
