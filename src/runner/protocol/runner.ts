import type { Content } from '../../common/content.ts';
import type { RuleSet, Violation } from '../../policy/engine/rules.ts';
import type { Stream } from './events.ts';
import type { BackendChange, CredentialSource, ModuleInfo, ModuleSpec, PreviewInfo, StateOrigin } from './module.ts';
import type { DestroyPlan, MarkedPlan, Plan, PlanKey, PlanRequest, PlanResult } from './plan.ts';
import type { InPod } from './pod.ts';
import type { Execution, ExecutionResult, ExecutionSignals, RunReference, Sighting, StateCommand } from './run.ts';
import type { State } from './state.ts';
import type { StateFiles } from './state-files.ts';

// All that the reconciler knows of tofu, git and the disk. Arguments, events and results are JSON or bytes, apart from
// the signals that stop a call, so a runner can be in another process.

export interface DirectoryName {
  /** The UID of the Workspace. */
  uid: string;
  owner: { namespace?: string; name: string };
}

export interface DirectoryStatus {
  owner: DirectoryName['owner'] | undefined;
  /** Whether it has the only copy of a state. */
  hasUnsavedState: boolean;
  /** Whether a session is at work in it, or was killed in it, so that tofu may yet write a state. */
  hasUnfinishedSession: boolean;
}

/** Keeps a private directory for each Workspace, and runs tofu in it. */
export interface Runner {
  /** Locks the directory. Undefined if another session has it, in this or another pod. */
  open(directory: DirectoryName): Promise<Session | undefined>;

  /** The UIDs that have a directory. */
  listDirectories(): Promise<string[]>;
  /** Undefined if there is no such directory. */
  inspectDirectory(uid: string): Promise<DirectoryStatus | undefined>;
  removeDirectory(uid: string): Promise<void>;
  /** Removes the downloaded modules and providers that no directory uses. */
  pruneCaches(): Promise<void>;

  /** Looks for the processes of a run. Ask only about a run that no reconcile of this process is executing. */
  probe(run: RunReference): Promise<Sighting>;
  /** `interrupt` lets tofu save its state. `kill` also ends its plugins and provisioners. */
  stopRun(run: RunReference, how: 'interrupt' | 'kill'): Promise<void>;
}

/** A preview is a plan that makes way for any other run. */
export type Phase = 'preview' | 'plan' | 'apply';

/** The use of one directory by one reconcile. It takes one long call at a time. */
export interface Session extends StateFiles, ModuleCommands {
  /** Only if the runner is in a Pod. Then nothing that it says is trusted, and any call may throw `RunnerLost`. */
  readonly inPod?: InPod;
  readCredential(source: CredentialSource): Promise<Buffer>;
  /** Waits until there is enough memory. Before an apply it also fails if the disk is full. */
  waitForRoom(phase: Phase, signal: AbortSignal): Stream<void>;
  /** Fetches the module, writes the generated files, chooses a tofu, and runs init unless the last one still holds. */
  prepare(spec: ModuleSpec, signal: AbortSignal): Stream<ModuleInfo>;
  /** Like `prepare`, but with the backend replaced by a copy of a state, which lasts as long as the session. */
  preparePreview(
    spec: ModuleSpec,
    origin: StateOrigin,
    content: Content | undefined,
    signal: AbortSignal,
  ): Stream<PreviewInfo>;
  close(): Promise<void>;
}

/** What a session can do once `prepare` has succeeded. */
export interface ModuleCommands {
  /** Brings the state along if the module's backend has changed and `initArgs` ask for that. True if it has moved. */
  followBackend(change: BackendChange, signal: AbortSignal): Stream<boolean>;
  /** Installs the providers that only the state needs, which an init that could not see the state has left out. */
  installForState(signal: AbortSignal): Stream<void>;
  /** The provider versions that tofu has selected. Undefined if the user supplied them, or the spec has the same. */
  newLockFile(): Promise<ModuleSpec['lockFile']>;

  readState(signal: AbortSignal): Stream<State>;
  /** tofu refuses if the backend has a newer state, or one of another lineage that is not empty. */
  pushState(content: Content, signal: AbortSignal): Stream<void>;
  unlock(lockId: string, signal: AbortSignal): Stream<void>;
  /** tofu refuses if the workspace still holds a resource. */
  deleteWorkspace(signal: AbortSignal): Stream<void>;

  plan(request: PlanRequest, signal: AbortSignal): Stream<PlanResult>;
  planDestroy(request: PlanRequest, signal: AbortSignal): Stream<DestroyPlan>;
  /** The plan as a person would read it. It is not masked. */
  showPlan(plan: Plan, signal: AbortSignal): Stream<string>;
  /** Undefined if it is too large. */
  showPlanJson(plan: Plan, signal: AbortSignal): Stream<MarkedPlan | undefined>;
  /** The resources on which a saved plan undoes something that was done from outside. */
  findReverted(plan: Plan, signal: AbortSignal): Stream<string[]>;
  /** Keeps a saved plan for an hour, or until a check finds no changes. */
  keepPlan(plan: Plan, key: PlanKey): Promise<void>;
  /** The kept plan, if `fresh` differs from it only in values that change each time, such as a timestamp. */
  findKeptPlan(fresh: Plan, key: PlanKey, signal: AbortSignal): Stream<Plan | undefined>;

  /** What the rules say against a saved plan or a forget. It is not masked. */
  checkRules(command: StateCommand, rules: RuleSet, signal: AbortSignal): Stream<Violation[]>;

  /** Runs a command that writes the state. Its failure is part of the result, since there is a state to save either way. */
  execute(execution: Execution, signals: ExecutionSignals): Stream<ExecutionResult>;
}
