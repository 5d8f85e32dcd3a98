import type { Secrets } from '../../common/masking/redactor.ts';
import type { RuleSet } from '../../policy/engine/rules.ts';
import type { Stream } from '../protocol/events.ts';
import type { BackendChange, CredentialSource, ModuleSpec, StateOrigin } from '../protocol/module.ts';
import type { Plan, PlanKey, PlanRequest } from '../protocol/plan.ts';
import type { DetachedRun } from '../protocol/pod.ts';
import type { ClaimTerms, Execution, StateCommand } from '../protocol/run.ts';
import type { Phase, Session } from '../protocol/runner.ts';
import type { LocalStateNote, StateFileKind } from '../protocol/state-files.ts';
import { decodeSpec, type Encoded, encodeSecrets } from '../remote/messages.ts';
import { Backlog } from './backlog.ts';
import { ClaimDeadline } from './claim-deadline.ts';
import { HostedRun } from './hosted-run.ts';
import type { Handlers, Incoming } from './incoming.ts';

/** A session that a controller drives from afar. With an execution in it, it outlasts that controller. */
export class HostedSession {
  readonly #session: Session;
  readonly #shutdown: AbortSignal;
  readonly #backlog = new Backlog();
  readonly #deadline = new ClaimDeadline();
  #secrets: Secrets = { values: [], contents: [] };
  #run: HostedRun | undefined;

  /** `shutdown` interrupts an execution. */
  constructor(session: Session, shutdown: AbortSignal) {
    this.#session = session;
    this.#shutdown = shutdown;
  }

  get hasRun(): boolean {
    return this.#run !== undefined;
  }

  get isAcknowledged(): boolean {
    return this.#run?.isAcknowledged ?? false;
  }

  /** Describes the execution to the controller that takes the session over. */
  handOver(): (Omit<DetachedRun, 'secrets'> & { secrets: Encoded<Secrets> }) | undefined {
    if (!this.#run) return undefined;
    this.#run.detach();
    const { claim: _, ...execution } = this.#run.execution;
    return { ...execution, secrets: encodeSecrets(this.#secrets), isAcknowledged: this.isAcknowledged };
  }

  close(): Promise<void> {
    return this.#session.close();
  }

  handlersFor({ signal, signals, gone, content }: Incoming): Handlers {
    const session = this.#session;
    const kept = <T>(stream: Stream<T>): Stream<T> => this.#keepEventsOf(stream);
    return {
      localStateNote: () => session.localStateNote(),
      noteLocalState: (note?: LocalStateNote) => session.noteLocalState(note),
      localStateChecksum: () => session.localStateChecksum(),
      inspectStateFile: (kind: StateFileKind) => session.inspectStateFile(kind),
      readStateFile: (kind: StateFileKind) => session.readStateFile(kind),
      replaceLocalState: (hasContent: boolean) => session.replaceLocalState(hasContent ? content : undefined),
      removeStateFile: (kind: StateFileKind) => session.removeStateFile(kind),

      readCredential: async (source: CredentialSource) => (await session.readCredential(source)).toString('base64'),
      waitForRoom: (phase: Phase) => session.waitForRoom(phase, signal),
      prepare: (encoded: Encoded<ModuleSpec>) => {
        const spec = decodeSpec(encoded);
        this.#secrets = spec.secrets;
        return kept(session.prepare(spec, signal));
      },
      preparePreview: (spec: Encoded<ModuleSpec>, origin: StateOrigin) =>
        session.preparePreview(decodeSpec(spec), origin, origin.from === 'content' ? content : undefined, signal),
      followBackend: (change: BackendChange) => kept(session.followBackend(change, signal)),
      installForState: () => kept(session.installForState(signal)),
      newLockFile: () => session.newLockFile(),
      readState: () => kept(session.readState(signal)),
      pushState: () => kept(session.pushState(content, signal)),
      unlock: (lockId: string) => kept(session.unlock(lockId, signal)),
      deleteWorkspace: () => session.deleteWorkspace(signal),
      plan: (request: PlanRequest) => kept(session.plan(request, signal)),
      planDestroy: (request: PlanRequest) => kept(session.planDestroy(request, signal)),
      showPlan: (plan: Plan) => session.showPlan(plan, signal),
      showPlanJson: (plan: Plan) => session.showPlanJson(plan, signal),
      findReverted: (plan: Plan) => kept(session.findReverted(plan, signal)),
      keepPlan: (plan: Plan, key: PlanKey) => session.keepPlan(plan, key),
      findKeptPlan: (fresh: Plan, key: PlanKey) => kept(session.findKeptPlan(fresh, key, signal)),
      checkRules: (command: StateCommand, rules: RuleSet) => kept(session.checkRules(command, rules, signal)),

      start: (execution: Execution) => {
        if (this.#run) throw new Error('the session has had its execution');
        this.#run = new HostedRun(session, execution, {
          backlog: this.#backlog,
          deadline: this.#deadline,
          shutdown: this.#shutdown,
        });
      },
      attach: () => this.#started.attach(signals, gone),
      extendClaim: (terms: ClaimTerms) => this.#deadline.extend(terms),
      acknowledge: () => {
        if (this.#run) this.#run.isAcknowledged = !this.#run.isRunning;
      },
    };
  }

  get #started(): HostedRun {
    if (!this.#run) throw new Error('the session has no execution');
    return this.#run;
  }

  /** The log of a run begins with its init and plan, and what those found must be masked in the rest. */
  async *#keepEventsOf<T>(stream: Stream<T>): Stream<T> {
    for (;;) {
      const { done, value } = await stream.next();
      if (done) return value;
      if (!this.#run) this.#backlog.add(value);
      yield value;
    }
  }
}
