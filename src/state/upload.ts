import type { Content } from '../common/content.ts';
import type { StateHeader } from '../runner/protocol/state-files.ts';
import type { Reserve } from './record/record.ts';
import type { StoredRecord } from './store.ts';
import type { NewVersion } from './transitions/states.ts';

export interface StateFile extends StateHeader {
  content: Content;
}

/** Stores the content, and gives the entry that the record needs in order to name it. */
export async function uploadState(
  record: StoredRecord,
  tofuWorkspace: string,
  { lineage, serial, content, sha256 }: StateFile,
  { run, reserve }: { run?: string | undefined; reserve?: Reserve | undefined } = {},
): Promise<NewVersion> {
  const savedAt = new Date().toISOString();
  return { tofuWorkspace, lineage, serial, savedAt, run, blob: await record.blobs.put(content, { reserve, sha256 }) };
}
