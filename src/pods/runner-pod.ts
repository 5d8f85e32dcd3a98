import type { Logger } from 'pino';
import { messageOf } from '../common/errors.ts';
import { forwardAbort } from '../common/interruption.ts';
import { pause } from '../common/timers.ts';
import type { KubeClient } from '../kube/client.ts';
import { keyOf } from '../kube/objects.ts';
import { PODS } from '../kube/resources.ts';
import { RunnerLost } from '../runner/protocol/pod.ts';
import type { DirectoryName, Session } from '../runner/protocol/runner.ts';
import { Allowance } from '../runner/remote/budget.ts';
import type { RunnerStatus } from '../runner/remote/messages.ts';
import { RemoteRunner } from '../runner/remote/remote-runner.ts';
import { ensureKeys, type PodKeys } from './keys.ts';
import { obstacleInEvents } from './start-events.ts';
import { protection } from './template.ts';
import type { PodView } from './view.ts';

const POLL_MS = 5000;
const FIRST_RETRY_MS = 50;
/** A runner that keeps hanging up must not keep the controller busy. */
const REDIAL_MS = 1000;
/** How long a runner may take to listen, or to leave, before that counts as a problem. */
const PATIENCE_MS = 30_000;
/** A Pod that has not started after this long has its events read. */
const USUAL_START_MS = 15_000;
/** After this long that is a problem, even if neither its status nor its events give a reason. */
const SLOW_START_MS = 120_000;
/** About how long a kubelet takes to report that a container has ended. */
const EXPLAIN_MS = 3000;
/** About how long an idle Pod takes to go. If it takes longer, another is asked. */
const MAKING_WAY_MS = 10_000;
/** About how long a rollout of the provider takes. */
const NEW_MS = 300_000;
/** Time to save the state of a run that has just ended. A runner that is silent must not hold up a shutdown. */
const SHUTDOWN_MS = 10_000;

export const POD_STATES = ['starting', 'idle', 'busy', 'leaving', 'stuck'] as const;
export type PodState = (typeof POD_STATES)[number];

export interface PodSurroundings {
  client: KubeClient;
  log: Logger;
  claimTtlMs: number;
  stop: AbortSignal;
  /** Its state, or the room in it, may have changed. */
  onChange(): void;
  isAwaited(team: string): boolean;
}

/** One runner Pod as this process knows it, from its start to its deletion. */
export class RunnerPod {
  readonly #surroundings: PodSurroundings;
  readonly #firstSeenAt = performance.now();
  readonly #wasSeenCreated: boolean;
  readonly #allowance = new Allowance();
  #view: PodView;
  #isGone = false;
  #keys: PodKeys | undefined;
  #runner: RemoteRunner | undefined;
  #connecting: Promise<RemoteRunner> | undefined;
  #status: RunnerStatus | undefined;
  #unattended: DirectoryName[] = [];
  /** Why the last attempt to ask the runner failed, and since when all have. */
  #silence: { why: string; since: number } | undefined;
  #obstacleInEvents: string | undefined;
  #sessions = 0;
  #executions = 0;
  #lastUsedAt = performance.now();
  #dismissedAt: number | undefined;
  #madeWayAt = Number.NEGATIVE_INFINITY;
  #hasServed = false;
  #wakeUp = new AbortController();

  constructor(view: PodView, surroundings: PodSurroundings, wasSeenCreated: boolean) {
    this.#wasSeenCreated = wasSeenCreated;
    this.#view = view;
    this.#surroundings = surroundings;
  }

  get view(): PodView {
    return this.#view;
  }

  get title(): string {
    return `runner Pod ${keyOf(this.#view)}`;
  }

  /** Absent unless it is connected. */
  get runner(): RemoteRunner | undefined {
    return this.#runner;
  }

  /** Whether its runner has ever answered this process. */
  get hasServed(): boolean {
    return this.#hasServed;
  }

  get lastUsedAt(): number {
    return this.#lastUsedAt;
  }

  /** Whether it was made a short while ago, and since this process began. */
  get isNew(): boolean {
    return this.#wasSeenCreated && performance.now() - this.#firstSeenAt < NEW_MS;
  }

  get isMakingWay(): boolean {
    return performance.now() - this.#madeWayAt < MAKING_WAY_MS;
  }

  get isLeaving(): boolean {
    const { goneBy, failure } = this.#view;
    return Boolean(this.#isGone || goneBy || failure || this.#dismissedAt || this.#status?.isClosing);
  }

  get state(): PodState {
    if (this.problem) return 'stuck';
    if (this.isLeaving) return 'leaving';
    if (!this.#status) return 'starting';
    return this.#sessions > 0 || this.#status.hasUnfinishedWork ? 'busy' : 'idle';
  }

  /** What a person may have to see to. */
  get problem(): string | undefined {
    const { address, goneBy, failure, obstacle = address ? undefined : this.#obstacleInEvents } = this.#view;
    const isOver = (ms: number, since: number): boolean => performance.now() - since > ms;
    if (goneBy) return Date.now() > goneBy + PATIENCE_MS ? `${this.title} was deleted, but does not go` : undefined;
    if (failure) return undefined;
    if (
      this.#silence &&
      (!address || isOver(Math.min(PATIENCE_MS, this.#surroundings.claimTtlMs), this.#silence.since))
    )
      return `cannot reach ${this.title}: ${this.#silence.why}`;
    if (obstacle) return `${this.title} cannot start: ${obstacle}`;
    if (!address && isOver(SLOW_START_MS, this.#firstSeenAt)) return `${this.title} is slow to start; see its events`;
    const isLingering = this.#sessions === 0 && this.#dismissedAt && isOver(PATIENCE_MS, this.#dismissedAt);
    return isLingering ? `${this.title} cannot retire yet, since it has unfinished work` : undefined;
  }

  /** How many more sessions it takes from this process. */
  get room(): number {
    return this.#status && !this.isLeaving ? Math.max(this.#status.capacity - this.#sessions, 0) : 0;
  }

  /** The directories with an execution or an unsaved state that no controller attends to. */
  get unattended(): DirectoryName[] {
    return this.#unattended;
  }

  /** Undefined unless its runner has just said. */
  get hasUnfinishedWork(): boolean | undefined {
    return this.#status?.hasUnfinishedWork;
  }

  /** For how long every attempt to reach it has failed. */
  get silentMs(): number {
    return this.#silence ? performance.now() - this.#silence.since : 0;
  }

  update(view: PodView | undefined): void {
    // An answer to a request can be older than what the watch has said since, and a container never starts again.
    if (view && !this.#view.termination) this.#view = view;
    this.#isGone ||= !view;
    if (this.#isGone || this.#view.termination) this.#runner?.disconnect();
    this.#wakeUp.abort();
  }

  /** Gives it no more work, and deletes it as soon as that loses nothing. */
  dismiss(): void {
    if (this.#dismissedAt) return;
    this.#dismissedAt = performance.now();
    this.#wakeUp.abort();
  }

  makeWay(): void {
    if (!this.#dismissedAt) this.#madeWayAt = performance.now();
    this.dismiss();
  }

  /** Keeps asking for its status, and protects, retires and deletes it. */
  async attend(): Promise<void> {
    const { stop, log, onChange } = this.#surroundings;
    for (let failures = 0; !this.#isGone && !stop.aborted; ) {
      this.#wakeUp = new AbortController();
      const unlink = forwardAbort(stop, this.#wakeUp);
      await this.#look().catch((error: unknown) => {
        log.debug({ pod: this.#view.name, problem: messageOf(error) }, 'cannot see to a runner Pod yet');
      });
      onChange();
      failures = this.#silence ? failures + 1 : 0;
      await pause(failures > 0 ? Math.min(FIRST_RETRY_MS * 1.25 ** failures, POLL_MS) : POLL_MS, this.#wakeUp.signal);
      unlink();
    }
    setTimeout(() => this.#runner?.disconnect(), SHUTDOWN_MS).unref();
  }

  /** Undefined if another session has the directory. */
  async open(directory: DirectoryName): Promise<Session | undefined> {
    let [session, isExecuting] = [undefined as Session | undefined, false];
    const onClose = (): void => {
      this.#sessions--;
      this.#lastUsedAt = performance.now();
      this.#dismissedAt &&= performance.now();
      if (isExecuting) this.#executions--;
      if (isExecuting || this.#dismissedAt) this.#wakeUp.abort();
      this.#surroundings.onChange();
    };
    const onExecute = async (): Promise<void> => {
      isExecuting = true;
      this.#executions++;
      // The next look at the Pod tries again, and no apply is held up for it.
      await this.#protect(true).catch(() => {});
    };
    this.#sessions++;
    this.#unattended = this.#unattended.filter(({ uid }) => uid !== directory.uid);
    try {
      const explain = (problem: string): Promise<string> => this.#explain(problem);
      const runner = await this.#connect().catch(async (error: unknown) => {
        throw new RunnerLost(await explain(messageOf(error)));
      });
      const ticket = (await this.#ensureKeys()).ticketFor(directory);
      session = await this.#noteSilence(runner.open({ ...directory, ticket }, { explain, onExecute, onClose }));
      this.#silence = undefined;
      return session;
    } finally {
      if (!session) onClose();
    }
  }

  #connect(): Promise<RemoteRunner> {
    if (this.#runner) return Promise.resolve(this.#runner);
    this.#connecting ??= this.#noteSilence(this.#dial()).finally(() => {
      this.#connecting = undefined;
    });
    return this.#connecting;
  }

  async #dial(): Promise<RemoteRunner> {
    const { namespace, name, uid, address } = this.#view;
    if (!address || this.#isGone) throw new Error('it is not running');
    const link = { key: (await this.#ensureKeys()).connection, claimTtlMs: this.#surroundings.claimTtlMs };
    const runner = await RemoteRunner.connect({ namespace, name, uid }, address, link, this.#allowance);
    runner.onDisconnect(() => {
      this.#runner = undefined;
      this.#status = undefined;
      setTimeout(() => this.#wakeUp.abort(), REDIAL_MS).unref();
    });
    this.#runner = runner;
    return runner;
  }

  async #ensureKeys(): Promise<PodKeys> {
    this.#keys ??= await ensureKeys(this.#surroundings.client, this.#view);
    return this.#keys;
  }

  async #look(): Promise<void> {
    const { failure, address, goneBy, isProtected } = this.#view;
    if (failure) return this.#delete(failure);
    if (!address) return goneBy ? undefined : this.#lookBeforeStart();
    // Without the protection it has nothing to lose. With it, a person decides.
    if (this.silentMs > this.#surroundings.claimTtlMs && !isProtected) return this.#delete('it does not answer');
    const executions = this.#executions;
    const { hasUnfinishedWork } = await this.#noteSilence(this.#askStatus());
    await this.#protect(hasUnfinishedWork || executions > 0 || this.#executions > 0);
    if (goneBy || this.#sessions > 0 || hasUnfinishedWork) return;
    if (await this.#runner?.retire(this.#dismissedAt ? 0 : this.#view.idleMs)) {
      this.dismiss();
      await this.#delete('it is idle');
    }
  }

  async #lookBeforeStart(): Promise<void> {
    const { client, claimTtlMs, isAwaited } = this.#surroundings;
    const { team, idleMs, obstacle } = this.#view;
    if (isAwaited(team)) this.#lastUsedAt = performance.now();
    // One that is only slow may be what another replica waits for.
    const isUnwanted = performance.now() - this.#lastUsedAt > Math.max(idleMs, claimTtlMs);
    if (isUnwanted || (this.#dismissedAt && this.problem)) return this.#delete('it has not started');
    await this.#noteSilence(this.#ensureKeys());
    this.#silence = undefined;
    if (!obstacle && performance.now() - this.#firstSeenAt > USUAL_START_MS)
      this.#obstacleInEvents = await obstacleInEvents(client, this.#view);
  }

  async #askStatus(): Promise<RunnerStatus> {
    const [runner, keys] = [await this.#connect(), await this.#ensureKeys()];
    const status = await runner.status().catch((error: unknown) => {
      runner.disconnect();
      throw error;
    });
    this.#status = status;
    this.#unattended = status.unattended.flatMap(({ ticket, ...directory }) =>
      ticket === keys.ticketFor(directory) ? directory : [],
    );
    this.#silence = undefined;
    this.#hasServed = true;
    return status;
  }

  async #noteSilence<T>(attempt: Promise<T>): Promise<T> {
    try {
      return await attempt;
    } catch (error) {
      this.#silence = { why: messageOf(error), since: this.#silence?.since ?? performance.now() };
      this.#status = undefined;
      this.#unattended = [];
      throw error;
    }
  }

  async #protect(isOn: boolean): Promise<void> {
    if (this.#view.isProtected === isOn) return;
    // The UID cannot be changed, so the patch fails on a later Pod of the same name.
    const metadata = { uid: this.#view.uid, ...protection(isOn) };
    await this.#surroundings.client.merge(PODS, this.#view, { metadata });
    this.#view = { ...this.#view, isProtected: isOn };
  }

  async #delete(why: string): Promise<void> {
    if (this.#view.goneBy) return;
    await this.#surroundings.client.delete(PODS, this.#view);
    this.#surroundings.log.info({ pod: this.#view.name, why }, 'deleted a runner Pod');
  }

  /** A broken connection is most often the first sign of a container that has ended. */
  async #explain(problem: string): Promise<string> {
    const { stop } = this.#surroundings;
    const giveUpAt = performance.now() + EXPLAIN_MS;
    const isUnexplained = (): boolean => !this.#view.failure && !this.#isGone && !this.#runner;
    await pause(FIRST_RETRY_MS, stop);
    while (isUnexplained() && performance.now() < giveUpAt && !stop.aborted) await pause(FIRST_RETRY_MS, stop);
    const { failure, goneBy } = this.#view;
    if (goneBy || (this.#isGone && !failure)) return `${this.title} was deleted`;
    return failure ? `${this.title} has ended: ${failure}` : `lost touch with ${this.title}: ${problem}`;
  }
}
