import { mkdir, rename, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { Checksum, contentOf } from '../content.ts';
import { explain } from '../errors.ts';
import { ifPresent, removeAll, replaceFile } from '../files.ts';
import type { Reserve, StateVersion, WorkspaceRecord } from './record.ts';
import { readStateFile, type StateFile, uploadState } from './state-file.ts';
import type { StoredRecord } from './store.ts';
import { addState, expectState, replaceStateBlob } from './transitions/states.ts';
import { type Ancestry, compare, versionOf } from './versions.ts';

const MAX_OFFERED = 50;

/** Which file holds a Workspace's local state. */
export interface LocalStateNote extends Ancestry {
  file: string;
  tofuWorkspace: string;
  /** Its checksum when it was last found to need no saving, though it is not the current version. */
  stored?: string | undefined;
}

/** Keeps the state file of tofu's local backend and the record's copy of it in step. */
export class LocalState {
  readonly #record: StoredRecord;
  readonly #saveNote: (note: LocalStateNote) => Promise<void>;
  #note: LocalStateNote;
  /** Size and time of the file when it was last found saved. */
  #savedStamp: string | undefined;

  constructor(record: StoredRecord, note: LocalStateNote, saveNote: (note: LocalStateNote) => Promise<void>) {
    this.#record = record;
    this.#note = note;
    this.#saveNote = saveNote;
  }

  get file(): string {
    return this.#note.file;
  }

  /** tofu can tell a stale plan only from the file, not from what another pod has saved since. */
  isCurrentIn(record: WorkspaceRecord): boolean {
    const { tofuWorkspace, base, stored } = this.#note;
    return stored === undefined && versionOf(record, 'current', tofuWorkspace)?.blob.sha256 === base;
  }

  /** Like `save`, but cheap enough to ask twice a second. */
  async saveIfTouched(run: string): Promise<void> {
    const info = await ifPresent(stat(this.file));
    const stamp = info && `${info.size} ${info.mtimeMs}`;
    if (stamp === this.#savedStamp) return;
    await this.#save(run, undefined);
    this.#savedStamp = stamp;
  }

  /** Stores the file if it has anything that the record lacks. `run` is the run that is writing it. */
  save(run?: string): Promise<void> {
    const { run: last, states } = this.#record.value;
    const isOurs = last !== undefined && (last.id === run || last.ended !== undefined);
    const isFilled = states.some(({ blob }) => blob.id === last?.reserve?.id);
    return this.#save(run, isOurs && !isFilled ? last.reserve : undefined);
  }

  /** The reserve can be filled only once, so it is not for a save that a later one of the same run replaces. */
  #save(run: string | undefined, reserve: Reserve | undefined): Promise<void> {
    return explain('cannot save the state', async () => {
      const { tofuWorkspace, base, stored } = this.#note;
      const current = this.#current;
      if (current && (await checksumOf(this.file)) === current.blob.sha256) return this.#setBase(current);
      const disk = await readStateFile(this.file);
      if (!disk || disk.sha256 === stored || (this.#record.value.moved && disk.sha256 === base)) return;
      if (compare(this.#record.value, tofuWorkspace, disk, this.#note) === 'stale')
        return this.#setNote({ stored: disk.sha256 });
      await this.#record.update(expectState);
      const version = await uploadState(this.#record, tofuWorkspace, disk, { run, reserve });
      await this.#setNote({ offered: [...new Set(this.#note.offered).add(disk.sha256)].slice(-MAX_OFFERED) });
      await this.#record.update(addState(version, (record) => this.#kindFor(record, disk, run)));
      if (!this.#record.value.states.some(({ blob }) => blob.id === version.blob.id))
        await this.#record.blobs.discard(version.blob);
      const isCurrent = this.#current?.blob.sha256 === disk.sha256;
      await (isCurrent ? this.#setBase(version) : this.#setNote({ stored: disk.sha256 }));
    });
  }

  /** Makes the file the record's current version. Call `save` first, and only for a directory without a backend. */
  restore(): Promise<void> {
    return explain('cannot restore the state', async () => {
      const current = this.#current;
      if (current && (await checksumOf(this.file)) === current.blob.sha256) return this.#setBase(current);
      const incoming = `${this.file}.incoming`;
      await mkdir(dirname(this.file), { recursive: true });
      // The file stays until all of its replacement has proved sound.
      if (current) await replaceFile(incoming, this.#record.blobs.read(current.blob));
      if ((await ifPresent(stat(this.file)))?.size) await rename(this.file, `${this.file}.replaced`);
      if (current) await rename(incoming, this.file);
      await this.#setBase(current);
    });
  }

  /**
   * Stores the file again if the Secrets of the current version are lost or damaged, and says so. Call after `restore`.
   */
  async repair(): Promise<boolean> {
    const { blobs } = this.#record;
    const lost = this.#current?.blob;
    if (!lost || (await blobs.isIntact(lost))) return false;
    return explain('cannot save the state again, of which a Secret is lost', async () => {
      if ((await checksumOf(this.file)) !== lost.sha256) return false;
      await this.#record.update(replaceStateBlob(lost, await blobs.put(contentOf(this.file), { sha256: lost.sha256 })));
      return true;
    });
  }

  /** For a state that has moved into a backend, or been destroyed. */
  async remove(): Promise<void> {
    for (const suffix of ['', '.backup']) await removeAll(this.file + suffix);
  }

  get #current(): StateVersion | undefined {
    return versionOf(this.#record.value, 'current', this.#note.tofuWorkspace);
  }

  #kindFor(record: WorkspaceRecord, disk: StateFile, run: string | undefined): 'current' | 'side' | undefined {
    const standing = compare(record, this.#note.tofuWorkspace, disk, this.#note);
    if (standing === 'same' || standing === 'stale') return undefined;
    // While a run is going, only that run may move the current version.
    const isInTheWay = record.run !== undefined && !record.run.ended && record.run.id !== run;
    return standing === 'forked' || isInTheWay || record.moved ? 'side' : 'current';
  }

  #setBase(version: Pick<StateVersion, 'blob' | 'serial'> | undefined): Promise<void> {
    return this.#setNote({
      base: version?.blob.sha256,
      baseSerial: version?.serial,
      offered: undefined,
      stored: undefined,
    });
  }

  async #setNote(change: Partial<LocalStateNote>): Promise<void> {
    this.#note = { ...this.#note, ...change };
    await this.#saveNote(this.#note);
  }
}

/** Whether the file has changed since it was last stored. */
export async function isUnsaved({ file, base, stored }: LocalStateNote): Promise<boolean> {
  const checksum = await checksumOf(file);
  return checksum !== undefined && ![base, stored].includes(checksum) && (await readStateFile(file)) !== undefined;
}

function checksumOf(file: string): Promise<string | undefined> {
  return ifPresent(Checksum.of(contentOf(file)));
}
