import { lstat, mkdir, readFile, statfs } from 'node:fs/promises';
import { join, normalize, relative } from 'node:path';
import type { DirectoryName } from '../protocol/runner.ts';
import type { LocalStateNote } from '../protocol/state-files.ts';
import { ifPresent, namesIn, readTextIfPresent, removeAll, replaceFile } from '../system/files.ts';
import type { Backend } from '../tofu/backend.ts';
import type { ConfigurationDigest } from '../tofu/configuration.ts';
import { holds, removeInside } from './containment.ts';
import type { Layout } from './layout.ts';
import { DirectoryLock, type LockOptions } from './lock.ts';
import { ShownPlans } from './shown-plans.ts';
import { copyTree, listTree } from './tree.ts';

export interface InstalledTree {
  id: string;
  /** Hash of the address that it came from. */
  origin: string;
  revision: string;
  remoteSource: string;
  /** Links that were not copied, because they lead outside. */
  outsideLinks?: string[] | undefined;
}

export interface Initialization {
  /** Hashes of everything that init read, and of all but the variables. Absent unless it succeeded. */
  fingerprint?: string;
  setup?: string;
  tofuVersion: string;
  /** Where tofu ran. */
  directory: string;
  tofuWorkspace: string;
  dataDirectory: string;
  /** The type of the backend that it found. */
  backend: string | undefined;
  digest?: ConfigurationDigest | undefined;
  /** It has to run again once the state is in place, which may need providers that the module no longer names. */
  needsState?: boolean | undefined;
  /** Hash of the inputs and allow-lists under which it has listed only those denied modules that are still called. */
  deniedUnder?: string | undefined;
}

/** Where the state was before the module's backend changed. */
export interface PreviousBackend {
  backend: Backend;
  tofuWorkspace: string;
}

/** How the module's own requirements bear on the tofu that runs it. */
export interface VersionChoice {
  /** Absent until a tofu has been accepted. */
  version?: string;
  warnings?: string[];
  /** The files that we added in order to lift a pin. */
  overrides?: string[] | undefined;
}

/** What the relay goes by. */
export interface RelayNote {
  /** Those that the state had at the last plan, or was about to get. */
  resourceTypes?: string[];
  /** Hash of the module's files when plain tofu last found the locked providers to be within their constraints. */
  checkedText?: string;
  /** Plain tofu applies until one of its applies has succeeded. */
  hasFailedInApply?: boolean | undefined;
}

type Owner = DirectoryName['owner'];
type NotedStateFile = LocalStateNote & { file: string };

const NOTES_VERSION = 1;

/** What we know of a directory. Losing it costs one more download and init. This is a stored format. */
interface Notes {
  version: number;
  owner?: Owner | undefined;
  /** Files that we generated, relative to the module directory. */
  generated: string[];
  tree?: InstalledTree | undefined;
  initialized?: Initialization | undefined;
  localState?: NotedStateFile | undefined;
  previousBackend?: PreviousBackend | undefined;
  versionChoice?: VersionChoice | undefined;
  relay?: RelayNote;
  /** The ID of the run that began last, unless it succeeded. It is the one that has left any errored state. */
  lastRun?: string | undefined;
}

// The original provider leaves obsolete files of these names on a volume that we may inherit.
const INHERITED = /^(crossplane-provider-(config\.tf|opentofu-\d+\.tfvars(\.json)?)|crossplane\.remote\.tfbackend)$/;

/** The private directory of one Workspace. Only files that we put there are ever removed from it. */
export class Workdir {
  readonly uid: string;
  readonly path: string;
  readonly privatePath: string;
  readonly shownPlans: ShownPlans;
  #lock: DirectoryLock | undefined;
  #isCreated = false;
  #notes: Notes | undefined;
  #owner: Owner | undefined;

  constructor(layout: Layout, uid: string) {
    this.uid = uid;
    this.path = layout.moduleDirectory(uid);
    this.privatePath = join(layout.privateRoot, uid);
    this.shownPlans = new ShownPlans(join(this.privatePath, 'plans'));
  }

  /** For files that last one session, such as plans. */
  get scratch(): string {
    return join(this.privatePath, 'scratch');
  }

  get owner(): Owner | undefined {
    return this.#owner ?? this.#notes?.owner;
  }

  get initialized(): Initialization | undefined {
    return this.#notes?.initialized;
  }

  get tree(): InstalledTree | undefined {
    return this.#notes?.tree;
  }

  get localState(): NotedStateFile | undefined {
    return this.#notes?.localState;
  }

  get previousBackend(): PreviousBackend | undefined {
    return this.#notes?.previousBackend;
  }

  get versionChoice(): VersionChoice | undefined {
    return this.#notes?.versionChoice;
  }

  get relay(): RelayNote | undefined {
    return this.#notes?.relay;
  }

  get lastRun(): string | undefined {
    return this.#notes?.lastRun;
  }

  /** False if a session of this or another pod is at work here. Nothing may be changed without it. `close` undoes it. */
  async open({ namespace, name }: Owner, options: LockOptions): Promise<boolean> {
    await mkdir(this.privatePath, { recursive: true, mode: 0o700 });
    this.#lock = await DirectoryLock.acquire(join(this.privatePath, 'lock'), options);
    if (!this.#lock) return false;
    this.#owner = { namespace, name };
    try {
      // Without the module directory, the notes are about files that are gone.
      if (await ifPresent(lstat(this.path))) await this.readNotes();
      return true;
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /** Makes the directories that tofu needs. */
  async create(): Promise<void> {
    if (this.#isCreated) return;
    this.#isCreated = true;
    const isNew = await mkdir(this.path, { recursive: true, mode: 0o700 });
    await mkdir(this.scratch, { recursive: true, mode: 0o700 });
    // A plan can refer to files that were made along with it.
    if (isNew) await this.shownPlans.clear();
  }

  async freeBytes(): Promise<number> {
    const { bavail, bsize, blocks } = await statfs(this.path);
    // Some network file systems report no size at all.
    return blocks === 0 ? Number.POSITIVE_INFINITY : bavail * bsize;
  }

  async readNotes(): Promise<void> {
    const notes = await readJson<Notes>(this.#notesFile);
    if (notes && notes.version !== NOTES_VERSION)
      throw new Error(
        `${this.#notesFile} has format version ${notes.version}; upgrade the provider, or empty its volume`,
      );
    this.#notes = notes;
  }

  /** A session that ran nothing leaves the scratch directory, which may be that of a run that it waits for. */
  async close(): Promise<void> {
    await this.#lock?.release(async () => {
      if (this.#isCreated) await removeAll(this.scratch);
    });
  }

  async remove(): Promise<void> {
    await removeAll(this.path);
    await removeAll(this.privatePath);
  }

  /** The absolute path of something inside. It is an error if the way there leads outside. */
  async resolve(path: string): Promise<string> {
    const target = join(this.path, normalize(`./${path}`)).replace(/\/$/, '');
    if (!(await holds(this.path, target))) throw new Error(`"${path}" leads outside the module's directory`);
    return target;
  }

  /** Removes generated files other than these, which are in `directory` and about to be written. */
  async keepOnlyGenerated(directory: string, names: string[]): Promise<void> {
    const relativeTo = (name: string): string => relative(this.path, join(directory, name));
    const wanted = names.map(relativeTo);
    const written =
      this.#notes?.generated ?? (await namesIn(directory)).filter((name) => INHERITED.test(name)).map(relativeTo);
    const obsolete = written.filter((path) => !wanted.includes(path));
    if (obsolete.length > 0) {
      // One of them may have been covering a file of the tree, which then has to come back.
      const copied = await this.treeFiles();
      if (obsolete.some((path) => copied.includes(path))) await this.#note({ tree: undefined });
      for (const path of obsolete) await removeInside(this.path, path);
    }
    // Noted before they are written, so that a crash leaves no file of ours unlisted.
    await this.#note({ generated: wanted });
  }

  async writeGenerated(directory: string, files: ReadonlyMap<string, Buffer>): Promise<void> {
    await mkdir(directory, { recursive: true, mode: 0o700 });
    for (const [name, content] of files) {
      const path = join(directory, name);
      const present = await ifPresent(lstat(path));
      if (present?.isDirectory()) throw new Error(`cannot write ${name}: the module has a directory of that name`);
      const isCurrent = present?.isFile() && present.size === content.length && content.equals(await readFile(path));
      if (!isCurrent) await replaceFile(path, content);
    }
  }

  /** Replaces the files of the previous tree. Modules write into their directory, so a shared tree is copied. */
  async installTree(tree: InstalledTree, from: string): Promise<void> {
    if (this.tree?.id !== tree.id) {
      const leftOut = new Set(tree.outsideLinks);
      const files = (await listTree(from)).filter((file) => !leftOut.has(file));
      await this.removeTree(files);
      await replaceFile(this.#treeFile, JSON.stringify(files));
      await copyTree(from, this.path, files);
    }
    await this.#note({ tree });
  }

  async removeTree(keep: string[] = []): Promise<void> {
    await this.#note({ tree: undefined });
    const kept = new Set(keep);
    for (const path of await this.treeFiles()) if (!kept.has(path)) await removeInside(this.path, path);
    if (keep.length === 0) await removeAll(this.#treeFile);
  }

  /** What was copied from a tree, relative to the module directory. */
  async treeFiles(): Promise<string[]> {
    return (await readJson<string[]>(this.#treeFile)) ?? [];
  }

  markInitialized(initialized: Initialization): Promise<void> {
    return this.#note({ initialized });
  }

  noteLocalState(localState: NotedStateFile | undefined): Promise<void> {
    return this.#note({ localState });
  }

  notePreviousBackend(previousBackend: PreviousBackend | undefined): Promise<void> {
    return this.#note({ previousBackend });
  }

  noteVersionChoice(versionChoice: VersionChoice | undefined): Promise<void> {
    return this.#note({ versionChoice });
  }

  noteRelay(change: RelayNote): Promise<void> {
    return this.#note({ relay: { ...this.relay, ...change } });
  }

  noteRun(lastRun: string | undefined): Promise<void> {
    return this.#note({ lastRun });
  }

  get #notesFile(): string {
    return join(this.privatePath, 'notes.json');
  }

  get #treeFile(): string {
    return join(this.privatePath, 'tree.json');
  }

  async #note(change: Partial<Notes>): Promise<void> {
    const notes = { version: NOTES_VERSION, owner: this.owner, generated: [], ...this.#notes, ...change };
    if (JSON.stringify(notes) !== JSON.stringify(this.#notes))
      await replaceFile(this.#notesFile, JSON.stringify(notes));
    this.#notes = notes;
  }
}

/** A power cut can leave a file empty, which then counts as absent. */
async function readJson<T>(path: string): Promise<T | undefined> {
  const text = await readTextIfPresent(path);
  try {
    return text ? (JSON.parse(text) as T) : undefined;
  } catch {
    return undefined;
  }
}
