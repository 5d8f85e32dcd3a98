import { resolve } from 'node:path';
import { messageOf } from '../../common/errors.ts';
import { maskAddresses, type Redactor } from '../../common/masking/redactor.ts';
import { truncate } from '../../common/text.ts';
import type { ModuleSource } from '../protocol/module.ts';
import type { Binary } from '../tofu/binaries.ts';
import { fluxOrigin } from './flux.ts';
import { Jobs } from './jobs.ts';
import { LIMITS, type Limits } from './limits.ts';
import { locateRemote } from './remote.ts';
import { PackageStore } from './store.ts';

export interface SourceRequest {
  source: ModuleSource;
  /** The config's credential files by base name. */
  credentials: ReadonlyMap<string, Buffer>;
  /** The config's, on top of the process's. A Workspace's own never reaches a download, as in the original. */
  env: Record<string, string>;
  tofu: Binary;
  redactor: Redactor;
  signal: AbortSignal;
}

export interface Tree {
  /** The same id means the same files. */
  id: string;
  /** Never changes. `//subdir` is applied, and there is no `.git`. */
  directory: string;
  /** The links in it that lead outside, as relative paths. They must be neither copied nor followed. */
  outsideLinks: string[];
  /** A commit or a digest. */
  revision: string;
  /** The address, with credentials masked. */
  remoteSource: string;
}

const MAX_ERROR_LENGTH = 1000;

/** Turns module addresses into trees of files, which are shared by requests with the same address and credentials. */
export class Sources {
  readonly #jobs: Jobs;
  readonly #store: PackageStore;

  constructor(options: { directory: string; limits?: Partial<Limits> }) {
    this.#jobs = new Jobs(resolve(options.directory, 'jobs'), { ...LIMITS, ...options.limits });
    this.#store = new PackageStore(resolve(options.directory, 'packages'), this.#jobs);
  }

  /** Gives `work` the module as it is now. The tree is not collected while `work` runs. */
  async use<T>(request: SourceRequest, work: (tree: Tree) => Promise<T>): Promise<T> {
    const [tree, release] = await this.#acquire(request).catch(async (error: unknown) => {
      request.signal.throwIfAborted();
      await request.redactor.catchUp();
      throw new Error(truncate(request.redactor.mask(messageOf(error)), MAX_ERROR_LENGTH));
    });
    try {
      return await work(tree);
    } finally {
      release();
    }
  }

  /** Drops the trees whose id is not in the set, and what crashed downloads left. Safe beside running ones. */
  async collect(inUse: ReadonlySet<string>): Promise<void> {
    await this.#store.collect(inUse);
    await this.#jobs.removeDebris();
  }

  async #acquire(request: SourceRequest): Promise<[Tree, () => void]> {
    const { source, signal } = request;
    const { address } = source;
    if (source.kind === 'Flux') {
      const { artifact } = source;
      if ('problem' in artifact) throw new Error(artifact.problem);
      const [tree, release] = await this.#store.acquire(fluxOrigin(artifact), '', signal);
      return [{ ...tree, revision: artifact.revision, remoteSource: maskAddresses(artifact.url) }, release];
    }
    const { origin, subdir } = await locateRemote({ ...request, address }, this.#jobs);
    const [tree, release] = await this.#store.acquire(origin, subdir, signal);
    return [{ ...tree, remoteSource: maskAddresses(address.trim()) }, release];
  }
}
