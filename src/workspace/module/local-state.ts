import { wrapError } from '../../common/errors.ts';
import type { LocalStateNote, StateFiles, StateHeader } from '../../runner/protocol/state-files.ts';
import type { Reserve, StateVersion, WorkspaceRecord } from '../../state/record/record.ts';
import { compare, requireRoomForVersion, versionOf } from '../../state/record/versions.ts';
import type { StoredRecord } from '../../state/store.ts';
import { addState, expectState, replaceStateBlob } from '../../state/transitions/states.ts';

const MAX_OFFERED = 50;

/** Keeps the state file of tofu's local backend and the record's copy of it in step. */
export class LocalState {
  readonly #record: StoredRecord;
  readonly #files: StateFiles;
  #note: LocalStateNote;

  constructor(record: StoredRecord, files: StateFiles, note: LocalStateNote) {
    this.#record = record;
    this.#files = files;
    this.#note = note;
  }

  /** tofu can tell a stale plan only from the file, not from what another pod has saved since. */
  isCurrentIn(record: WorkspaceRecord): boolean {
    const { tofuWorkspace, base, stored } = this.#note;
    return stored === undefined && versionOf(record, 'current', tofuWorkspace)?.blob.sha256 === base;
  }

  /** Stores the file if it has anything that the record lacks. `run` is the run that has just written it. */
  save(run?: string): Promise<void> {
    const { run: last, states } = this.#record.value;
    const isOurs = last !== undefined && (last.id === run || last.ended !== undefined);
    const isFilled = states.some(({ blob }) => blob.id === last?.reserve?.id);
    return this.#save(run, isOurs && !isFilled ? last.reserve : undefined, true);
  }

  /** The run's reserve can be filled only once, so this leaves it for the run's last save. */
  saveDuring(run: string): Promise<void> {
    return this.#save(run, undefined, false);
  }

  #save(run: string | undefined, reserve: Reserve | undefined, isLast: boolean): Promise<void> {
    return wrapError('cannot save the state', async () => {
      const { tofuWorkspace, base, stored } = this.#note;
      const current = this.#current;
      if (await this.#isOnDisk(current)) return this.#setBase(current);
      const disk = await this.#files.inspectStateFile('local');
      if (!disk || disk.sha256 === stored || (this.#record.value.moved && disk.sha256 === base)) return;
      const kind = this.#kindFor(this.#record.value, disk, run);
      if (!kind) return this.#setNote({ stored: disk.sha256 });
      if (kind === 'side' || !current) requireRoomForVersion(this.#record.value);
      await this.#record.update(expectState);
      const file = { ...disk, content: this.#files.readStateFile('local') };
      const version = { ...(await this.#record.blobs.putState(tofuWorkspace, file, reserve)), run };
      const offered = [...new Set(this.#note.offered).add(disk.sha256)].slice(-MAX_OFFERED);
      // Without this note, what tofu writes next would look like a fork. A full disk must not prevent the last save.
      await this.#setNote({ offered }).catch((error: unknown) => isLast || Promise.reject(error));
      await this.#record.update(addState(version, (record) => this.#kindFor(record, disk, run)));
      if (!this.#record.value.states.some(({ blob }) => blob.id === version.blob.id))
        await this.#record.blobs.discard(version.blob);
      const isCurrent = this.#current?.blob.sha256 === disk.sha256;
      await (isCurrent ? this.#setBase(version) : this.#setNote({ stored: disk.sha256 }));
    });
  }

  /**
   * Makes the file the record's current version, and sets aside what it had. If it is that version already and the
   * version's Secrets are lost or damaged, it stores the file again.
   */
  async restore(): Promise<'restored' | 'repaired'> {
    const { blobs } = this.#record;
    const current = this.#current;
    await wrapError('cannot restore the state', async () => {
      if (!(await this.#isOnDisk(current))) await this.#files.replaceLocalState(current && blobs.read(current.blob));
      await this.#setBase(current);
    });
    if (!current || (await blobs.isIntact(current.blob))) return 'restored';
    await wrapError('cannot save the state again, of which a Secret is lost', async () => {
      const blob = await blobs.put(this.#files.readStateFile('local'), { sha256: current.blob.sha256 });
      await this.#record.update(replaceStateBlob(current.blob, blob));
    });
    return 'repaired';
  }

  get #current(): StateVersion | undefined {
    return versionOf(this.#record.value, 'current', this.#note.tofuWorkspace);
  }

  async #isOnDisk(version: StateVersion | undefined): Promise<boolean> {
    return version !== undefined && (await this.#files.localStateChecksum()) === version.blob.sha256;
  }

  #kindFor(record: WorkspaceRecord, disk: StateHeader, run: string | undefined): 'current' | 'side' | undefined {
    const relation = compare(record, this.#note.tofuWorkspace, disk, this.#note);
    if (relation === 'same' || relation === 'stale') return undefined;
    // Another controller has attached to this run, and has saved more of it.
    const current = versionOf(record, 'current', this.#note.tofuWorkspace);
    if (relation === 'forked' && run && current?.run === run && current.serial > disk.serial) return undefined;
    // While a run is going, only that run may move the current version.
    const isInTheWay = record.run !== undefined && !record.run.ended && record.run.id !== run;
    return relation === 'forked' || isInTheWay || record.moved ? 'side' : 'current';
  }

  #setBase(version: Pick<StateVersion, 'blob' | 'serial'> | undefined): Promise<void> {
    const { blob, serial } = version ?? {};
    return this.#setNote({ base: blob?.sha256, baseSerial: serial, offered: undefined, stored: undefined });
  }

  async #setNote(change: Partial<LocalStateNote>): Promise<void> {
    this.#note = { ...this.#note, ...change };
    await this.#files.noteLocalState(this.#note);
  }
}
