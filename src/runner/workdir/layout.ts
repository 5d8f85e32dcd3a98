import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { messageOf } from '../../common/errors.ts';
import { namesIn } from '../system/files.ts';

const UID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/** Where things are under the work root. */
export class Layout {
  readonly root: string;

  constructor(root: string) {
    this.root = resolve(root);
  }

  /** This path ends up in users' state through `path.cwd`, so it can never change. */
  moduleDirectory(uid: string): string {
    return join(this.root, uid);
  }

  /** Holds, by UID, what we keep about each module directory and modules have no business seeing. */
  get privateRoot(): string {
    return join(this.root, 'private');
  }

  /** The UIDs that have a module directory or a private one. */
  async uids(): Promise<string[]> {
    const names = [...(await namesIn(this.root)), ...(await namesIn(this.privateRoot))];
    return [...new Set(names)].filter((name) => UID.test(name));
  }

  async checkWritable(): Promise<void> {
    try {
      await mkdir(this.privateRoot, { recursive: true, mode: 0o700 });
      await rm(await mkdtemp(join(this.privateRoot, 'probe-')), { recursive: true });
    } catch (cause) {
      const remedy = 'mount a writable volume there, or set XP_TF_DIR';
      throw new Error(`cannot write to the work root ${this.root} (${messageOf(cause)}); ${remedy}`, { cause });
    }
  }
}
