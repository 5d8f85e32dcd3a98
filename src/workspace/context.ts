import type { Logger } from 'pino';
import type { Redactor } from '../common/masking/redactor.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Policies } from '../policy/policies.ts';
import type { StopSignals, TofuClient } from '../runner/protocol/client.ts';
import type { DirectoryName, Session } from '../runner/protocol/runner.ts';
import type { Store } from '../state/store.ts';
import type { WorkspaceCache } from './model/cache.ts';
import type { Managed, Peers } from './model/managed.ts';
import type { PlanPace } from './plan/relay-use.ts';
import type { ReportTargets } from './report/reporter.ts';
import type { RunHost } from './run/host.ts';
import type { RunRecorder } from './run/recorder.ts';

export interface Settings {
  pollMs: number;
  pollJitterMs: number;
  timeoutMs: number;
  concurrency: number;
  managementPolicies: boolean;
  planOnly: boolean;
}

/** What the reconciles of all Workspaces share. */
export interface Services extends ReportTargets {
  settings: Settings;
  client: KubeClient;
  store: Store;
  policies: Policies;
  host: RunHost;
  log: Logger;
}

/** What one reconcile works with. Only the files of this folder see it, and they give each step the parts it needs. */
export interface Context extends Omit<Managed, 'record'>, PlanPace {
  /** Reads the record, or reads it again. */
  load(): Promise<Managed>;
  directory: DirectoryName;
  /** Keeps a session on the directory open until the reconcile ends. */
  use(session: Session): TofuClient;
  /** Lets the next Workspace begin, since this reconcile runs no tofu in the controller. */
  leaveSlot(): void;
  /** Those of every session. */
  redactor: Redactor;
  signals: StopSignals;
  client: KubeClient;
  host: RunHost;
  peers: Peers;
  policies: Policies;
  recorder: RunRecorder;
  cache: WorkspaceCache;
}
