import type { Content } from '../../common/content.ts';
import { wrapError } from '../../common/errors.ts';
import type { Redactor } from '../../common/masking/redactor.ts';
import type { RuleSet, Violation } from '../../policy/engine/rules.ts';
import type { RunnerEvent, Stream } from './events.ts';
import type { BackendChange, ModuleInfo, ModuleSpec, PreviewInfo, StateOrigin } from './module.ts';
import type { DestroyPlan, MarkedPlan, Plan, PlanKey, PlanRequest, PlanResult } from './plan.ts';
import type { Execution, ExecutionResult, ExecutionSignals, StateCommand } from './run.ts';
import type { Phase, Session } from './runner.ts';
import type { State } from './state.ts';

/** How a reconcile is told to stop. */
export interface StopSignals {
  /** Ends work that can simply be done again. */
  plans: AbortSignal;
  /** Ends an apply, or what follows one. On shutdown it fires later than `plans`. */
  applies: AbortSignal;
}

interface TofuClientOptions {
  signals: StopSignals;
  redactor: Redactor;
  /** Gets every event of every call. */
  onEvent: (event: RunnerEvent) => void;
}

/** A session's long calls as promises. Each stops with the reconcile, and the secrets that it finds get masked. */
export class TofuClient {
  readonly session: Session;
  readonly signals: StopSignals;
  readonly redactor: Redactor;
  readonly #onEvent: TofuClientOptions['onEvent'];

  constructor(session: Session, { signals, redactor, onEvent }: TofuClientOptions) {
    this.session = session;
    this.signals = signals;
    this.redactor = redactor;
    this.#onEvent = onEvent;
  }

  waitForRoom(phase: Phase): Promise<void> {
    return this.#follow(this.session.waitForRoom(phase, this.signals.plans));
  }

  prepare(spec: ModuleSpec, onEvent: (event: RunnerEvent) => void): Promise<ModuleInfo> {
    return this.#follow(this.session.prepare(spec, this.signals.plans), onEvent);
  }

  preparePreview(
    spec: ModuleSpec,
    origin: StateOrigin,
    content: Content | undefined,
    onEvent: (event: RunnerEvent) => void,
  ): Promise<PreviewInfo> {
    return this.#follow(this.session.preparePreview(spec, origin, content, this.signals.plans), onEvent);
  }

  followBackend(change: BackendChange): Promise<boolean> {
    return this.#follow(this.session.followBackend(change, this.signals.plans));
  }

  installForState(): Promise<void> {
    return this.#follow(this.session.installForState(this.signals.plans));
  }

  readState(signal = this.signals.plans): Promise<State> {
    return wrapError('cannot list tofu resources', () => this.#follow(this.session.readState(signal)));
  }

  pushState(content: Content): Promise<void> {
    return this.#follow(this.session.pushState(content, this.signals.plans));
  }

  unlock(lockId: string): Promise<void> {
    return this.#follow(this.session.unlock(lockId, this.signals.plans));
  }

  deleteWorkspace(): Promise<void> {
    return this.#follow(this.session.deleteWorkspace(this.signals.applies));
  }

  plan(request: PlanRequest): Promise<PlanResult> {
    return this.#follow(this.session.plan(request, this.signals.plans));
  }

  planDestroy(request: PlanRequest): Promise<DestroyPlan> {
    return this.#follow(this.session.planDestroy(request, this.signals.plans));
  }

  showPlan(plan: Plan, signal = this.signals.plans): Promise<string> {
    return this.#follow(this.session.showPlan(plan, signal));
  }

  showPlanJson(plan: Plan): Promise<MarkedPlan | undefined> {
    return this.#follow(this.session.showPlanJson(plan, this.signals.plans));
  }

  findReverted(plan: Plan): Promise<string[]> {
    return this.#follow(this.session.findReverted(plan, this.signals.plans));
  }

  findKeptPlan(fresh: Plan, key: PlanKey): Promise<Plan | undefined> {
    return this.#follow(this.session.findKeptPlan(fresh, key, this.signals.plans));
  }

  checkRules(command: StateCommand, rules: RuleSet): Promise<Violation[]> {
    return this.#follow(this.session.checkRules(command, rules, this.signals.plans));
  }

  /** Attaches to the execution instead, if an earlier session has begun it. */
  execute(
    execution: Execution,
    signals: ExecutionSignals,
    onEvent: (event: RunnerEvent) => void,
  ): Promise<ExecutionResult> {
    const { session } = this;
    const isBegun = session.inPod?.detached?.runId === execution.runId;
    return this.#follow(isBegun ? session.inPod.attach(signals) : session.execute(execution, signals), onEvent);
  }

  async #follow<T>(stream: Stream<T>, onEvent?: (event: RunnerEvent) => void): Promise<T> {
    for (;;) {
      const { done, value } = await stream.next().catch(async (error: unknown) => {
        // The error is about to be masked, which must not hold up the event loop.
        await this.redactor.catchUp();
        throw error;
      });
      if (done) return value;
      if (value.type === 'secret') this.redactor.addValue(value.value);
      // Whoever gets a line may mask it at once.
      if (value.type === 'log') await this.redactor.catchUp();
      this.#onEvent(value);
      onEvent?.(value);
    }
  }
}
