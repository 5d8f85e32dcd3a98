import { setTimeout as delay } from 'node:timers/promises';
import { Interruption } from '../../common/interruption.ts';
import { pause } from '../../common/timers.ts';
import type { RunnerEvent } from '../../runner/protocol/events.ts';
import type { ClaimTerms, ExecutionSignals, ProcessIdentity } from '../../runner/protocol/run.ts';
import type { State } from '../../runner/protocol/state.ts';
import type { Run, WorkspaceRecord } from '../../state/record/record.ts';
import type { StoredRecord } from '../../state/store.ts';
import { beginRun, endRun, putClaim, refundRun, reportLateRun } from '../../state/transitions/runs.ts';
import type { Transitions } from '../../state/transitions/transition.ts';
import { addToJournal, bounded, type Journal, unrecordedOf } from './journal.ts';

interface ClaimOptions {
  record: StoredRecord;
  process: ProcessIdentity;
  ttlMs: number;
  hasBackend: boolean;
  /** The state that the run starts from. */
  state: State;
  onRenewed: (terms: ClaimTerms) => void;
}

/** What stays the same from one holder of the claim to the next. */
export type RunFacts = Pick<Run, 'id' | 'operation' | 'who' | 'startedAt' | 'reserve' | 'inPod'> &
  Partial<Pick<Run, 'journal' | 'firstEventAt'>>;

/** With the time that a line takes to reach us, an event is in the journal within two seconds. */
const FLUSH_INTERVAL_MS = 500;
const MAX_GRACE_MS = 60_000;
export const RENEWALS_PER_TTL = 10;
export const TAKEN_OVER = 'another pod has taken over the Workspace';
/** The share of its time after which a claim that could not be renewed is given up. */
const GIVE_UP_AT = 0.9;

/** The right to apply, with the journal of what the apply does. */
export class RunClaim {
  readonly runId: string;
  readonly #run: RunFacts;
  readonly #options: ClaimOptions;
  readonly #graceMs: number;
  readonly #journal: Journal;
  readonly #interrupt = new AbortController();
  readonly #kill = new AbortController();
  /** The record before the run spent anything. */
  #claimedIn: WorkspaceRecord;
  #firstEventAt: string | undefined;
  #deadline: NodeJS.Timeout | undefined;
  /** Others go by the wall clock. Our own intervals must not, since it can be set back. */
  #renewedAt = { wall: 0, monotonic: 0 };
  #hasNews = false;
  #wakeUp = new AbortController();

  constructor(run: RunFacts, options: ClaimOptions) {
    this.runId = run.id;
    this.#run = run;
    this.#journal = { ...run.journal };
    this.#firstEventAt = run.firstEventAt;
    this.#options = options;
    this.#graceMs = Math.min(options.ttlMs, MAX_GRACE_MS);
    this.#claimedIn = options.record.value;
  }

  /**
   * `interrupt` fires on `stop`, when the claim is about to expire, or when another pod has taken over. `kill` fires
   * when tofu must not save, because no backend would stop it from writing over the successor's state.
   */
  get signals(): ExecutionSignals {
    return { interrupt: this.#interrupt.signal, kill: this.#kill.signal };
  }

  /** What a runner Pod goes by if it hears no more from us. */
  get terms(): ClaimTerms {
    const { ttlMs, hasBackend } = this.#options;
    const remainingMs = this.#renewedAt.monotonic + ttlMs * GIVE_UP_AT - performance.now();
    return { remainingMs, graceMs: this.#graceMs, hasBackend };
  }

  /** Whether tofu has got as far as a resource. */
  get hasBegun(): boolean {
    return this.#firstEventAt !== undefined;
  }

  /**
   * False if another run has it, or `isCurrent` denies that the plan still holds. `spending` goes into the same write.
   */
  async acquire(isCurrent: (record: WorkspaceRecord) => boolean, ...spending: Transitions): Promise<boolean> {
    const isFree = (record: WorkspaceRecord): boolean => {
      if (record.run || record.moved || !isCurrent(record)) return false;
      this.#claimedIn = record;
      return true;
    };
    // The run that is in the way may be ours, from a write that was sent twice over a connection that broke.
    return (
      (await this.#write(isFree, beginRun(this.runId), ...spending)) || this.#write((record) => this.#isOurs(record))
    );
  }

  /** Takes over the claim of a run in a runner Pod. Only the holder of that runner's session may. */
  adopt(): Promise<boolean> {
    // So that a cancel which the record has already is acted on at once.
    this.#hasNews = true;
    return this.#write(({ run }) => run?.id === this.runId && !run.ended);
  }

  /** Leaves the run to whoever attaches to it next, with the journal so far in case that its Pod has ended. */
  async abandon(): Promise<void> {
    clearTimeout(this.#deadline);
    const run = this.#snapshot(this.#renewedAt.wall);
    await this.#options.record.updateIf((record) => this.#isOurs(record), putClaim(run));
  }

  note(event: RunnerEvent): void {
    if (event.type === 'resource' && addToJournal(this.#journal, event, this.#options.state)) this.#hasNews = true;
    if (event.type !== 'begun') return;
    // Proof that the run holds the backend's lock. Until it is stored, a kill leaves a lock that we may not release.
    this.#firstEventAt = event.at;
    this.#hasNews = true;
    this.#wakeUp.abort();
  }

  /** For when the events have gaps: whatever the plan creates may have been begun. */
  assumeBegun(addresses: string[]): void {
    for (const address of addresses.filter((each) => !this.#journal[each]))
      this.note({ type: 'resource', address, action: 'create', step: 'started' });
  }

  /** Renews the claim and writes the journal until `done`. */
  async renewUntil(done: AbortSignal): Promise<void> {
    done.addEventListener('abort', () => this.#wakeUp.abort());
    while (!done.aborted) {
      await pause(FLUSH_INTERVAL_MS, this.#wakeUp.signal);
      this.#wakeUp = new AbortController();
      const isDue = performance.now() - this.#renewedAt.monotonic > this.#options.ttlMs / RENEWALS_PER_TTL;
      if (done.aborted || !(this.#hasNews || isDue)) continue;
      this.#hasNews = false;
      try {
        if (!(await this.#write((record) => this.#isOurs(record)))) this.#stopAfterTakeover();
        else if (this.#options.record.value.cancelled) await this.stop(this.#reason('the run was cancelled'));
      } catch {
        // The deadline decides for how long this may go on.
        this.#hasNews = true;
      }
    }
  }

  /** Interrupts the run. If this process was suspended, it first asks whether a successor is at work. */
  async stop(reason: unknown): Promise<void> {
    const { record, ttlMs } = this.#options;
    // The monotonic clock stands still while the machine is suspended.
    const silentMs = Math.max(performance.now() - this.#renewedAt.monotonic, Date.now() - this.#renewedAt.wall);
    if (silentMs > ttlMs + this.#graceMs) {
      const isOurs = record.reload().then(
        () => this.#isOurs(record.value),
        () => false,
      );
      if (!(await Promise.race([isOurs, delay(FLUSH_INTERVAL_MS, false)]))) this.#stopAfterTakeover();
    }
    this.#interrupt.abort(reason);
  }

  /** Ends the claim, with `results` in the same write. False, and without them, if a successor has closed the run. */
  async release(ended: Run['ended'], ...results: Transitions): Promise<boolean> {
    clearTimeout(this.#deadline);
    const { record, state } = this.#options;
    const run = { ...this.#snapshot(this.#renewedAt.wall), ended };
    if (await record.updateIf((value) => value.run?.id === this.runId, endRun(run), ...results)) return true;
    if (ended) await record.update(reportLateRun(run, unrecordedOf(this.#journal, state, true)));
    return false;
  }

  /** Ends the claim of a run that touched nothing, and gives back the approval and the tokens that it spent. */
  refund(): Promise<boolean> {
    return this.release(undefined, refundRun(this.#claimedIn));
  }

  #isOurs({ run }: WorkspaceRecord): boolean {
    const isHolder = run?.id === this.runId && run.process.instance === this.#options.process.instance;
    return isHolder && !run.ended && !run.signalledAt;
  }

  async #write(precondition: (record: WorkspaceRecord) => boolean, ...alongside: Transitions): Promise<boolean> {
    const { record, onRenewed } = this.#options;
    const askedAt = { wall: Date.now(), monotonic: performance.now() };
    if (!(await record.updateIf(precondition, ...alongside, putClaim(this.#snapshot(askedAt.wall))))) return false;
    this.#renewedAt = askedAt;
    clearTimeout(this.#deadline);
    const expired = this.#reason('the claim on the Workspace could not be renewed (--claim-ttl)');
    this.#deadline = setTimeout(() => void this.stop(expired), this.terms.remainingMs);
    onRenewed(this.terms);
    return true;
  }

  #snapshot(renewedAt: number): Run {
    const { process: identity, ttlMs } = this.#options;
    return {
      ...this.#run,
      process: identity,
      expiresAt: new Date(renewedAt + ttlMs).toISOString(),
      graceMs: this.#graceMs,
      firstEventAt: this.#firstEventAt,
      journal: bounded(this.#journal),
    };
  }

  #stopAfterTakeover(): void {
    const reason = this.#reason(TAKEN_OVER);
    if (this.#options.hasBackend) this.#kill.abort(reason);
    this.#interrupt.abort(reason);
  }

  #reason(why: string): Interruption {
    return new Interruption('claim', why, this.#graceMs);
  }
}
