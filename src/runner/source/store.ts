import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { fingerprint } from '../../common/digest.ts';
import { namesIn, removeAll } from '../system/files.ts';
import type { Jobs } from './jobs.ts';
import type { Job, Origin } from './origin.ts';
import { SharedWork } from './shared-work.ts';
import { checkSize, digestOf, findSubdirectory, linksLeadingOutside, tidy } from './tree-files.ts';

export interface StoredTree {
  id: string;
  directory: string;
  revision: string;
  outsideLinks: string[];
}

type Inspection = Pick<StoredTree, 'directory' | 'outsideLinks'>;

/** Called when the tree is no longer needed. */
type Release = () => void;

/**
 * Downloaded packages, each in a directory named for its origin's key and its revision. A tree is a package or a
 * subdirectory of one. Packages come and go by a synchronous rename, so nothing comes between a look and a move.
 */
export class PackageStore {
  readonly #packages: string;
  readonly #jobs: Jobs;
  readonly #downloads = new SharedWork<string>();
  /** What each origin's last download gave, and the version that its check had named. */
  readonly #revisions = new Map<string, { version: string; revision: string; name: string }>();
  /** By the id of the tree. */
  readonly #inspected = new Map<string, Inspection>();
  /** Prefixes of the names of packages that must stay. */
  readonly #holds = new Set<{ prefix: string }>();

  constructor(directory: string, jobs: Jobs) {
    this.#packages = directory;
    this.#jobs = jobs;
  }

  async acquire(origin: Origin, subdir: string, signal: AbortSignal): Promise<[StoredTree, Release]> {
    // Until the revision is known, any package of this origin may be the one.
    const hold = { prefix: origin.key };
    const release = (): void => void this.#holds.delete(hold);
    this.#holds.add(hold);
    try {
      const revision = await this.#currentRevision(origin, signal);
      const name = packageName(origin, revision);
      hold.prefix = name;
      const id = `${name}.${fingerprint(subdir)}`;
      return [{ id, revision, ...(await this.#inspect(id, name, subdir)) }, release];
    } catch (error) {
      release();
      throw error;
    }
  }

  async collect(inUse: ReadonlySet<string>): Promise<void> {
    const wanted = new Set([...inUse].map(packageOf));
    for (const name of await namesIn(this.#packages)) {
      const path = join(this.#packages, name);
      if (wanted.has(name) || [...this.#holds].some(({ prefix }) => name.startsWith(prefix))) continue;
      if (!existsSync(path)) continue;
      // Half a package must never be found under its name.
      const doomed = join(this.#packages, `removed-${randomUUID()}`);
      renameSync(path, doomed);
      for (const [key, known] of this.#revisions) if (known.name === name) this.#revisions.delete(key);
      for (const id of this.#inspected.keys()) if (packageOf(id) === name) this.#inspected.delete(id);
      await removeAll(doomed);
    }
  }

  async #currentRevision(origin: Origin, signal: AbortSignal): Promise<string> {
    const pinned = this.#stored(origin, origin.pin);
    if (pinned) return pinned;
    const check = origin.check?.bind(origin);
    const version = check ? await this.#jobs.run('check', signal, check) : origin.pin;
    const stored = this.#stored(origin, version);
    if (stored) return stored;
    return this.#downloads.join(fingerprint(origin.key, origin.selector, version), signal, (shared) =>
      this.#jobs.run('download', shared, (job) => this.#download(origin, version, job)),
    );
  }

  #stored(origin: Origin, version: string | undefined): string | undefined {
    if (version === undefined) return undefined;
    const key = selectionKey(origin);
    // The files may have changed between that check and its download, so the pair is dropped once the version moves.
    if (this.#revisions.get(key)?.version !== version) this.#revisions.delete(key);
    const candidates = [version, this.#revisions.get(key)?.revision];
    return candidates.find((revision) => revision && existsSync(join(this.#packages, packageName(origin, revision))));
  }

  async #download(origin: Origin, version: string | undefined, job: Job): Promise<string> {
    const download = await origin.download(job);
    await tidy(download.directory);
    await checkSize(job.directory, job.limits);
    const revision = download.revision ?? (await digestOf(download.directory));
    const name = packageName(origin, revision);
    const path = join(this.#packages, name);
    mkdirSync(this.#packages, { recursive: true, mode: 0o700 });
    if (!existsSync(path)) renameSync(download.directory, path);
    if (version !== undefined) this.#revisions.set(selectionKey(origin), { version, revision, name });
    return revision;
  }

  async #inspect(id: string, name: string, subdir: string): Promise<Inspection> {
    let inspection = this.#inspected.get(id);
    if (!inspection) {
      const directory = await findSubdirectory(join(this.#packages, name), subdir);
      inspection = { directory, outsideLinks: await linksLeadingOutside(directory) };
      this.#inspected.set(id, inspection);
    }
    return inspection;
  }
}

function packageName({ key }: Origin, revision: string): string {
  return `${key}-${fingerprint(revision)}`;
}

function selectionKey({ key, selector }: Origin): string {
  return fingerprint(key, selector);
}

function packageOf(id: string): string {
  return id.split('.')[0] ?? id;
}
