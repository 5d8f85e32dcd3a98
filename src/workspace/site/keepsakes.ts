import { join } from 'node:path';
import { explain } from '../../errors.ts';
import { readTextIfPresent, replaceFile } from '../../files.ts';
import { canonicalJson, parseExact } from '../../json.ts';
import type { StoredRecord } from '../../state/store.ts';
import { keepInputs } from '../../state/transitions/applied.ts';
import type { Transition } from '../../state/transitions/transition.ts';
import { LOCK_FILE, withoutChecksums } from '../../tofu/lock-file.ts';
import type { Recollection } from '../inputs/references.ts';
import type { BareSite, Pass, Site } from '../pass.ts';
import { isSupplied } from './module.ts';

const PLATFORM = `${process.platform}_${process.arch}`;

/**
 * Stores what a later pod needs in order to run as this one does: the inputs that were read from other objects, and
 * the provider versions that tofu chose. Returns the change that makes the record name them.
 */
export async function keepsakesOf(pass: Pass, { directory, inputs }: Site): Promise<Transition> {
  const { value, blobs } = pass.record;
  const content = Buffer.from(canonicalJson(inputs.recollection));
  const blob = await explain('cannot keep the inputs', () => blobs.keep(content, value.inputs));
  const path = join(directory, LOCK_FILE);
  const text = await readTextIfPresent(path);
  const isNews = text && text !== value.lockFile?.text && !(await isSupplied(pass, inputs, path));
  return keepInputs({
    inputs: blob === value.inputs ? undefined : blob,
    lockFile: isNews ? { text, platform: PLATFORM } : undefined,
  });
}

export async function recallInputs({ value: { inputs }, blobs }: StoredRecord): Promise<Recollection> {
  const content = inputs && (await explain('cannot read the last applied inputs', () => blobs.get(inputs)));
  return content ? (parseExact(content.toString()) as Recollection) : {};
}

export async function restoreLockFile(pass: Pass, { directory, inputs }: BareSite): Promise<void> {
  const { lockFile } = pass.record.value;
  const path = join(directory, LOCK_FILE);
  if (!lockFile || (await isSupplied(pass, inputs, path))) return;
  await replaceFile(path, lockFile.platform === PLATFORM ? lockFile.text : withoutChecksums(lockFile.text));
}
