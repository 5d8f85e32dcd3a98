import { Checksum, type Content } from '../../common/content.ts';
import { isJsonObject } from '../../common/json.ts';
import { readJson } from '../../common/json-stream.ts';

/** `local`: the state of a module without a backend. `errored`: one that tofu could not write to its backend. */
export type StateFileKind = 'local' | 'errored';

/** What can be told of a state file without decrypting it. */
export interface StateHeader {
  lineage: string;
  serial: number;
  sha256: string;
}

export interface StateFile extends StateHeader {
  content: Content;
}

export interface InspectedState extends StateHeader {
  tofuWorkspace: string;
  /** The run that began last in the directory, unless it succeeded. */
  run?: string | undefined;
}

/** Where the local state file comes from. */
export interface Ancestry {
  /** Its checksum and serial when it last agreed with the record. */
  base?: string | undefined;
  baseSerial?: number | undefined;
  /** Checksums that it has had since, whose saves may have gone through without our hearing of it. */
  offered?: string[] | undefined;
}

/** What the reconciler notes in a directory about its local state file. This is a stored format. */
export interface LocalStateNote extends Ancestry {
  tofuWorkspace: string;
  /** The file's checksum when it was last found to need no saving, though it is not the current version. */
  stored?: string | undefined;
}

/**
 * The state files in a directory. Until the session has prepared a module they are those that the last session used,
 * so they can be saved even if the spec is invalid by now.
 */
export interface StateFiles {
  localStateNote(): Promise<LocalStateNote | undefined>;
  noteLocalState(note: LocalStateNote | undefined): Promise<void>;
  /** Cheaper than `inspectStateFile`. Undefined if there is no such file. */
  localStateChecksum(): Promise<string | undefined>;
  /** Undefined unless the file has a whole state. */
  inspectStateFile(kind: StateFileKind): Promise<InspectedState | undefined>;
  readStateFile(kind: StateFileKind): AsyncIterable<Buffer>;
  /** The old file is set aside once all of the content has arrived. Without content, it is only set aside. */
  replaceLocalState(content: Content | undefined): Promise<void>;
  removeStateFile(kind: StateFileKind): Promise<void>;
}

/**
 * Undefined unless it is a whole state, plain or encrypted. tofu rewrites the file in place, so it can be caught
 * halfway.
 */
export async function readStateHeader(content: Content): Promise<StateHeader | undefined> {
  const checksum = new Checksum();
  const header = await readJson(checksum.through(content), { lineage: true, serial: true });
  const { lineage, serial } = isJsonObject(header) ? header : ({} as Partial<StateHeader>);
  return typeof lineage === 'string' && typeof serial === 'number'
    ? { lineage, serial, sha256: checksum.hex }
    : undefined;
}
