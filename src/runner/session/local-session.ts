import { EventEmitter, on } from 'node:events';
import type { Content } from '../../common/content.ts';
import { wrapError } from '../../common/errors.ts';
import { forwardAbort } from '../../common/interruption.ts';
import { Redactor } from '../../common/masking/redactor.ts';
import type { RuleSet, Violation } from '../../policy/engine/rules.ts';
import type { MemoryGuard, MemoryShare } from '../memory/guard.ts';
import type { RunnerEvent, Stream } from '../protocol/events.ts';
import type {
  BackendChange,
  CredentialSource,
  ModuleInfo,
  ModuleSpec,
  PreviewInfo,
  StateOrigin,
} from '../protocol/module.ts';
import type { DestroyPlan, MarkedPlan, Plan, PlanKey, PlanRequest, PlanResult } from '../protocol/plan.ts';
import { RunnerError } from '../protocol/problem.ts';
import type { Execution, ExecutionResult, ExecutionSignals, StateCommand } from '../protocol/run.ts';
import type { Phase, Session } from '../protocol/runner.ts';
import type { State } from '../protocol/state.ts';
import { readMaskedPlan } from '../tofu/masked-plan.ts';
import { revertedIn } from '../tofu/plan-json.ts';
import { problemOf } from '../tofu/problems.ts';
import { readChanges } from '../tofu/show.ts';
import { WorkdirStateFiles } from '../workdir/state-files.ts';
import type { Workdir } from '../workdir/workdir.ts';
import { followBackend, pushState } from './backend-change.ts';
import { requireFreeSpace } from './disk-watch.ts';
import { readCredential } from './environment.ts';
import { execute } from './execute.ts';
import { initialize, whileInitialized } from './initialize.ts';
import { newLockFile } from './lock-file.ts';
import { findKeptPlan, keepPlan, planDestroy, planModule, showJson, showPlan } from './plans.ts';
import { type PrepareOptions, prepareModule } from './prepare.ts';
import { preparePreview } from './preview.ts';
import type { RootModule } from './root-module.ts';
import { checkRules } from './rules.ts';

export interface SessionOptions extends Omit<PrepareOptions, 'redactor' | 'emit'> {
  memoryGuard: MemoryGuard;
}

/** A session in this process, on a directory that it has locked. */
export class LocalSession extends WorkdirStateFiles implements Session {
  readonly #workdir: Workdir;
  readonly #options: SessionOptions;
  readonly #memory: MemoryShare;
  /** The memory guard stops either all that can be done again, or the execution alone. */
  readonly #outOfMemory = { plan: new AbortController(), apply: new AbortController() };
  readonly #events = new EventEmitter();
  readonly #emit = (event: RunnerEvent): void => void this.#events.emit('event', event);
  #prepared: RootModule | undefined;

  constructor(workdir: Workdir, options: SessionOptions) {
    super(workdir);
    this.#workdir = workdir;
    this.#options = options;
    this.#memory = options.memoryGuard.shareFor({
      directory: workdir.path,
      scratch: workdir.scratch,
      interrupt: (what, reason) => this.#outOfMemory[what].abort(reason),
    });
  }

  readCredential(source: CredentialSource): Promise<Buffer> {
    return readCredential(source);
  }

  waitForRoom(phase: Phase, signal: AbortSignal): Stream<void> {
    return this.#call(signal, async (signal) => {
      if (phase !== 'apply') return this.#memory.beginPlan(signal, phase === 'preview');
      await this.#memory.beginApply(signal);
      signal.throwIfAborted();
      await requireFreeSpace(this.#workdir);
    });
  }

  prepare(spec: ModuleSpec, signal: AbortSignal): Stream<ModuleInfo> {
    return this.#call(signal, async (signal) => {
      const { module, info } = await prepareModule(this.#workdir, spec, this.#optionsFor(spec), signal);
      this.#prepared = module;
      this.useLocalState({ file: module.tofu.localStateFile, tofuWorkspace: spec.tofuWorkspace });
      return info;
    });
  }

  preparePreview(
    spec: ModuleSpec,
    origin: StateOrigin,
    content: Content | undefined,
    signal: AbortSignal,
  ): Stream<PreviewInfo> {
    return this.#call(signal, async (signal) => {
      const { module, info } = await preparePreview(
        this.#workdir,
        spec,
        { ...origin, content },
        this.#optionsFor(spec),
        signal,
      );
      this.#prepared = module;
      return info;
    });
  }

  followBackend(change: BackendChange, signal: AbortSignal): Stream<boolean> {
    return this.#call(signal, (signal) => followBackend(this.#module, change, signal));
  }

  installForState(signal: AbortSignal): Stream<void> {
    return this.#call(signal, async (signal) => {
      if (this.#workdir.initialized?.needsState) await initialize(this.#module, signal);
    });
  }

  newLockFile(): Promise<ModuleSpec['lockFile']> {
    return newLockFile(this.#module);
  }

  readState(signal: AbortSignal): Stream<State> {
    return this.#call(signal, (signal) =>
      whileInitialized(this.#module, signal, () => this.#module.tofu.state(signal)),
    );
  }

  pushState(content: Content, signal: AbortSignal): Stream<void> {
    return this.#call(signal, (signal) => pushState(this.#module, content, signal));
  }

  unlock(lockId: string, signal: AbortSignal): Stream<void> {
    return this.#call(signal, (signal) => this.#module.tofu.forceUnlock(lockId, signal));
  }

  deleteWorkspace(signal: AbortSignal): Stream<void> {
    return this.#call(signal, (signal) => this.#module.tofu.deleteWorkspace(signal));
  }

  plan(request: PlanRequest, signal: AbortSignal): Stream<PlanResult> {
    return this.#call(signal, (signal) => planModule(this.#module, request, signal));
  }

  planDestroy(request: PlanRequest, signal: AbortSignal): Stream<DestroyPlan> {
    return this.#call(signal, (signal) => planDestroy(this.#module, request, signal));
  }

  showPlan(plan: Plan, signal: AbortSignal): Stream<string> {
    return this.#call(signal, (signal) => showPlan(this.#module, plan, signal));
  }

  showPlanJson(plan: Plan, signal: AbortSignal): Stream<MarkedPlan | undefined> {
    return this.#call(signal, (signal) => showJson(this.#module, plan, readMaskedPlan, signal));
  }

  findReverted(plan: Plan, signal: AbortSignal): Stream<string[]> {
    return this.#call(signal, async (signal) => revertedIn(await showJson(this.#module, plan, readChanges, signal)));
  }

  keepPlan(plan: Plan, key: PlanKey): Promise<void> {
    return keepPlan(this.#module, plan, key);
  }

  findKeptPlan(fresh: Plan, key: PlanKey, signal: AbortSignal): Stream<Plan | undefined> {
    return this.#call(signal, (signal) => findKeptPlan(this.#module, fresh, key, signal));
  }

  checkRules(command: StateCommand, rules: RuleSet, signal: AbortSignal): Stream<Violation[]> {
    return this.#call(signal, (signal) => checkRules(this.#module, command, rules, signal));
  }

  execute(execution: Execution, signals: ExecutionSignals): Stream<ExecutionResult> {
    const outOfMemory = this.#outOfMemory.apply.signal;
    return this.#call(signals.interrupt, () =>
      execute(this.#module, execution, { ...signals, outOfMemory }, this.#emit),
    );
  }

  close(): Promise<void> {
    this.#memory.end();
    return this.#workdir.close();
  }

  #optionsFor({ secrets }: ModuleSpec): PrepareOptions {
    const redactor = new Redactor(secrets, (value) => this.#emit({ type: 'secret', value }));
    return { ...this.#options, redactor, emit: this.#emit };
  }

  get #module(): RootModule {
    if (!this.#prepared) throw new Error('the session has no module yet');
    return this.#prepared;
  }

  /** Runs `work`, and yields the events that are emitted until it ends. */
  async *#call<T>(signal: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Stream<T> {
    const stop = new AbortController();
    const links = [signal, this.#outOfMemory.plan.signal].map((source) => forwardAbort(source, stop));
    const events = on(this.#events, 'event', { close: ['end'] });
    const ending = wrapError('cannot make tofu configuration directory', () => this.#workdir.create())
      .then(() => work(stop.signal))
      .then(
        (result) => ({ result }),
        (error: unknown) => new RunnerError(problemOf(error)),
      )
      .finally(() => {
        for (const unlink of links) unlink();
        this.#events.emit('end');
      });
    for await (const [event] of events) yield event;
    const ended = await ending;
    if (ended instanceof RunnerError) throw ended;
    return ended.result;
  }
}
