import { familyOf } from '../api/kinds.ts';
import type { Workspace } from '../api/model.ts';
import { wrapError } from '../common/errors.ts';
import { keyOf, type ObjectName } from '../kube/objects.ts';
import type { History } from '../state/history.ts';
import type { Cluster } from './cluster.ts';
import type { Terminal } from './terminal.ts';

/** The Workspace that a command is about, as last read. */
export class Target {
  readonly cluster: Cluster;
  readonly terminal: Terminal;
  readonly history: History;
  readonly key: string;
  #workspace: Workspace;

  constructor(cluster: Cluster, workspace: Workspace, terminal = cluster.terminal) {
    this.cluster = cluster;
    this.terminal = terminal;
    this.history = cluster.store.historyOf(workspace);
    this.key = keyOf(workspace.metadata);
    this.#workspace = workspace;
  }

  get workspace(): Workspace {
    return this.#workspace;
  }

  /** False if it is gone, even if another has taken its name. */
  async refresh(): Promise<boolean> {
    const { metadata } = this.#workspace;
    const latest = await this.cluster.client.get<Workspace>(familyOf(metadata).workspace, metadata);
    if (latest?.metadata.uid !== metadata.uid) return false;
    this.#workspace = latest;
    return true;
  }

  async annotate(annotations: Record<string, string | null>): Promise<void> {
    const { metadata } = this.#workspace;
    // With the UID, the API server refuses to write to another object of the same name.
    const patch = { metadata: { uid: metadata.uid, annotations } };
    this.#workspace = await wrapError(`cannot annotate Workspace ${this.key}`, () =>
      this.cluster.client.merge<Workspace>(familyOf(metadata).workspace, metadata, patch),
    );
  }

  /** A command line that reaches this very Workspace when it is pasted. */
  command(verb: string, ...args: string[]): string {
    return this.commandOn(this.#workspace.metadata, verb, ...args);
  }

  commandOn(other: ObjectName, verb: string, ...args: string[]): string {
    return this.cluster.command(other, verb, ...args);
  }
}
