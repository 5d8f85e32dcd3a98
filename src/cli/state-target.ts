import { messageOf } from '../common/errors.ts';
import { externalName } from '../crossplane/annotations.ts';
import { keyOf, type ObjectName } from '../kube/objects.ts';
import type { StateVersion } from '../state/record/record.ts';
import { boundVersion } from '../state/record/versions.ts';
import type { StoredRecord } from '../state/store.ts';
import { type Cluster, isForbidden, NotFound, unlessForbidden } from './cluster.ts';
import { Target } from './target.ts';
import type { Terminal } from './terminal.ts';

/** The record that a command is about, with its Workspace unless that has been orphaned. */
export class StateTarget {
  readonly cluster: Cluster;
  readonly terminal: Terminal;
  readonly record: StoredRecord;
  readonly live: Target | undefined;
  readonly name: ObjectName;
  readonly key: string;

  /** A Workspace goes before an orphan of the same name in the other scope. */
  static async find(cluster: Cluster, argument: string): Promise<StateTarget> {
    try {
      const workspace = await cluster.find(argument);
      return new StateTarget(cluster, await loadRecord(cluster, workspace.metadata), new Target(cluster, workspace));
    } catch (error) {
      const orphan = error instanceof NotFound && (await findOrphan(cluster, argument).catch(unlessForbidden));
      if (!orphan) throw error;
      cluster.terminal.note(`Workspace ${keyOf(orphan.value.workspace)} is gone. This is the state that it left.`);
      return new StateTarget(cluster, orphan, undefined);
    }
  }

  private constructor(cluster: Cluster, record: StoredRecord, live: Target | undefined) {
    this.cluster = cluster;
    this.terminal = cluster.terminal;
    this.record = record;
    this.live = live;
    this.name = record.value.workspace;
    this.key = keyOf(this.name);
  }

  get tofuWorkspace(): string {
    return this.live
      ? externalName(this.live.workspace)
      : (boundVersion(this.record.value)?.tofuWorkspace ?? this.name.name);
  }

  /** Why the record has no state to work on, if it is somewhere else. */
  get elsewhere(): string | undefined {
    const { binding, moved } = this.record.value;
    if (moved)
      return `the state of Workspace ${this.key} ${moved.isComplete ? 'has moved' : 'is moving'} to Workspace ${moved.to}`;
    if (!binding?.hasBackend) return undefined;
    return `the state of Workspace ${this.key} is in its own backend, not with the provider; use "tofu state" with that backend`;
  }

  version(id: string): StateVersion {
    const version = this.record.value.states.find(({ blob }) => blob.id === id);
    if (version) return version;
    throw new Error(`Workspace ${this.key} has no state version "${id}"; see ${this.command('state history')}`);
  }

  command(verb: string, ...args: string[]): string {
    return this.cluster.command(this.name, verb, ...args);
  }
}

export async function findOrphan(cluster: Cluster, argument: string): Promise<StoredRecord | undefined> {
  for (const name of cluster.namesFor(argument)) {
    const record = await loadRecord(cluster, name);
    if (record.exists) return record;
  }
  return undefined;
}

async function loadRecord({ store, options }: Cluster, name: ObjectName): Promise<StoredRecord> {
  try {
    return await store.load(name);
  } catch (cause) {
    if (!isForbidden(cause)) throw cause;
    const need = `the state commands need access to the Secrets of ${options.stateNamespace} (--state-namespace)`;
    throw new Error(`${need}: ${messageOf(cause)}`, { cause });
  }
}
