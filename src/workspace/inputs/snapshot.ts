import { sha256 } from '../../common/digest.ts';
import { wrapError } from '../../common/errors.ts';
import { canonicalJson, parseExact } from '../../common/json.ts';
import type { Redactor } from '../../common/masking/redactor.ts';
import { ignoreUnlessOutage } from '../../kube/client.ts';
import type { Blobs } from '../../state/blobs.ts';
import type { Blob } from '../../state/record/record.ts';
import type { StoredRecord } from '../../state/store.ts';
import { type InputSnapshot, maskSnapshot } from './references.ts';

// The record keeps what was read from other objects, so that a destroy works after those are gone.

/** Gives nothing if the record has this snapshot already. */
export async function storeSnapshot(
  { value, blobs }: StoredRecord,
  snapshot: InputSnapshot,
): Promise<Blob | undefined> {
  const content = Buffer.from(canonicalJson(snapshot));
  const blob = await wrapError('cannot keep the inputs', () => blobs.keep(content, value.inputs));
  return blob === value.inputs ? undefined : blob;
}

export async function lastAppliedInputs({ value: { inputs }, blobs }: StoredRecord): Promise<InputSnapshot> {
  return inputs ? wrapError('cannot read the last applied inputs', () => readSnapshot(blobs, inputs)) : {};
}

/** A plan shows the value that it replaces, which no Secret has any more. */
export async function maskFormerInputs(
  record: StoredRecord,
  current: InputSnapshot,
  redactor: Redactor,
): Promise<void> {
  const { inputs, formerInputs = [] } = record.value;
  const hasChanged = inputs && inputs.sha256 !== sha256(canonicalJson(current));
  for (const blob of hasChanged ? [...formerInputs, inputs] : formerInputs)
    maskSnapshot(redactor, (await readSnapshot(record.blobs, blob).catch(ignoreUnlessOutage)) ?? {});
}

async function readSnapshot(blobs: Blobs, blob: Blob): Promise<InputSnapshot> {
  return parseExact((await blobs.get(blob)).toString()) as InputSnapshot;
}
