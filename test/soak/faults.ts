import { setTimeout as delay } from 'node:timers/promises';
import type { RunnerProcess } from '../support/kubelet.ts';
import type { Pod } from './pod.ts';
import { allPids, commandLineOf, send } from './processes.ts';
import { Random } from './random.ts';
import type { Stage } from './stage.ts';

export const POD_FAULTS = [
  'terminate',
  'kill-controller',
  'kill-pod',
  'wipe-disk',
  'freeze',
  'fill-disk',
  'lose-plugin',
] as const;
export const API_FAULTS = ['restart-api', 'stall-api'] as const;
export const RUNNER_FAULTS = ['kill-runner', 'freeze-runner', 'cut-runner'] as const;
export type FaultKind = (typeof POD_FAULTS | typeof API_FAULTS | typeof RUNNER_FAULTS)[number];

export const isFreeze = (kind: FaultKind): boolean => kind.startsWith('freeze');

export interface Fault {
  kind: FaultKind;
  /** A replica or a runner Pod. */
  pod?: string;
  from: number;
  to: number;
  /** How many applies and destroys it struck. */
  applies: number;
}

export interface FaultPlan {
  seed: number;
  faults: number;
  kinds: FaultKind[];
  claimTtlMs: number;
}

/** The first pod gets only these, so that one process lives long enough to show a leak. */
const SURVIVABLE: FaultKind[] = ['freeze', 'fill-disk'];
/** The share of the faults that each pod gets. The API server gets the rest. */
const SHARES = [0.15, 0.375, 0.375];
/** On top of those. With two, a runner can be killed while another is frozen. */
const RUNNER_SHARES = [0.375, 0.375];

type Target = Pod | 'api' | `runners-${number}`;

/** Each pod and the API server suffer a seeded series of faults, all at the same time. */
export class Faults {
  readonly done: Fault[] = [];
  readonly problems: string[] = [];
  readonly #stage: Stage;
  readonly #plan: FaultPlan;

  constructor(stage: Stage, plan: FaultPlan) {
    this.#stage = stage;
    this.#plan = plan;
  }

  async run(): Promise<void> {
    const { faults, kinds } = this.#plan;
    const among = (some: readonly FaultKind[]) => kinds.filter((kind) => some.includes(kind));
    const lanes = [
      ...this.#stage.pods.map((pod, n) => ({ pod, kinds: among(n === 0 ? SURVIVABLE : POD_FAULTS), share: SHARES[n] })),
      { pod: 'api' as const, kinds: among(API_FAULTS), share: 0.1 },
      ...RUNNER_SHARES.map((share, n) => ({ pod: `runners-${n}` as const, kinds: among(RUNNER_FAULTS), share })),
    ].filter((lane) => lane.kinds.length > 0);
    const total = lanes.reduce((sum, { share }) => sum + share, 0);
    await Promise.all(
      lanes.map(({ pod, kinds, share }) => this.#lane(pod, kinds, Math.round((faults * share) / total), share)),
    );
  }

  async #lane(target: Target, kinds: FaultKind[], count: number, share: number): Promise<void> {
    const { seed, claimTtlMs } = this.#plan;
    const stage = this.#stage;
    const pod = typeof target === 'string' ? undefined : target;
    const random = new Random(seed, pod?.name ?? target);
    const applies = (under = '') =>
      (pod && !stage.kubelet ? pod.tofus() : stage.tofus()).filter(
        ({ command, cwd }) => command === 'apply' && cwd.startsWith(under),
      );
    for (let n = 0; n < count; n++) {
      const [kind, pause, length] = [random.pick(kinds), random.between(0, 100), random.between(0, 100)];
      // A lane with fewer faults rests for longer, so that all end at about the same time.
      await this.#wait((claimTtlMs * pause) / 100 / (share * 12) ** 1.5 / 0.25);
      // A fault that strikes an idle pod shows little.
      for (let tries = 0; tries < 40 && applies().length === 0; tries++) await this.#wait(100);
      await this.#wait(random.between(0, claimTtlMs / 4));
      const runner = kind.endsWith('-runner') ? await this.#pickRunner(random, applies) : undefined;
      const fault = {
        kind,
        pod: (pod ?? runner)?.name,
        from: Date.now(),
        to: Infinity,
        applies: applies(runner?.workRoot).length,
      };
      this.done.push(fault);
      if (runner) await this.#strikeRunner(runner, kind, length / 100);
      else await (pod ? this.#strikePod(pod, kind, length / 100) : this.#strikeApi(kind, length / 100));
      fault.to = Date.now();
    }
  }

  /** One that no other fault has, and that is applying if any is. */
  async #pickRunner(random: Random, applies: (under: string) => unknown[]): Promise<RunnerProcess> {
    for (; ; await this.#wait(100)) {
      const isStruck = ({ name }: RunnerProcess) => this.done.some(({ pod, to }) => pod === name && to === Infinity);
      const free = this.#stage.kubelet.running.filter((runner) => !isStruck(runner));
      const applying = free.filter(({ workRoot }) => applies(workRoot).length > 0);
      if (free.length > 0) return random.pick(applying.length > 0 ? applying : free);
    }
  }

  async #strikeRunner(runner: RunnerProcess, kind: FaultKind, length: number): Promise<void> {
    const { claimTtlMs } = this.#plan;
    if (kind === 'kill-runner') {
      await runner.kill();
    } else if (kind === 'freeze-runner') {
      runner.signal('SIGSTOP');
      await this.#wait(claimTtlMs * (0.5 + 3 * length ** 2));
      runner.signal('SIGCONT');
    } else {
      runner.network.cut();
      await this.#wait(claimTtlMs * 2.5 * length ** 2);
      runner.network.mend();
    }
  }

  /** `length` is from 0 to 1. */
  async #strikePod(pod: Pod, kind: FaultKind, length: number): Promise<void> {
    const { claimTtlMs } = this.#plan;
    if (!pod.running) this.problems.push(`${pod.name} ended by itself`);
    if (kind === 'freeze') {
      // Always past the replica's Lease, and often for long enough that another pod applies.
      pod.signalAll('SIGSTOP');
      await this.#wait(claimTtlMs * (1 + 2.5 * length ** 2));
      pod.signalAll('SIGCONT');
    } else if (kind === 'fill-disk') {
      for (const until = Date.now() + claimTtlMs * (0.2 + length * 0.6); Date.now() < until; await this.#wait(250))
        pod.fillDisk();
      pod.freeDisk();
    } else if (kind === 'lose-plugin') {
      for (const pid of pod.plugins()) send(pid, 'SIGKILL');
    } else if (kind === 'terminate') {
      const overdue = setTimeout(() => pod.signalAll('SIGKILL'), 60_000);
      const exit = await pod.stop('SIGTERM');
      clearTimeout(overdue);
      if (exit?.code !== 0) this.problems.push(`${pod.name} answered SIGTERM with ${JSON.stringify(exit)}`);
    } else {
      if (kind !== 'kill-controller') pod.signalAll('SIGKILL');
      await pod.stop('SIGKILL');
      // A tofu that had only just been started.
      if (kind !== 'kill-controller') pod.signalAll('SIGKILL');
      if (kind === 'wipe-disk') pod.wipeDisk();
    }
    if (!pod.running) await pod.start();
  }

  async #strikeApi(kind: FaultKind, length: number): Promise<void> {
    const stage = this.#stage;
    if (kind === 'restart-api') {
      await stage.stopApiServer();
      await stage.startApiServer();
      return;
    }
    const pid = allPids().find((each) => commandLineOf(each).includes(`--audit-log-path=${stage.apiServer.auditLog}`));
    if (!pid) throw new Error('the API server has ended');
    send(pid, 'SIGSTOP');
    await this.#wait(this.#plan.claimTtlMs * (0.2 + length * 1.2));
    send(pid, 'SIGCONT');
  }

  #wait(ms: number): Promise<void> {
    return delay(ms, undefined, { signal: this.#stage.ended });
  }
}
