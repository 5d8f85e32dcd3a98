import { keyOf } from '../kube/objects.ts';
import type { Secret } from '../kube/resources.ts';

const VERSION = 1;
const KEY = 'resources.json';
/** A Secret holds 1 MiB. */
const MAX_BYTES = 900_000;

/** The addresses in a Workspace's state. This is a stored format. */
export interface ResourceList {
  addresses: string[];
  /** How many did not fit. */
  omitted: number;
}

export function encodeResources(all: string[]): Record<string, string> {
  let bytes = 0;
  const addresses = all.filter((address) => {
    bytes += Buffer.byteLength(JSON.stringify(address)) + 1;
    return bytes <= MAX_BYTES;
  });
  const list = { version: VERSION, addresses, omitted: all.length - addresses.length };
  return { [KEY]: Buffer.from(JSON.stringify(list)).toString('base64') };
}

export function decodeResources({ metadata, data }: Secret): ResourceList {
  const { version, ...list }: ResourceList & { version: number } = JSON.parse(
    Buffer.from(data?.[KEY] ?? '', 'base64').toString(),
  );
  if (version !== VERSION) throw new Error(`Secret ${keyOf(metadata)} has format version ${version}; upgrade`);
  return list;
}
