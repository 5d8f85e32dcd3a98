import { join } from 'node:path';
import type { ModuleSpec } from '../protocol/module.ts';
import { readTextIfPresent, replaceFile } from '../system/files.ts';
import { LOCK_FILE, withoutChecksums } from '../tofu/lock-file.ts';
import { isSupplied } from './module-files.ts';
import type { RootModule } from './root-module.ts';

// The dependency lock file of a module, which the reconciler keeps so that a later pod selects the same providers.

const PLATFORM = `${process.platform}_${process.arch}`;

/** Empty if there is none. */
export async function readLockFile({ tofu }: RootModule): Promise<string> {
  return (await readTextIfPresent(join(tofu.directory, LOCK_FILE))) ?? '';
}

export function writeLockFile({ tofu }: RootModule, text: string): Promise<void> {
  return replaceFile(join(tofu.directory, LOCK_FILE), text);
}

export function isLockFileSupplied(module: RootModule): Promise<boolean> {
  return isSupplied(module, LOCK_FILE);
}

export async function restoreLockFile(module: RootModule): Promise<void> {
  const { lockFile } = module.spec;
  if (!lockFile || (await isLockFileSupplied(module))) return;
  await writeLockFile(module, lockFile.platform === PLATFORM ? lockFile.text : withoutChecksums(lockFile.text));
}

export async function newLockFile(module: RootModule): Promise<ModuleSpec['lockFile']> {
  const text = await readLockFile(module);
  const isNew = text && text !== module.spec.lockFile?.text && !(await isLockFileSupplied(module));
  return isNew ? { text, platform: PLATFORM } : undefined;
}
