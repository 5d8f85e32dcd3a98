import { isJsonObject } from '../common/json.ts';
import { asPlainUtf8 } from '../common/text.ts';
import { exists, parseState } from '../runner/protocol/state.ts';
import type { StateFile } from '../runner/protocol/state-files.ts';
import { readStateHeader } from '../runner/protocol/state-files.ts';
import type { WorkspaceRecord } from '../state/record/record.ts';
import { versionOf } from '../state/record/versions.ts';

// The rules for putting a state in place of the current one. No I/O.

export interface Incoming extends StateFile {
  content: Buffer;
  isEncrypted: boolean;
  /** Whether it has anything whose loss must be noticed. An encrypted one is taken to. */
  hasContent: boolean;
}

export interface Change {
  tofuWorkspace: string;
  /** Whether going back to a lower serial is the point. */
  isRestore: boolean;
  force: boolean;
}

export async function parseIncoming(saved: Buffer): Promise<Incoming | undefined> {
  const content = asPlainUtf8(saved);
  const header = await readStateHeader(content);
  if (!header?.lineage || !Number.isSafeInteger(header.serial) || header.serial < 0) return undefined;
  const file = { ...header, content };
  try {
    const state = await parseState(content);
    if (state) return { ...file, isEncrypted: false, hasContent: exists(state) };
  } catch {
    // Its resources are not in the shape that tofu writes.
    return undefined;
  }
  const envelope: unknown = JSON.parse(content.toString());
  const isEncrypted = isJsonObject(envelope) && typeof envelope.encrypted_data === 'string';
  return isEncrypted ? { ...file, isEncrypted, hasContent: true } : undefined;
}

/** The file as it is to be stored. Throws if it does not follow from what the record has. */
export async function admit(record: WorkspaceRecord, file: Incoming, change: Change): Promise<Incoming> {
  const refuse = (problem: string): void => {
    if (!change.force) throw new Error(`${problem}. If you are sure, add --force`);
  };
  const current = versionOf(record, 'current', change.tofuWorkspace);
  const lineage = current?.lineage ?? (record.binding?.applied ? record.binding.lineage : file.lineage);
  if (lineage !== file.lineage)
    refuse(`its lineage is ${file.lineage} and the Workspace's is ${lineage}, so it is about other resources`);
  else if (current && file.serial <= current.serial && !change.isRestore)
    refuse(`its serial ${file.serial} is not above the current ${current.serial}, so it may lack later changes`);

  // A pod's copy on disk with a higher serial could be taken for the newer one.
  const highest = Math.max(
    -1,
    ...record.states.filter((kept) => kept.lineage === file.lineage).map((kept) => kept.serial),
  );
  if (file.serial > highest) return file;
  if (!file.isEncrypted) return withSerial(file, highest + 1);
  refuse(
    `it is encrypted, so its serial ${file.serial} cannot be raised above ${highest}, and a later copy on the disk of another replica could win over it`,
  );
  return file;
}

/** Edits the text, so that every other byte stays. A resource may have a "serial" too, so the result is checked. */
async function withSerial(file: Incoming, serial: number): Promise<Incoming> {
  const text = file.content.toString();
  for (const { index, 0: match } of text.matchAll(new RegExp(`"serial"\\s*:\\s*${file.serial}(?=\\s*[,}])`, 'g'))) {
    const content = Buffer.from(`${text.slice(0, index)}"serial": ${serial}${text.slice(index + match.length)}`);
    const edited = await readStateHeader(content);
    if (edited?.serial === serial) return { ...file, ...edited, content };
  }
  throw new Error(`cannot raise its serial; set it to ${serial} in the file`);
}
