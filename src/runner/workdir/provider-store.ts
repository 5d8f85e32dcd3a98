import { randomUUID } from 'node:crypto';
import { existsSync, renameSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, readlink, realpath, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { fingerprint } from '../../common/digest.ts';
import { hasCode } from '../../common/errors.ts';
import { unlessAborted } from '../../common/interruption.ts';
import { ifPresent, isWithin, namesIn, readTextIfPresent, removeAll } from '../system/files.ts';
import { lockedProviders } from '../tofu/lock-file.ts';
import { packageHash } from '../tofu/package-hash.ts';

export interface Installation {
  /** The `.terraform` directory. */
  dataDirectory: string;
  /** The text of the dependency lock file, or "". */
  lockFile: string;
  /** Hash of where providers come from. Without a checksum, a package is reused only for the same origin. */
  origin: string;
  /** Hash of the module. Of several first inits of one module, one downloads and the others wait for it. */
  module: string;
  signal: AbortSignal;
}

interface Entry {
  /** host/namespace/type/version/platform */
  path: string;
  /** The checksum as a lock file has it. */
  h1: string;
}

const PATH_DEPTH = 5;

/**
 * One copy of each provider package, shared by all Workspaces. tofu's own cache breaks when inits run at once,
 * and rewrites binaries that a plan is running. So each init gets a private cache with links into the store, and
 * what it downloads is moved into the store whole and never written again.
 */
export class ProviderStore {
  readonly #packages: string;
  readonly #staging: string;
  readonly #firstInstalls = new Map<string, Promise<unknown>>();
  /** For each running init, its private cache and the packages that it may link to. */
  readonly #inUse = new Map<string, Set<string>>();
  /** Packages that an init has linked to since the last eviction began. */
  readonly #linkedLately = new Set<string>();

  constructor(directory: string) {
    this.#packages = join(directory, 'packages');
    this.#staging = join(directory, 'staging');
  }

  /** Runs `init` with the environment that makes it use the store. */
  async install(installation: Installation, init: (env: Record<string, string>) => Promise<void>): Promise<void> {
    const key = fingerprint(installation.module, installation.origin);
    const first = this.#firstInstalls.get(key);
    if (first) await unlessAborted(first, installation.signal);
    const work = this.#install(installation, init);
    if (!first) this.#firstInstalls.set(key, headStart(work));
    await work;
  }

  /** Removes the packages that none of the `.terraform` directories links to. */
  async evict(findDataDirectories: () => Promise<string[]>): Promise<void> {
    this.#linkedLately.clear();

    const candidates = [
      ...(await namesIn(this.#packages)).map((id) => join(this.#packages, id)),
      ...(await namesIn(this.#staging)).map((name) => join(this.#staging, name)),
    ];
    const used = new Set<string>();
    for (const dataDirectory of await findDataDirectories()) {
      for (const installed of await linksUnder(join(dataDirectory, 'providers'), PATH_DEPTH)) {
        used.add(basename(dirname((await ifPresent(readlink(installed))) ?? '')));
      }
    }
    for (const [cache, ids] of this.#inUse) for (const name of [basename(cache), ...ids]) used.add(name);
    const unused = candidates.filter(
      (path) => !used.has(basename(path)) && !this.#linkedLately.has(basename(path)) && existsSync(path),
    );
    // Moved with no await between, so that no init starts on a package that is half gone.
    const doomed = unused.map((path) => {
      const target = join(this.#staging, `evicted-${randomUUID()}`);
      renameSync(path, target);
      return target;
    });
    // What is evicted has to be downloaded again.
    if (doomed.length > 0) this.#firstInstalls.clear();
    for (const path of doomed) await removeAll(path);
  }

  async #install(installation: Installation, init: (env: Record<string, string>) => Promise<void>): Promise<void> {
    await mkdir(this.#packages, { recursive: true });
    await mkdir(this.#staging, { recursive: true });
    const cache = join(await realpath(this.#staging), `init-${randomUUID()}`);
    this.#inUse.set(cache, new Set());
    try {
      await mkdir(cache);
      // tofu never removes the link to a version that it no longer uses, which would keep that one from eviction.
      for (const installed of await linksUnder(join(installation.dataDirectory, 'providers'), PATH_DEPTH))
        await rm(installed);
      await this.#offer(cache, installation);
      await init({ TF_PLUGIN_CACHE_DIR: cache, TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE: 'true' });
    } finally {
      await this.#adopt(cache, installation).finally(() => removeAll(cache).finally(() => this.#inUse.delete(cache)));
    }
  }

  /** Links only the packages that tofu will accept as they are. It would unpack over any other, through the link. */
  async #offer(cache: string, { lockFile, origin }: Installation): Promise<void> {
    const locked = lockedProviders(lockFile);
    for (const id of await namesIn(this.#packages)) {
      const directory = join(this.#packages, id);
      this.#inUse.get(cache)?.add(id);
      const text = await readTextIfPresent(join(directory, 'entry.json'));
      if (!text) continue;
      const { path, h1 } = JSON.parse(text) as Entry;
      const lock = locked.find(({ address }) => address === dirname(dirname(path)));
      const fits = lock
        ? lock.version === basename(dirname(path)) && lock.hashes.includes(h1)
        : (await namesIn(directory)).includes(`from-${origin}`);
      if (fits) await link(join(directory, 'package'), join(cache, path));
      else this.#inUse.get(cache)?.delete(id);
    }
  }

  /** Points the links that tofu made into the private cache at something that outlasts it. */
  async #adopt(cache: string, { dataDirectory, origin }: Installation): Promise<void> {
    const providers = join(dataDirectory, 'providers');
    for (const installed of await linksUnder(providers, PATH_DEPTH)) {
      if (!isWithin(cache, await readlink(installed))) continue;
      const real = await ifPresent(realpath(installed));
      if (!real) {
        await rm(installed);
        continue;
      }
      const target = isWithin(cache, real) ? await this.#publish(cache, real, origin) : real;
      await link(target, installed);
      this.#linkedLately.add(basename(dirname(target)));
    }
  }

  async #publish(cache: string, download: string, origin: string): Promise<string> {
    const entry: Entry = { path: relative(cache, download), h1: await packageHash(download) };
    const directory = join(this.#packages, fingerprint(entry));
    this.#inUse.get(cache)?.add(basename(directory));
    const draft = await mkdtemp(join(dirname(download), 'entry-'));
    await rename(download, join(draft, 'package'));
    await writeFile(join(draft, 'entry.json'), JSON.stringify(entry));
    await rename(draft, directory).catch((error: unknown) => {
      // Another init published the same package first.
      if (!hasCode(error, 'ENOTEMPTY', 'EEXIST')) throw error;
    });
    await writeFile(join(directory, `from-${origin}`), '');
    return join(directory, 'package');
  }
}

/** Settles when the work does, or once waiting for it costs more than a second download would. */
function headStart(work: Promise<unknown>): Promise<unknown> {
  return unlessAborted(work, AbortSignal.timeout(30_000)).catch(() => {});
}

async function link(target: string, path: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await rm(path, { force: true });
  await symlink(target, path);
}

async function linksUnder(directory: string, depth: number): Promise<string[]> {
  const entries = (await ifPresent(readdir(directory, { withFileTypes: true }))) ?? [];
  if (depth === 1) return entries.filter((entry) => entry.isSymbolicLink()).map(({ name }) => join(directory, name));
  const below = entries
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => linksUnder(join(directory, name), depth - 1));
  return (await Promise.all(below)).flat();
}
