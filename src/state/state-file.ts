import { readFile } from 'node:fs/promises';
import { sha256 } from '../digest.ts';
import { ifPresent } from '../files.ts';
import type { Reserve } from './record.ts';
import type { StoredRecord } from './store.ts';
import type { NewVersion } from './transitions/states.ts';
import type { Snapshot } from './versions.ts';

export interface StateFile extends Snapshot {
  content: Buffer;
}

/**
 * Undefined unless it is a whole state, plain or encrypted. tofu rewrites the file in place, so it can be caught
 * halfway.
 */
export function asStateFile(content: Buffer): StateFile | undefined {
  try {
    const { lineage, serial } = JSON.parse(content.toString()) as Partial<Snapshot>;
    return typeof lineage === 'string' && typeof serial === 'number'
      ? { lineage, serial, content, sha256: sha256(content) }
      : undefined;
  } catch {
    return undefined;
  }
}

export async function readStateFile(path: string): Promise<StateFile | undefined> {
  const content = await ifPresent(readFile(path));
  return content && asStateFile(content);
}

/** Stores the content, and gives the entry that the record needs in order to name it. */
export async function uploadState(
  record: StoredRecord,
  tofuWorkspace: string,
  file: StateFile,
  { run, reserve }: { run?: string | undefined; reserve?: Reserve | undefined } = {},
): Promise<NewVersion> {
  const { lineage, serial, content } = file;
  return {
    tofuWorkspace,
    lineage,
    serial,
    savedAt: new Date().toISOString(),
    run,
    blob: await record.blobs.put(content, reserve),
  };
}
