import { existsSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import type { Logger } from 'pino';
import { messageOf } from '../../common/errors.ts';
import { Interruption } from '../../common/interruption.ts';
import { isWithin } from '../system/files.ts';
import type { MemoryCgroup } from './cgroup.ts';
import { isNearLimit, reliefFor } from './pressure.ts';

export interface MemoryUser {
  /** Its processes are those that work in here, and the others of their process groups. */
  directory: string;
  /** Outlasts the session only if the process is killed. */
  scratch: string;
  interrupt: (what: 'plan' | 'apply', reason: Interruption) => void;
}

/** One session's part of the container's memory. */
export interface MemoryShare {
  /** Both wait until there is room. */
  beginPlan(signal: AbortSignal, isPreview?: boolean): Promise<void>;
  beginApply(signal: AbortSignal): Promise<void>;
  end(): void;
}

interface Run extends MemoryUser {
  phase: 'waiting' | 'planning' | 'applying';
  isInterrupted: boolean;
  isMarked: boolean;
  isPreview?: boolean | undefined;
  /** Until then, it keeps other runs from starting. */
  aloneUntil: number;
}

const CALM_INTERVAL_MS = 50;
const TENSE_INTERVAL_MS = 10;
const WAIT_INTERVAL_MS = 200;
const MAX_ALONE_MS = 60_000;
/** How often a run that has not got its turn may hold the others back in order to get it. */
const RESERVE_INTERVAL_MS = 600_000;
/** The pages of a killed process count for a while longer, and the next largest may be the tofu that has to save. */
const KILL_INTERVAL_MS = 1000;
/** A plan has nothing to save. This is for the rare init that holds a lock. */
const PLAN_GRACE_MS = 500;
/** Left in the scratch directory of each run that goes on while this share of the limit is used. */
const MARK = { name: 'much-memory-in-use', at: 0.5 };

/** Keeps the runs of this process within the container's memory limit. Without a limit, it does nothing. */
export class MemoryGuard {
  readonly #cgroup: MemoryCgroup | undefined;
  readonly #log: Logger;
  readonly #runs = new Set<Run>();
  /** The directories whose next plan is to run alone, and from when each may hold others back for that. */
  readonly #dueAlone = new Map<string, number>();
  #mayKillAt = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(cgroup: MemoryCgroup | undefined, log: Logger) {
    this.#cgroup = cgroup;
    this.#log = log;
  }

  shareFor(user: MemoryUser): MemoryShare {
    const run: Run = { ...user, phase: 'waiting', isInterrupted: false, isMarked: false, aloneUntil: 0 };
    return {
      beginPlan: async (signal, isPreview) => {
        if (!this.#cgroup) return;
        run.isPreview = isPreview;
        if (existsSync(join(run.scratch, MARK.name))) this.#dueAlone.set(run.directory, 0);
        this.#runs.add(run);
        if (this.#dueAlone.has(run.directory) && !isPreview) await this.#waitToRunAlone(run, signal);
        await this.#begin(run, 'planning', signal);
      },
      beginApply: async (signal) => this.#cgroup && this.#begin(run, 'applying', signal),
      end: () => void this.#runs.delete(run),
    };
  }

  async #begin(run: Run, phase: Run['phase'], signal: AbortSignal): Promise<void> {
    const isHeld = (): boolean =>
      (this.#othersAtWork(run).length > 0 && isNearLimit(this.#share())) ||
      (phase === 'planning' && run.aloneUntil === 0 && this.#isReserved());
    run.phase = 'waiting';
    while (isHeld()) await wait(signal);
    run.phase = phase;
    this.#timer ??= setTimeout(() => this.#look(), CALM_INTERVAL_MS).unref();
  }

  /** It waits for plans, which end soon, but not for an apply, since nothing else could start meanwhile. */
  async #waitToRunAlone(run: Run, signal: AbortSignal): Promise<void> {
    while (this.#isReserved()) await wait(signal);
    const mayReserve = performance.now() >= (this.#dueAlone.get(run.directory) ?? 0);
    if (mayReserve) run.aloneUntil = performance.now() + MAX_ALONE_MS;
    for (let others = this.#othersAtWork(run); others.length > 0; others = this.#othersAtWork(run)) {
      if (others.some(({ phase }) => phase === 'applying') || performance.now() > run.aloneUntil)
        throw new Error(
          `its last plan brought the provider close to ${this.#limit()}, so it waits until it can run alone`,
        );
      this.#dueAlone.set(run.directory, performance.now() + RESERVE_INTERVAL_MS);
      await wait(signal);
    }
    run.aloneUntil = performance.now() + MAX_ALONE_MS;
    this.#dueAlone.delete(run.directory);
  }

  #isReserved(): boolean {
    return [...this.#runs].some(({ aloneUntil }) => aloneUntil > performance.now());
  }

  #othersAtWork(run?: Run): Run[] {
    return [...this.#runs].filter((other) => other !== run && other.phase !== 'waiting');
  }

  #look(): void {
    const [runs, share] = [this.#othersAtWork(), this.#share()];
    const interval = isNearLimit(share) ? TENSE_INTERVAL_MS : CALM_INTERVAL_MS;
    this.#timer = runs.length > 0 ? setTimeout(() => this.#look(), interval).unref() : undefined;
    try {
      if (isNearLimit(share)) this.#relieve(runs, share);
      for (const run of runs.filter(({ isMarked }) => !isMarked && share >= MARK.at)) {
        run.isMarked = true;
        writeFileSync(join(run.scratch, MARK.name), '');
      }
    } catch (error) {
      this.#log.debug({ err: error }, 'cannot look after the memory of a run');
    }
  }

  #relieve(runs: Run[], share: number): void {
    const { limitBytes = 0 } = this.#cgroup ?? {};
    const all = this.#cgroup?.processes().sort((a, b) => b.bytes - a.bytes) ?? [];
    const usages = runs.map((run) => {
      const root = realpathSync(run.directory);
      const inside = new Set(all.filter(({ directory }) => isWithin(root, directory)).map(({ pid }) => pid));
      const processes = all.filter(({ pid, group }) => inside.has(pid) || inside.has(group));
      const bytes = processes.reduce((sum, each) => sum + each.bytes, 0);
      return {
        of: run,
        largest: processes[0]?.pid,
        bytes,
        share: bytes / limitBytes,
        isApplying: run.phase === 'applying',
        isInterrupted: run.isInterrupted,
        makesWay: run.isPreview && [...this.#runs].some(({ isPreview }) => !isPreview),
      };
    });
    const relief = reliefFor(share, usages);
    if (!relief || (relief.action === 'kill' && performance.now() < this.#mayKillAt)) return;
    if (relief.action === 'kill') this.#mayKillAt = performance.now() + KILL_INTERVAL_MS;
    const { of: run, largest, bytes, isApplying } = relief.run;
    this.#log.warn(
      {
        directory: run.directory,
        action: relief.action,
        runMiB: Math.round(bytes / 2 ** 20),
        percentUsed: Math.round(share * 100),
      },
      'near the memory limit',
    );
    if (relief.action === 'kill') return void (largest && process.kill(largest, 'SIGKILL'));
    run.isInterrupted = true;
    // A small plan that only had to make way does not need the container for itself.
    if (!isApplying && bytes > limitBytes / 8) this.#dueAlone.set(run.directory, 0);
    const remedy =
      this.#runs.size > 1
        ? 'raise that, or lower --max-reconcile-rate'
        : 'this run needs more by itself, so raise that';
    const why = `the provider was about to reach ${this.#limit()} (${remedy})`;
    run.interrupt(
      isApplying ? 'apply' : 'plan',
      new Interruption('memory', why, isApplying ? undefined : PLAN_GRACE_MS),
    );
  }

  #share(): number {
    return this.#cgroup ? this.#cgroup.usedBytes() / this.#cgroup.limitBytes : 0;
  }

  #limit(): string {
    return `its memory limit of ${Math.round((this.#cgroup?.limitBytes ?? 0) / 2 ** 20)} MiB`;
  }
}

async function wait(signal: AbortSignal): Promise<void> {
  await delay(WAIT_INTERVAL_MS);
  if (signal.aborted) throw new Error(`${messageOf(signal.reason)} while waiting for memory`, { cause: signal.reason });
}
