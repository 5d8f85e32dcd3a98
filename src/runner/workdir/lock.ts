import { lstat, lutimes, readlink, rm, symlink } from 'node:fs/promises';
import { hasCode, messageOf } from '../../common/errors.ts';
import { every } from '../../common/timers.ts';
import type { ProcessIdentity } from '../protocol/run.ts';
import { ifPresent } from '../system/files.ts';
import { hasEnded } from '../system/liveness.ts';

const TOUCHES_BEFORE_STALE = 6;

export interface LockOptions {
  holder: ProcessIdentity;
  /** How long a holder that we cannot see may go without a sign of life. */
  staleMs: number;
}

/**
 * Keeps two pods that share a volume out of one directory. Node has no flock, so the lock is a symbolic link, which is
 * made in one step and names its holder. Lock libraries go by age alone, and would make every restart wait.
 */
export class DirectoryLock {
  readonly #path: string;
  readonly #holder: string;
  readonly #released = new AbortController();

  /** Undefined if another session has it. */
  static async acquire(path: string, options: LockOptions): Promise<DirectoryLock | undefined> {
    if (await isAbandoned(path, options)) await rm(path, { force: true });
    const holder = JSON.stringify(options.holder);
    try {
      await symlink(holder, path);
    } catch (error) {
      if (hasCode(error, 'EEXIST')) return undefined;
      // Node's message quotes the link's target, which means nothing to a user.
      throw new Error(messageOf(error).replace(`'${holder}' -> `, ''), { cause: error });
    }
    return new DirectoryLock(path, holder, options.staleMs);
  }

  private constructor(path: string, holder: string, staleMs: number) {
    this.#path = path;
    this.#holder = holder;
    void every(staleMs / TOUCHES_BEFORE_STALE, this.#released.signal, () => lutimes(path, new Date(), new Date()));
  }

  /** `cleanUp` runs first, unless this process was frozen for so long that another has taken the lock. */
  async release(cleanUp: () => Promise<void>): Promise<void> {
    this.#released.abort();
    if ((await ifPresent(readlink(this.#path))) !== this.#holder) return;
    try {
      await cleanUp();
    } finally {
      await rm(this.#path, { force: true });
    }
  }
}

async function isAbandoned(path: string, { holder: self, staleMs }: LockOptions): Promise<boolean> {
  const link = await ifPresent(lstat(path));
  const target = link && (await ifPresent(readlink(path)));
  if (!link || !target) return false;
  const holder = JSON.parse(target) as ProcessIdentity;
  return (await hasEnded(holder, self)) || Date.now() - link.mtimeMs > staleMs;
}
