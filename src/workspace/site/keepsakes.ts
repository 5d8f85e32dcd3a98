import { join } from 'node:path';
import { sha256 } from '../../digest.ts';
import { explain } from '../../errors.ts';
import { readTextIfPresent, replaceFile } from '../../files.ts';
import { canonicalJson, parseExact } from '../../json.ts';
import { unlessOutage } from '../../kube/client.ts';
import type { Blobs } from '../../state/blobs.ts';
import type { Blob } from '../../state/record.ts';
import type { StoredRecord } from '../../state/store.ts';
import { keepInputs } from '../../state/transitions/applied.ts';
import type { Transition } from '../../state/transitions/transition.ts';
import { LOCK_FILE, withoutChecksums } from '../../tofu/lock-file.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { maskRecollection, type Recollection } from '../inputs/references.ts';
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
  return inputs ? explain('cannot read the last applied inputs', () => readInputs(blobs, inputs)) : {};
}

/** A plan shows the value that it replaces, which no Secret has any more. */
export async function maskFormerInputs({ record, redactor }: Pass, { recollection }: Inputs): Promise<void> {
  const { inputs, formerInputs = [] } = record.value;
  const hasChanged = inputs && inputs.sha256 !== sha256(canonicalJson(recollection));
  for (const blob of hasChanged ? [...formerInputs, inputs] : formerInputs)
    maskRecollection(redactor, (await readInputs(record.blobs, blob).catch(unlessOutage)) ?? {});
}

async function readInputs(blobs: Blobs, blob: Blob): Promise<Recollection> {
  return parseExact((await blobs.get(blob)).toString()) as Recollection;
}

export async function restoreLockFile(pass: Pass, { directory, inputs }: BareSite): Promise<void> {
  const { lockFile } = pass.record.value;
  const path = join(directory, LOCK_FILE);
  if (!lockFile || (await isSupplied(pass, inputs, path))) return;
  await replaceFile(path, lockFile.platform === PLATFORM ? lockFile.text : withoutChecksums(lockFile.text));
}
