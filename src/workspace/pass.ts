import type { Logger } from 'pino';
import type { Workspace } from '../api/model.ts';
import type { HoldStatus } from '../api/steering-schema.ts';
import type { AtProvider } from '../api/workspace-schema.ts';
import type { ChangeLog } from '../crossplane/change-log.ts';
import type { ReadyReason } from '../crossplane/conditions.ts';
import type { Failure } from '../crossplane/failure.ts';
import type { Permissions } from '../crossplane/policies.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Editor } from '../kube/editor.ts';
import type { Event, EventRecorder } from '../kube/events.ts';
import type { Relay } from '../relay/relay.ts';
import type { MemoryGuard, MemoryShare } from '../scheduler/memory-guard.ts';
import type { Sources } from '../source/sources.ts';
import type { ProcessIdentity } from '../state/record.ts';
import type { Store, StoredRecord } from '../state/store.ts';
import type { Binaries } from '../tofu/binaries.ts';
import type { ErrorFormat } from '../tofu/diagnostics.ts';
import type { Redactor } from '../tofu/masking/redactor.ts';
import type { Tofu } from '../tofu/tofu.ts';
import type { Layout } from '../workdir/layout.ts';
import type { ProviderStore } from '../workdir/provider-store.ts';
import type { Workdir } from '../workdir/workdir.ts';
import type { Inputs } from './inputs/inputs.ts';
import type { Identity } from './moves/identity.ts';
import type { Chronicle } from './report/chronicle.ts';
import type { WorkspaceMetrics } from './report/metrics.ts';

export interface Settings {
  pollMs: number;
  pollJitterMs: number;
  timeoutMs: number;
  concurrency: number;
  managementPolicies: boolean;
  errorFormat: ErrorFormat;
  planOnly: boolean;
  claimTtlMs: number;
  labelSelector: string;
}

/** What all Workspaces share. */
export interface Services {
  settings: Settings;
  client: KubeClient;
  events: EventRecorder;
  log: Logger;
  layout: Layout;
  providers: ProviderStore;
  /** Absent with --no-fast-drift-checks. */
  relay: Relay | undefined;
  sources: Sources;
  binaries: Binaries;
  memoryGuard: MemoryGuard;
  metrics: WorkspaceMetrics;
  changeLog: ChangeLog | undefined;
  store: Store;
  process: ProcessIdentity;
}

/** Applies in a row, with the same inputs, after which no check has come back clean. */
export interface Unsettled {
  inputs: string;
  applies: number;
  /** What the last of them changed. */
  subjects: string[];
  lastAt: number;
}

/** What is kept about a Workspace from one pass to the next. A restart loses it, so nothing vital is here. */
export interface Memory {
  failures: number;
  unsettled?: Unsettled | undefined;
  /** When a check last came back clean. */
  inSyncAt?: number;
  /** For an observer, whose record has no applied inputs: those of its last clean check. */
  observed?: string;
  /** When the last check that gave a plan began. */
  checkedAt?: number;
  /** Relayed plans in a row that were not clean although the ordinary plan was. */
  falseAlarms?: { count: number; checksToSkip: number } | undefined;
  /** The last run of another pod that an event has said we wait for. */
  awaitedRun?: string;
  /** Set during a pass. Handing over drops a plan, but lets an apply finish under its claim. */
  running?: { cancel(token: string): void; handOver(): void } | undefined;
}

/** What the watches know of how the Workspaces depend on each other, by key. */
export interface Neighbours {
  readonly isWatching: boolean;
  upstreamOf(key: string): string[];
  /** Only those that may have resources. */
  dependentsOf(key: string): string[];
  filter(matches: (other: Neighbour) => boolean): string[];
}

export interface Neighbour {
  identity: Identity;
  /** Whether it may have resources. */
  isFinalized: boolean;
  /** Whether its status says that it waits because of a state. */
  isBlocked: boolean;
}

/** One reconcile of one Workspace. */
export interface Pass {
  services: Services;
  /** As it was when the pass began. `editor.latest` follows later changes. */
  workspace: Workspace;
  editor: Editor<Workspace>;
  permissions: Permissions;
  memory: Memory;
  workdir: Workdir;
  memoryShare: MemoryShare;
  /** Loaded by the first stage that needs it. */
  record: StoredRecord;
  log: Logger;
  redactor: Redactor;
  startedAt: number;
  timeoutMs: number;
  /** Ends work that can simply be done again. */
  signal: AbortSignal;
  /** Ends an apply, or what follows one. On shutdown it fires later than `signal`. */
  applySignal: AbortSignal;
  /** What the stages have learned, which is published even if a later one fails. */
  findings: { atProvider: AtProvider; events: Event[]; notices: string[]; hold: HoldDetails };
  chronicle: Chronicle;
  fleet: Neighbours;
  /** Asks for a pass over another Workspace. One of another replica has it at its next poll. */
  wake: (key: string) => void;
  /** Fires when the process begins to shut down. */
  shutdown: AbortSignal;
}

/** A directory in which tofu is ready to plan. */
export interface Site {
  tofu: Tofu;
  directory: string;
  inputs: Inputs;
  /** Changes with anything that init reads. */
  fingerprint: string;
  /** The same without the variables. */
  setup: string;
  /** Hash of all that people have asked for. Unlike the fingerprint, it is the same in every pod. */
  desired: string;
  /** Hash of what an apply writes into the state even if no resource changes. It is the same in every pod. */
  written: string;
  isEncrypted: boolean;
}

/** Before init, which tells what the module consists of. */
export type BareSite = Omit<Site, 'desired' | 'written' | 'isEncrypted'>;

/** These wait for a person, and count as errors. */
export type BlockReason = 'Interrupted' | 'StateLocked' | 'StateMissing' | 'StateConflict';

export type UpToDateReason =
  | BlockReason
  | 'NoChanges'
  | 'Applying'
  | 'Planning'
  | 'ApplyFailed'
  | 'RetriesExhausted'
  | 'Drifted'
  | 'NotConverging'
  | 'PlanOnly'
  | 'AwaitingApproval'
  | 'OutsideWindow'
  | 'WaitingForDependency';

export type HoldDetails = Omit<HoldStatus, 'reason'>;

export interface UpToDate {
  reason: UpToDateReason;
  message?: string;
  /** What the message asks for or waits for, as fields. */
  hold?: HoldDetails | undefined;
}

/** How a pass ended. What it leaves out stays as it was. */
export interface Outcome {
  /** `verify` checks that an apply has settled; `again` starts over; `soon` waits for another pod's run. */
  next: 'poll' | 'retry' | 'soon' | 'verify' | 'again' | 'stop';
  synced?: true | 'paused' | Failure;
  ready?: ReadyReason | undefined;
  upToDate?: UpToDate;
  /** Brings the next poll forward to this time. */
  wakeAt?: number | undefined;
}
