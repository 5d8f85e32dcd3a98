import type { ClientHttp2Session } from 'node:http2';
import type { Content } from '../../common/content.ts';
import type { RuleSet, Violation } from '../../policy/engine/rules.ts';
import type { Stream } from '../protocol/events.ts';
import type {
  BackendChange,
  CredentialSource,
  ModuleInfo,
  ModuleSpec,
  PreviewInfo,
  StateOrigin,
} from '../protocol/module.ts';
import type { DestroyPlan, MarkedPlan, Plan, PlanKey, PlanRequest, PlanResult } from '../protocol/plan.ts';
import { type InPod, RunnerLost } from '../protocol/pod.ts';
import { RunnerError } from '../protocol/problem.ts';
import type { Execution, ExecutionResult, ExecutionSignals, StateCommand } from '../protocol/run.ts';
import type { Phase, Session } from '../protocol/runner.ts';
import type { State } from '../protocol/state.ts';
import type { LocalStateNote, StateFileKind, StateFiles } from '../protocol/state-files.ts';
import type { Method, ResultOf } from './answers.ts';
import type { Budget } from './budget.ts';
import { ANSWER_MS, BrokenCall, Call } from './call.ts';
import { encodeSpec } from './messages.ts';
import type { SessionHooks } from './remote-runner.ts';

/** Time to copy a state in either direction. */
const TRANSFER_MS = 600_000;
const CLOSE_MS = 5000;

interface Parts {
  connection: ClientHttp2Session;
  id: string;
  budget: Budget;
  /** The call that opened the session, which lasts as long as it does. */
  lifeline: Call<'open'>;
}

/** A session whose directory is in a runner Pod. One call that breaks ends it, since its outcome is unknown. */
export class RemoteSession implements Session {
  readonly inPod: InPod;
  readonly #parts: Parts;
  readonly #hooks: SessionHooks;
  readonly #broken = new AbortController();
  #loss: Promise<RunnerLost> | undefined;

  constructor(parts: Parts, found: Pick<InPod, 'pod' | 'detached'>, hooks: SessionHooks) {
    this.#parts = parts;
    this.#hooks = hooks;
    this.inPod = {
      ...found,
      attach: (signals) => this.#attach(signals),
      extendClaim: (terms) => this.#ask('extendClaim', [terms]),
      acknowledge: () => this.#ask('acknowledge', []),
    };
  }

  localStateNote(): Promise<LocalStateNote | undefined> {
    return this.#ask('localStateNote', []);
  }

  noteLocalState(note: LocalStateNote | undefined): Promise<void> {
    return this.#ask('noteLocalState', note ? [note] : []);
  }

  localStateChecksum(): Promise<string | undefined> {
    return this.#ask('localStateChecksum', []);
  }

  inspectStateFile(kind: StateFileKind): ReturnType<StateFiles['inspectStateFile']> {
    return this.#ask('inspectStateFile', [kind]);
  }

  async *readStateFile(kind: StateFileKind): AsyncGenerator<Buffer> {
    for await (const item of this.#call('readStateFile', [kind], (call) => call.answerWithin(TRANSFER_MS)))
      if (Buffer.isBuffer(item)) yield item;
  }

  replaceLocalState(content: Content | undefined): Promise<void> {
    return this.#ask('replaceLocalState', [content !== undefined], content);
  }

  removeStateFile(kind: StateFileKind): Promise<void> {
    return this.#ask('removeStateFile', [kind]);
  }

  async readCredential(source: CredentialSource): Promise<Buffer> {
    return Buffer.from(await this.#ask('readCredential', [source]), 'base64');
  }

  waitForRoom(phase: Phase, signal: AbortSignal): Stream<void> {
    return this.#follow('waitForRoom', [phase], signal);
  }

  prepare(spec: ModuleSpec, signal: AbortSignal): Stream<ModuleInfo> {
    return this.#follow('prepare', [encodeSpec(spec)], signal);
  }

  preparePreview(
    spec: ModuleSpec,
    origin: StateOrigin,
    content: Content | undefined,
    signal: AbortSignal,
  ): Stream<PreviewInfo> {
    return this.#follow('preparePreview', [encodeSpec(spec), origin], signal, (call) => content && call.send(content));
  }

  followBackend(change: BackendChange, signal: AbortSignal): Stream<boolean> {
    return this.#follow('followBackend', [change], signal);
  }

  installForState(signal: AbortSignal): Stream<void> {
    return this.#follow('installForState', [], signal);
  }

  newLockFile(): Promise<ModuleSpec['lockFile']> {
    return this.#ask('newLockFile', []);
  }

  readState(signal: AbortSignal): Stream<State> {
    return this.#follow('readState', [], signal);
  }

  pushState(content: Content, signal: AbortSignal): Stream<void> {
    return this.#follow('pushState', [], signal, (call) => call.send(content));
  }

  unlock(lockId: string, signal: AbortSignal): Stream<void> {
    return this.#follow('unlock', [lockId], signal);
  }

  deleteWorkspace(signal: AbortSignal): Stream<void> {
    return this.#follow('deleteWorkspace', [], signal);
  }

  plan(request: PlanRequest, signal: AbortSignal): Stream<PlanResult> {
    return this.#follow('plan', [request], signal);
  }

  planDestroy(request: PlanRequest, signal: AbortSignal): Stream<DestroyPlan> {
    return this.#follow('planDestroy', [request], signal);
  }

  showPlan(plan: Plan, signal: AbortSignal): Stream<string> {
    return this.#follow('showPlan', [plan], signal);
  }

  showPlanJson(plan: Plan, signal: AbortSignal): Stream<MarkedPlan | undefined> {
    return this.#follow('showPlanJson', [plan], signal);
  }

  findReverted(plan: Plan, signal: AbortSignal): Stream<string[]> {
    return this.#follow('findReverted', [plan], signal);
  }

  keepPlan(plan: Plan, key: PlanKey): Promise<void> {
    return this.#ask('keepPlan', [plan, key]);
  }

  findKeptPlan(fresh: Plan, key: PlanKey, signal: AbortSignal): Stream<Plan | undefined> {
    return this.#follow('findKeptPlan', [fresh, key], signal);
  }

  checkRules(command: StateCommand, rules: RuleSet, signal: AbortSignal): Stream<Violation[]> {
    return this.#follow('checkRules', [command, rules], signal);
  }

  async *execute(execution: Execution, signals: ExecutionSignals): Stream<ExecutionResult> {
    await this.#hooks.onExecute();
    // With this answered, a `start` that a frozen runner reads late finds a deadline that has passed.
    await this.#ask('extendClaim', [execution.claim]);
    signals.interrupt.throwIfAborted();
    await this.#ask('start', [execution]);
    return yield* this.#attach(signals);
  }

  async close(): Promise<void> {
    await this.#parts.lifeline.answerWithin(CLOSE_MS).finish();
    this.#broken.abort();
    this.#parts.budget.release();
    this.#hooks.onClose();
  }

  #attach({ interrupt, kill, detach }: ExecutionSignals): Stream<ExecutionResult> {
    // Set up before any signal is passed on, since a shutdown that has fired both is no reason to interrupt tofu.
    const setUp = (call: Call<'attach'>): unknown => (detach ? call.failOn(detach) : call).stopOn(kill, 'kill');
    return this.#follow('attach', [], interrupt, setUp);
  }

  /** A call that runs tofu. Its signal is its deadline. */
  async *#follow<Name extends Method>(
    method: Name,
    args: unknown[],
    signal: AbortSignal,
    setUp?: (call: Call<Name>) => unknown,
  ): Stream<ResultOf<Name>> {
    const answers = this.#call(method, args, (call) => {
      setUp?.(call);
      call.stopOn(signal);
    });
    try {
      for (;;) {
        const { done, value } = await answers.next();
        if (done) return value;
        if (!Buffer.isBuffer(value)) yield value;
      }
    } catch (error) {
      // To the reconciler, these two mean that the controller itself is leaving, and that no reconcile is to follow.
      const kind = error instanceof RunnerError && !signal.aborted && error.problem.interruption;
      throw kind === 'shutdown' || kind === 'handover' ? await this.#lose('it is shutting down') : error;
    }
  }

  async #ask<Name extends Method>(method: Name, args: unknown[], content?: Content): Promise<ResultOf<Name>> {
    const answers = this.#call(method, args, (call) =>
      content ? call.answerWithin(TRANSFER_MS).send(content) : call.answerWithin(ANSWER_MS),
    );
    for (;;) {
      const { done, value } = await answers.next();
      if (done) return value;
    }
  }

  async *#call<Name extends Method>(
    method: Name,
    args: unknown[],
    setUp: (call: Call<Name>) => unknown,
  ): ReturnType<Call<Name>['read']> {
    const { connection, id, budget } = this.#parts;
    let call: Call<Name> | undefined;
    try {
      if (this.#loss) throw await this.#loss;
      call = new Call(connection, method, { session: id, args }, budget).failOn(this.#broken.signal);
      setUp(call);
      return yield* call.read();
    } catch (error) {
      throw error instanceof BrokenCall ? await this.#lose(error.message) : error;
    } finally {
      call?.end();
    }
  }

  #lose(problem: string): Promise<RunnerLost> {
    this.#loss ??= this.#hooks.explain(problem).then((message) => new RunnerLost(message));
    this.#broken.abort();
    this.#parts.lifeline.end();
    return this.#loss;
  }
}
