import { isLosslessNumber } from 'lossless-json';
import { canonicalJson, isJsonObject, type Json, parseExact } from '../common/json.ts';
import { ignoreUnlessOutage } from '../kube/client.ts';
import type { Output } from '../runner/protocol/state.ts';
import type { Blob } from './record/record.ts';
import type { StoredRecord } from './store.ts';
import { keepOutputs } from './transitions/applied.ts';

// The outputs that the status cannot give to other Workspaces. The connection Secret would lose their types.

type Values = Record<string, Json>;

export async function storeOutputs(record: StoredRecord, outputs: Record<string, Output>): Promise<void> {
  const keep = (known: Blob | undefined, isWanted: (output: Output) => boolean): Promise<Blob> | undefined => {
    const values = Object.entries(outputs).flatMap(([name, output]) =>
      isWanted(output) ? [[name, output.value]] : [],
    );
    return values.length > 0
      ? record.blobs.keep(Buffer.from(canonicalJson(Object.fromEntries(values))), known)
      : undefined;
  };
  const { sensitiveOutputs, exactOutputs } = record.value;
  const hidden = await keep(sensitiveOutputs, ({ sensitive }) => sensitive === true);
  const exact = await keep(exactOutputs, ({ sensitive, value }) => !sensitive && !isSame(value, asInStatus(value)));
  await record.update(keepOutputs(hidden, exact));
}

/** `shown` are the status's outputs with all their digits, and `hidden` the sensitive ones. */
export async function readOutputs(
  record: StoredRecord,
  inStatus: Record<string, unknown> = {},
): Promise<{ shown: Values; hidden: Values }> {
  const read = async (blob: Blob | undefined): Promise<Values> =>
    blob ? (parseExact((await record.blobs.get(blob)).toString()) as Values) : {};
  // An earlier release neither updates these nor keeps their Secrets, so they count only where the status agrees.
  const exact = Object.entries((await read(record.value.exactOutputs).catch(ignoreUnlessOutage)) ?? {}).filter(
    ([name, value]) => isSame(asInStatus(value), inStatus[name]),
  );
  return {
    shown: { ...(inStatus as Values), ...Object.fromEntries(exact) },
    hidden: await read(record.value.sensitiveOutputs),
  };
}

/** The API server keeps 64-bit integers and rounds other numbers. Unless we do too, every poll sees a difference. */
export function asInStatus(value: Json): Json {
  if (Array.isArray(value)) return value.map(asInStatus);
  if (isJsonObject(value))
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, asInStatus(item)]));
  if (!isLosslessNumber(value)) return value;
  const digits = value.toString();
  if (/^-?\d+$/.test(digits) && BigInt.asIntN(64, BigInt(digits)) === BigInt(digits)) return value;
  return Number.isFinite(Number(digits)) ? Number(digits) : digits;
}

function isSame(a: unknown, b: unknown): boolean {
  return canonicalJson(a) === canonicalJson(b);
}
