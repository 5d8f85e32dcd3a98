import { familyOf } from '../api/kinds.ts';
import type { Workspace } from '../api/model.ts';
import { messageOf } from '../errors.ts';
import { namesIn } from '../files.ts';
import { unlessOutage } from '../kube/client.ts';
import { keyOf, nameOf } from '../objects.ts';
import { isDisposable } from '../state/record.ts';
import { Workdir } from '../workdir/workdir.ts';
import type { Services } from './pass.ts';
import { bringToRest } from './site/custody.ts';

/**
 * Workspaces that this pod has a directory of but may never run again: they are gone, have other labels, or belong
 * to another replica. That directory can have the only copy of a state.
 */
export class Departures {
  readonly #services: Services;
  /** UIDs by key. A name can be used again before its last bearer is settled. */
  readonly #unsettled = new Map<string, Set<string>>();

  constructor(services: Services) {
    this.#services = services;
  }

  add(key: string, uid: string): void {
    this.#unsettled.set(key, (this.#unsettled.get(key) ?? new Set<string>()).add(uid));
  }

  /** Adds what an earlier process on this volume left unfinished, and gives the keys. */
  async *inherit(): AsyncGenerator<string> {
    const { layout, log } = this.#services;
    for (const uid of await namesIn(layout.privateRoot)) {
      const workdir = new Workdir(layout, uid);
      const isUnfinished = await workdir
        .isUnfinished()
        .catch((error: unknown) => log.warn({ uid, problem: messageOf(error) }, 'cannot read a directory'));
      if (!isUnfinished || !workdir.owner) continue;
      this.add(keyOf(workdir.owner), uid);
      yield keyOf(workdir.owner);
    }
  }

  /** False if a run is in the way, and this is to be tried again. The pass over `servedUid` sees to itself. */
  async settle(key: string, servedUid: string | undefined): Promise<boolean> {
    const uids = this.#unsettled.get(key) ?? new Set();
    for (const uid of uids) {
      if (uid !== servedUid && !(await this.#leave(key, uid))) return false;
      uids.delete(uid);
    }
    this.#unsettled.delete(key);
    return true;
  }

  async #leave(key: string, uid: string): Promise<boolean> {
    const { client, layout, store } = this.#services;
    const name = nameOf(key);
    const workdir = new Workdir(layout, uid);
    const record = store.recordOf(name);
    if ((await workdir.isUnfinished()) && !(await bringToRest(this.#services, { record, workdir }))) return false;
    const present = await client.get<Workspace>(familyOf(name).workspace, name);
    // Its directory stays while it exists: the volume may be shared with the pod that serves it now.
    if (present?.metadata.uid === uid) return true;
    // A Workspace without our finalizer goes without a last pass, and may leave credentials on disk.
    await workdir.removeUnlessUnsaved();
    if (present) return true;
    // A damaged record is left for a person to look at.
    await record.reload().catch(unlessOutage);
    if (record.exists && isDisposable(record.value)) await record.remove();
    return true;
  }
}
