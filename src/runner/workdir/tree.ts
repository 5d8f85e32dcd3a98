import { chmod, constants, copyFile, lstat, mkdir, readdir, readlink, rm, symlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { hasCode } from '../../common/errors.ts';
import { ifPresent } from '../system/files.ts';
import { holds } from './containment.ts';

/** What tofu keeps in the directory. A copy that someone committed by accident must never replace it. */
const KEPT_BY_TOFU = /^(\.terraform|terraform\.tfstate\.d|terraform\.tfstate(\.backup)?|errored\.tfstate)$/;

/** The files and links of a tree, as relative paths. */
export async function listTree(root: string, below = ''): Promise<string[]> {
  const files: string[] = [];
  for (const entry of await readdir(join(root, below), { withFileTypes: true })) {
    if (KEPT_BY_TOFU.test(entry.name)) continue;
    const path = join(below, entry.name);
    if (entry.isDirectory()) for (const file of await listTree(root, path)) files.push(file);
    else files.push(path);
  }
  return files;
}

export async function copyTree(from: string, to: string, files: string[]): Promise<void> {
  for (const directory of new Set(files.map((file) => dirname(file)))) {
    if (!(await holds(to, join(to, directory)))) throw new Error(`"${directory}" leads outside the module's directory`);
    await mkdir(join(to, directory), { recursive: true });
  }
  for (const file of files) {
    const [source, target] = [join(from, file), join(to, file)];
    await ifPresent(rm(target)).catch((error: unknown) => {
      throw hasCode(error, 'ERR_FS_EISDIR')
        ? new Error(`cannot write ${file}: the module has made a directory of that name`)
        : error;
    });
    const original = await lstat(source);
    if (original.isSymbolicLink()) {
      await symlink(await readlink(source), target);
    } else {
      await copyFile(source, target, constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL);
      if (!(original.mode & 0o200)) await chmod(target, original.mode | 0o200);
    }
  }
}
