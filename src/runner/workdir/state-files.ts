import { lstat, mkdir, rename, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Checksum, type Content } from '../../common/content.ts';
import { ERRORED_STATE } from '../protocol/state.ts';
import { type LocalStateNote, readStateHeader, type StateFileKind, type StateFiles } from '../protocol/state-files.ts';
import { contentOf, ifPresent, removeAll, replaceFile } from '../system/files.ts';
import type { Workdir } from './workdir.ts';

interface Place {
  file: string;
  tofuWorkspace: string;
}

/** The state files of a directory whose notes have been read. */
export class WorkdirStateFiles implements StateFiles {
  readonly #workdir: Workdir;
  #local: Place | undefined;

  constructor(workdir: Workdir) {
    this.#workdir = workdir;
    this.#local = workdir.localState;
  }

  /** The entrypoint and the tofu workspace decide where the local state is, and either may have changed. */
  protected useLocalState(place: Place): void {
    this.#local = place;
  }

  async localStateNote(): Promise<LocalStateNote | undefined> {
    if (!this.#workdir.localState) return undefined;
    const { file, ...note } = this.#workdir.localState;
    return file === this.#local?.file ? note : undefined;
  }

  async noteLocalState(note: LocalStateNote | undefined): Promise<void> {
    await this.#workdir.noteLocalState(note && { file: this.#fileOf('local'), ...note });
  }

  async localStateChecksum(): Promise<string | undefined> {
    return this.#local && ifPresent(Checksum.of(contentOf(this.#local.file)));
  }

  async inspectStateFile(kind: StateFileKind): ReturnType<StateFiles['inspectStateFile']> {
    const place = this.#placeOf(kind);
    const header = place && (await ifPresent(readStateHeader(contentOf(place.file))));
    return header && { ...header, tofuWorkspace: place.tofuWorkspace, run: this.#workdir.lastRun };
  }

  readStateFile(kind: StateFileKind): AsyncIterable<Buffer> {
    return contentOf(this.#fileOf(kind));
  }

  async replaceLocalState(content: Content | undefined): Promise<void> {
    const file = this.#fileOf('local');
    const incoming = `${file}.incoming`;
    await mkdir(dirname(file), { recursive: true });
    if (content) await replaceFile(incoming, content);
    if ((await ifPresent(stat(file)))?.size) await rename(file, `${file}.replaced`);
    if (content) await rename(incoming, file);
  }

  async removeStateFile(kind: StateFileKind): Promise<void> {
    for (const suffix of ['', '.backup']) await removeAll(this.#fileOf(kind) + suffix);
  }

  /** Whether the directory has the only copy of a state. */
  async hasUnsavedState(): Promise<boolean> {
    const errored = this.#placeOf('errored');
    if (errored && (await ifPresent(lstat(errored.file)))?.size) return true;
    const { base, stored } = this.#workdir.localState ?? {};
    const checksum = await this.localStateChecksum();
    if (checksum === undefined || [base, stored].includes(checksum)) return false;
    return (await this.inspectStateFile('local')) !== undefined;
  }

  #placeOf(kind: StateFileKind): Place | undefined {
    const { initialized } = this.#workdir;
    if (kind === 'local') return this.#local;
    return (
      initialized && { file: join(initialized.directory, ERRORED_STATE), tofuWorkspace: initialized.tofuWorkspace }
    );
  }

  #fileOf(kind: StateFileKind): string {
    const place = this.#placeOf(kind);
    if (!place) throw new Error(`the directory has no place for the ${kind} state yet`);
    return place.file;
  }
}
