import { randomUUID } from 'node:crypto';
import { setTimeout as delay } from 'node:timers/promises';
import { Interruption } from '../interruption.ts';
import { pause } from '../timers.ts';
import type { State } from '../tofu/state.ts';
import type { Message } from '../tofu/stream.ts';
import { bounded, type Journal, note } from './journal.ts';
import { lockSignatures } from './liveness.ts';
import type { ProcessIdentity, Reserve, Run, WorkspaceRecord } from './record.ts';
import type { StoredRecord } from './store.ts';
import { beginRun, endRun, holdRun, refundRun, reportLateRun } from './transitions/runs.ts';
import type { Transitions } from './transitions/transition.ts';

export interface ClaimOptions {
  record: StoredRecord;
  process: ProcessIdentity;
  ttlMs: number;
  operation: string;
  hasBackend: boolean;
  /** The state that the run starts from. */
  state: State;
  reserve: Reserve | undefined;
}

/** With the time that a line takes to reach us, an event is in the journal within two seconds. */
const FLUSH_INTERVAL_MS = 500;
const MAX_GRACE_MS = 60_000;
export const RENEWALS_PER_TTL = 10;
/** The share of its time after which a claim that could not be renewed is given up. */
const GIVE_UP_AT = 0.9;

/** The right to apply, with the journal of what the apply does. */
export class Claim {
  readonly runId = randomUUID();
  readonly #options: ClaimOptions;
  readonly #startedAt = new Date().toISOString();
  readonly #graceMs: number;
  readonly #journal: Journal = {};
  readonly #interrupt = new AbortController();
  readonly #kill = new AbortController();
  /** The record before the run spent anything. */
  #claimedIn: WorkspaceRecord;
  #firstEventAt: string | undefined;
  #deadline: NodeJS.Timeout | undefined;
  /** Others go by the wall clock. Our own intervals must not, since it can be set back. */
  #renewedAt = { wall: 0, monotonic: 0 };
  #hasNews = false;
  #nap = new AbortController();

  constructor(options: ClaimOptions) {
    this.#options = options;
    this.#graceMs = Math.min(options.ttlMs, MAX_GRACE_MS);
    this.#claimedIn = options.record.value;
  }

  /**
   * Fires when tofu is to stop and save: on `stop`, when the claim is about to expire, or when another has taken over.
   */
  get interrupted(): AbortSignal {
    return this.#interrupt.signal;
  }

  /** Fires when tofu must not save, because no backend would stop it from writing over the successor's state. */
  get killed(): AbortSignal {
    return this.#kill.signal;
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
    return (await this.#write(isFree, beginRun, ...spending)) || this.#write((record) => this.#isOurs(record));
  }

  note(message: Message): void {
    if (note(this.#journal, message, this.#options.state)) this.#hasNews = true;
    if (this.#firstEventAt || !(message.hook || message.change) || !message['@timestamp']) return;
    // Proof that the run holds the backend's lock. Until it is stored, a kill leaves a lock that we may not release.
    this.#firstEventAt = new Date(message['@timestamp']).toISOString();
    this.#hasNews = true;
    this.#nap.abort();
  }

  /** For when the stream has gaps: whatever the plan creates may have been begun. */
  assumeBegun(addresses: string[]): void {
    for (const addr of addresses.filter((address) => !this.#journal[address])) {
      note(this.#journal, { type: 'apply_start', hook: { action: 'create', resource: { addr } } }, this.#options.state);
      this.#hasNews = true;
    }
  }

  /** Renews the claim and writes the journal until `done`. */
  async keep(done: AbortSignal): Promise<void> {
    done.addEventListener('abort', () => this.#nap.abort());
    while (!done.aborted) {
      await pause(FLUSH_INTERVAL_MS, this.#nap.signal);
      this.#nap = new AbortController();
      const isDue = performance.now() - this.#renewedAt.monotonic > this.#options.ttlMs / RENEWALS_PER_TTL;
      if (done.aborted || !(this.#hasNews || isDue)) continue;
      this.#hasNews = false;
      try {
        if (!(await this.#write((record) => this.#isOurs(record)))) this.#yield();
        else if (this.#options.record.value.cancelled) await this.stop(this.#reason('the run was cancelled'));
      } catch {
        // The deadline decides for how long this may go on.
        this.#hasNews = true;
      }
    }
  }

  /** Interrupts the run. After a freeze every timer fires at once, so each asks first whether a successor is at work. */
  async stop(reason: unknown): Promise<void> {
    const { record, ttlMs } = this.#options;
    // The monotonic clock stands still while the machine is suspended.
    const silentMs = Math.max(performance.now() - this.#renewedAt.monotonic, Date.now() - this.#renewedAt.wall);
    if (silentMs > ttlMs + this.#graceMs) {
      const isOurs = record.reload().then(
        () => this.#isOurs(record.value),
        () => false,
      );
      if (!(await Promise.race([isOurs, delay(FLUSH_INTERVAL_MS, false)]))) this.#yield();
    }
    this.#interrupt.abort(reason);
  }

  /** Ends the claim. `results` go into the same write, unless a successor has closed the run. */
  async release(ended: Run['ended'], ...results: Transitions): Promise<void> {
    clearTimeout(this.#deadline);
    const { record, state } = this.#options;
    const run = { ...this.#snapshot(this.#renewedAt.wall), ended };
    if (await record.updateIf((value) => value.run?.id === this.runId, endRun(run), ...results)) return;
    if (ended) await record.update(reportLateRun({ ...run, journal: this.#journal }, state));
  }

  /** Ends the claim of a run that touched nothing, and gives back the approval and the tokens that it spent. */
  refund(): Promise<void> {
    return this.release(undefined, refundRun(this.#claimedIn));
  }

  #isOurs({ run }: WorkspaceRecord): boolean {
    return run?.id === this.runId && !run.ended && !run.signalledAt;
  }

  async #write(mayHold: (record: WorkspaceRecord) => boolean, ...alongside: Transitions): Promise<boolean> {
    const { record, ttlMs } = this.#options;
    const askedAt = { wall: Date.now(), monotonic: performance.now() };
    if (!(await record.updateIf(mayHold, ...alongside, holdRun(this.#snapshot(askedAt.wall))))) return false;
    this.#renewedAt = askedAt;
    clearTimeout(this.#deadline);
    const expired = this.#reason('the claim on the Workspace could not be renewed (--claim-ttl)');
    this.#deadline = setTimeout(
      () => void this.stop(expired),
      askedAt.monotonic + ttlMs * GIVE_UP_AT - performance.now(),
    );
    return true;
  }

  #snapshot(renewedAt: number): Run {
    const { operation, process: identity, ttlMs, reserve } = this.#options;
    return {
      id: this.runId,
      operation,
      process: identity,
      who: lockSignatures(process.env),
      startedAt: this.#startedAt,
      expiresAt: new Date(renewedAt + ttlMs).toISOString(),
      graceMs: this.#graceMs,
      firstEventAt: this.#firstEventAt,
      journal: bounded(this.#journal),
      reserve,
    };
  }

  #yield(): void {
    const reason = this.#reason('another pod has taken over the Workspace');
    if (this.#options.hasBackend) this.#kill.abort(reason);
    this.#interrupt.abort(reason);
  }

  #reason(why: string): Interruption {
    return new Interruption('claim', why, this.#graceMs);
  }
}
