import { familyOf } from '../api/kinds.ts';
import type { Workspace } from '../api/model.ts';
import { messageOf } from '../common/errors.ts';
import { ignoreUnlessOutage, type KubeClient } from '../kube/client.ts';
import { keyOf, nameOf } from '../kube/objects.ts';
import type { DirectoryName, DirectoryStatus } from '../runner/protocol/runner.ts';
import { isDisposable } from '../state/record/record.ts';
import type { Store, StoredRecord } from '../state/store.ts';
import type { RunHost } from './run/host.ts';
import { flushDirectory } from './run/takeover.ts';

/**
 * Sees to the directories of Workspaces that this pod may never run again: they are gone, have other labels, or belong
 * to another replica. Such a directory can have the only copy of a state.
 */
export class WorkdirCleanup {
  readonly #client: KubeClient;
  readonly #store: Store;
  readonly #host: RunHost;
  /** UIDs by key. A name can be used again before the directory of its last Workspace is cleaned up. */
  readonly #pending = new Map<string, Set<string>>();

  constructor({ client, store, host }: { client: KubeClient; store: Store; host: RunHost }) {
    this.#client = client;
    this.#store = store;
    this.#host = host;
  }

  add(key: string, uid: string): void {
    this.#pending.set(key, (this.#pending.get(key) ?? new Set<string>()).add(uid));
  }

  /** Adds what an earlier process on this volume left unfinished, and gives the keys. */
  async *addUnfinished(): AsyncGenerator<string> {
    const { runner, log } = this.#host;
    for (const uid of await runner.listDirectories()) {
      const directory = await runner
        .inspectDirectory(uid)
        .catch((error: unknown) => void log.warn({ uid, problem: messageOf(error) }, 'cannot read a directory'));
      if (!directory?.owner || !isUnfinished(directory)) continue;
      this.add(keyOf(directory.owner), uid);
      yield keyOf(directory.owner);
    }
  }

  /**
   * False if a run is in the way, and this is to be tried again. The directory of `servedUid` is skipped, since that
   * Workspace's own reconcile saves what is in it.
   */
  async cleanUp(key: string, servedUid: string | undefined): Promise<boolean> {
    const uids = this.#pending.get(key) ?? new Set();
    for (const uid of uids) {
      if (uid !== servedUid && !(await this.#leave({ uid, owner: nameOf(key) }))) return false;
      uids.delete(uid);
    }
    this.#pending.delete(key);
    return true;
  }

  /**
   * Saves what runner Pods have of that name and nobody attends to. A run whose claim is still open is left to the
   * reconcile of `servedUid`, which attaches to it. A Pod keeps reporting whatever is not saved.
   */
  async flushPods(key: string, servedUid: string | undefined, leaveSlot: () => void): Promise<void> {
    const { pods, log } = this.#host;
    for (const { pod, directory } of pods.unattended(key)) {
      leaveSlot();
      const load = (): Promise<StoredRecord> => this.#store.load(directory.owner);
      try {
        const { run } = (await load()).value;
        const isToAttach = servedUid !== undefined && run?.inPod?.directory === servedUid && !run.ended;
        if (!isToAttach) await flushDirectory(this.#host, directory, load, pod);
      } catch (error) {
        log.warn({ workspace: key, pod: pod.name, problem: messageOf(error) }, 'cannot save what a runner Pod has');
      }
    }
  }

  /**
   * Removes the directories of Workspaces that are gone, and then the downloads that no directory uses. `liveUids` must
   * throw unless it knows them all.
   */
  async collectGarbage(liveUids: () => Promise<ReadonlySet<string>>): Promise<void> {
    const { runner, pods } = this.#host;
    // In this order, a Workspace that is made meanwhile cannot be taken for one that is gone.
    const candidates = await runner.listDirectories();
    const live = await liveUids();
    const failures: unknown[] = [];
    for (const uid of candidates.filter((each) => !live.has(each))) {
      try {
        if (!(await runner.inspectDirectory(uid))?.hasUnsavedState) await runner.removeDirectory(uid);
      } catch (error) {
        failures.push(error);
      }
    }
    await runner.pruneCaches();
    await pods.collectGarbage(liveUids);
    if (failures.length > 0) throw failures[0];
  }

  async #leave({ uid, owner }: DirectoryName): Promise<boolean> {
    const { runner, pods } = this.#host;
    // Before the directory is looked at, so that no reconcile can begin in one that we then remove.
    const present = await this.#client.get<Workspace>(familyOf(owner).workspace, owner);
    const directory = await runner.inspectDirectory(uid);
    let record: StoredRecord | undefined;
    if (directory && isUnfinished(directory)) {
      record = await flushDirectory(this.#host, { uid, owner }, () => this.#store.load(owner));
      if (!record) return false;
    }
    // Its directory stays while it exists: the volume may be shared with the pod that serves it now.
    if (present?.metadata.uid === uid) return true;
    // A Workspace without our finalizer goes without a last reconcile, and may leave credentials on disk.
    pods.removeDirectory({ uid, owner });
    // A state file that is damaged cannot be saved, and is left for a person to look at.
    const isUnsaved = directory?.hasUnsavedState && (await runner.inspectDirectory(uid))?.hasUnsavedState;
    if (directory && !isUnsaved) await runner.removeDirectory(uid);
    if (present) return true;
    // A damaged record is left for a person to look at.
    record ??= await this.#store.load(owner).catch(ignoreUnlessOutage);
    if (record && isDisposable(record.value)) await record.remove();
    return true;
  }
}

function isUnfinished({ hasUnsavedState, hasUnfinishedSession }: DirectoryStatus): boolean {
  return hasUnsavedState || hasUnfinishedSession;
}
