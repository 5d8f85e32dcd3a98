import { Checksum, type Content, contentOf } from '../content.ts';
import { ifPresent } from '../files.ts';
import { isJsonObject } from '../json.ts';
import { readJson } from '../json-stream.ts';
import type { Reserve } from './record.ts';
import type { StoredRecord } from './store.ts';
import type { NewVersion } from './transitions/states.ts';
import type { Snapshot } from './versions.ts';

export interface StateFile extends Snapshot {
  /** It can be read more than once. */
  content: Content;
}

/**
 * Undefined unless it is a whole state, plain or encrypted. tofu rewrites the file in place, so it can be caught
 * halfway.
 */
export async function asStateFile(content: Content): Promise<StateFile | undefined> {
  const checksum = new Checksum();
  const header = await readJson(checksum.through(content), { lineage: true, serial: true });
  const { lineage, serial } = isJsonObject(header) ? header : ({} as Partial<Snapshot>);
  return typeof lineage === 'string' && typeof serial === 'number'
    ? { lineage, serial, content, sha256: checksum.hex }
    : undefined;
}

export function readStateFile(path: string): Promise<StateFile | undefined> {
  return ifPresent(asStateFile(contentOf(path)));
}

/** Stores the content, and gives the entry that the record needs in order to name it. */
export async function uploadState(
  record: StoredRecord,
  tofuWorkspace: string,
  file: StateFile,
  { run, reserve }: { run?: string | undefined; reserve?: Reserve | undefined } = {},
): Promise<NewVersion> {
  const { lineage, serial, content, sha256 } = file;
  return {
    tofuWorkspace,
    lineage,
    serial,
    savedAt: new Date().toISOString(),
    run,
    blob: await record.blobs.put(content, { reserve, sha256 }),
  };
}
