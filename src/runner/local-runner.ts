import { lstat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Logger } from 'pino';
import { findMemoryCgroup } from './memory/cgroup.ts';
import { MemoryGuard } from './memory/guard.ts';
import type { ProcessIdentity, RunReference, Sighting } from './protocol/run.ts';
import type { DirectoryName, DirectoryStatus, Runner, Session } from './protocol/runner.ts';
import { Relay } from './relay/relay.ts';
import { LocalSession, type SessionOptions } from './session/local-session.ts';
import { Sources } from './source/sources.ts';
import { ifPresent } from './system/files.ts';
import { probeRun, stopRun } from './system/liveness.ts';
import type { Binaries } from './tofu/binaries.ts';
import type { ErrorFormat } from './tofu/diagnostics.ts';
import { Layout } from './workdir/layout.ts';
import type { LockOptions } from './workdir/lock.ts';
import { ProviderStore } from './workdir/provider-store.ts';
import { WorkdirStateFiles } from './workdir/state-files.ts';
import { Workdir } from './workdir/workdir.ts';

export interface RunnerSettings {
  /** The controller on whose behalf it runs. */
  controller: ProcessIdentity;
  /** Without them it only saves and removes what is on its disk. */
  binaries: Binaries | undefined;
  errorFormat: ErrorFormat;
  fastDriftChecks: boolean;
  fastApplies: boolean;
  claimTtlMs: number;
}

const MAX_LOCK_STALE_MS = 30_000;

/** Runs tofu as a child of this process, in directories under XP_TF_DIR. */
export class LocalRunner implements Runner {
  readonly #layout: Layout;
  readonly #lock: LockOptions;
  readonly #shared: SessionOptions;

  static async start(settings: RunnerSettings, log: Logger): Promise<LocalRunner> {
    const layout = new Layout(process.env.XP_TF_DIR || '/tofu');
    await layout.checkWritable();
    return new LocalRunner(layout, settings, log);
  }

  private constructor(layout: Layout, settings: RunnerSettings, log: Logger) {
    const { controller, binaries, errorFormat, fastDriftChecks, fastApplies, claimTtlMs } = settings;
    this.#layout = layout;
    this.#lock = { holder: controller, staleMs: Math.min(claimTtlMs, MAX_LOCK_STALE_MS) };
    this.#shared = {
      binaries,
      errorFormat,
      log,
      providers: new ProviderStore(process.env.TF_PLUGIN_CACHE_DIR || join(layout.root, 'plugin-cache')),
      sources: new Sources({ directory: join(layout.root, 'sources') }),
      relay: fastDriftChecks ? new Relay({ directory: join(layout.root, 'schemas') }) : undefined,
      relaysApplies: fastApplies,
      memoryGuard: new MemoryGuard(findMemoryCgroup(), log),
    };
  }

  get workRoot(): string {
    return this.#layout.root;
  }

  async open({ uid, owner }: DirectoryName): Promise<Session | undefined> {
    const workdir = new Workdir(this.#layout, uid);
    if (!(await workdir.open(owner, this.#lock))) return undefined;
    const workspace = [owner.namespace, owner.name].filter(Boolean).join('/');
    return new LocalSession(workdir, { ...this.#shared, log: this.#shared.log.child({ workspace, uid }) });
  }

  listDirectories(): Promise<string[]> {
    return this.#layout.uids();
  }

  async inspectDirectory(uid: string): Promise<DirectoryStatus | undefined> {
    const workdir = new Workdir(this.#layout, uid);
    const isThere = async (path: string): Promise<boolean> => (await ifPresent(lstat(path))) !== undefined;
    if (!(await isThere(workdir.privatePath)) && !(await isThere(workdir.path))) return undefined;
    // First, so that a session which ends meanwhile shows in one answer or the other.
    const hasUnfinishedSession = await isThere(workdir.scratch);
    await workdir.readNotes();
    const hasUnsavedState = await new WorkdirStateFiles(workdir).hasUnsavedState();
    return { owner: workdir.owner, hasUnsavedState, hasUnfinishedSession };
  }

  removeDirectory(uid: string): Promise<void> {
    return new Workdir(this.#layout, uid).remove();
  }

  async pruneCaches(): Promise<void> {
    const trees = new Set<string>();
    await this.#shared.providers.evict(async () => {
      const dataDirectories: string[] = [];
      for (const uid of await this.#layout.uids()) {
        const workdir = new Workdir(this.#layout, uid);
        await workdir.readNotes();
        if (workdir.tree) trees.add(workdir.tree.id);
        if (workdir.initialized) dataDirectories.push(workdir.initialized.dataDirectory);
      }
      return dataDirectories;
    });
    await this.#shared.sources.collect(trees);
  }

  probe(run: RunReference): Promise<Sighting> {
    return probeRun(run, this.#lock.holder);
  }

  stopRun(run: RunReference, how: 'interrupt' | 'kill'): Promise<void> {
    return stopRun(run, this.#lock.holder, how);
  }
}
