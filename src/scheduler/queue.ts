import PQueue from 'p-queue';
import { LONGEST_TIMER_MS } from '../common/duration.ts';
import { PriorityQueue, type Urgency } from './priority-queue.ts';

export interface Rerun {
  urgency: Urgency;
  afterMs: number;
}

export interface QueueObserver {
  queued(key: string): void;
  dropped(key: string): void;
  started(key: string): void;
  ended(key: string, rerun: Rerun | undefined): void;
}

export interface QueueOptions {
  concurrency: number;
  observer?: QueueObserver;
  /** Says when the key should run next, if at all. It must not throw. Work that goes on elsewhere calls `leaveSlot`. */
  run: (key: string, leaveSlot: () => void) => Promise<Rerun | undefined>;
}

/** Previews take nothing from a limit on real runs. They have one of their own beside it. */
export function previewLimit(limit: number): number {
  return Math.ceil(limit / 4);
}

/** Runs each key once at a time. Any number of requests during a run lead to one more. */
export class WorkQueue {
  readonly #run: QueueOptions['run'];
  readonly #observer: QueueObserver | undefined;
  readonly #slots: PQueue;
  readonly #waiting = new PriorityQueue();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #running = new Map<string, { again?: Urgency }>();
  readonly #ends = new Set<Promise<void>>();
  #stopped = false;

  constructor({ concurrency, observer, run }: QueueOptions) {
    this.#observer = observer;
    this.#run = run;
    this.#slots = new PQueue({ concurrency });
  }

  add(key: string, urgency: Urgency): void {
    if (this.#stopped) return;
    const running = this.#running.get(key);
    if (running) {
      if (running.again !== 'change') running.again = urgency;
      return;
    }
    this.#cancelTimer(key);
    const isNew = !this.#waiting.has(key);
    this.#waiting.add(key, urgency);
    if (!isNew) return;
    this.#observer?.queued(key);
    // A task is a ticket for a slot. Whose turn it is gets decided only when the slot is free.
    void this.#slots.add(() => new Promise<void>((leaveSlot) => this.#start(this.#waiting.take(), leaveSlot)));
  }

  /** For work that needs no slot and cannot wait for one. It has no effect on a key that is running. */
  startNow(key: string): void {
    if (this.#stopped || this.#running.has(key)) return;
    this.#cancelTimer(key);
    this.#waiting.remove(key);
    this.#start(key, () => {});
  }

  /** Has no effect on a key that waits or runs already. */
  schedule(key: string, { urgency, afterMs }: Rerun): void {
    if (this.#stopped || this.#waiting.has(key) || this.#running.has(key)) return;
    this.#cancelTimer(key);
    const timer = setTimeout(() => this.add(key, urgency), Math.min(afterMs, LONGEST_TIMER_MS));
    this.#timers.set(key, timer);
  }

  /** Starts nothing more, and resolves when the runs in progress have ended. */
  async stop(): Promise<void> {
    this.#stopped = true;
    for (const timer of this.#timers.values()) clearTimeout(timer);
    this.#slots.clear();
    for (let key = this.#waiting.take(); key !== undefined; key = this.#waiting.take()) this.#observer?.dropped(key);
    await Promise.all(this.#ends);
  }

  #start(key: string | undefined, leaveSlot: () => void): void {
    const end = this.#runOnce(key, leaveSlot).finally(() => {
      this.#ends.delete(end);
      leaveSlot();
    });
    this.#ends.add(end);
  }

  async #runOnce(key: string | undefined, leaveSlot: () => void): Promise<void> {
    if (key === undefined) return;
    const running: { again?: Urgency } = {};
    this.#running.set(key, running);
    this.#observer?.started(key);
    const rerun = await this.#run(key, leaveSlot).finally(() => this.#running.delete(key));
    this.#observer?.ended(key, rerun);
    if (running.again) this.add(key, running.again);
    else if (rerun) this.schedule(key, rerun);
  }

  #cancelTimer(key: string): void {
    clearTimeout(this.#timers.get(key));
    this.#timers.delete(key);
  }
}
