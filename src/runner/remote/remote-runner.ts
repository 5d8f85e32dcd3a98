import { randomUUID } from 'node:crypto';
import type { ClientHttp2Session } from 'node:http2';
import { messageOf } from '../../common/errors.ts';
import { type PodReference, RunnerLost } from '../protocol/pod.ts';
import { RunnerError } from '../protocol/problem.ts';
import type { Session } from '../protocol/runner.ts';
import type { Method, ResultOf } from './answers.ts';
import { Allowance, Budget } from './budget.ts';
import { ANSWER_MS, Call } from './call.ts';
import { decodeSecrets, type RunnerStatus, type TicketedDirectory } from './messages.ts';
import { RemoteSession } from './remote-session.ts';
import { dial, hangUp, type Link } from './transport.ts';

const STATUS_MS = 30_000;

export interface SessionHooks {
  /** Says what Kubernetes knows of why a call broke. */
  explain: (problem: string) => Promise<string>;
  onExecute: () => Promise<void>;
  onClose: () => void;
}

/** One connection to a runner in a Pod. Its sessions end with it. */
export class RemoteRunner {
  readonly #connection: ClientHttp2Session;
  readonly #pod: PodReference;
  readonly #allowance: Allowance;

  static async connect(
    pod: PodReference,
    address: string,
    link: Link,
    allowance = new Allowance(),
  ): Promise<RemoteRunner> {
    return new RemoteRunner(await dial(address, link), pod, allowance);
  }

  private constructor(connection: ClientHttp2Session, pod: PodReference, allowance: Allowance) {
    this.#allowance = allowance;
    this.#connection = connection;
    this.#pod = pod;
  }

  onDisconnect(listener: () => void): void {
    this.#connection.once('close', listener);
  }

  disconnect(): void {
    hangUp(this.#connection);
  }

  status(): Promise<RunnerStatus> {
    return this.#ask('status', [], STATUS_MS);
  }

  /** True if it has been idle for that long and has nothing to lose. It then takes on no more work, from any replica. */
  retire(idleMs: number): Promise<boolean> {
    return this.#ask('retire', [idleMs], STATUS_MS);
  }

  async open(directory: TicketedDirectory, hooks: SessionHooks): Promise<Session | undefined> {
    const [id, budget] = [randomUUID(), new Budget(this.#allowance)];
    let lifeline: Call<'open'> | undefined;
    const giveUp = (): undefined => {
      lifeline?.end();
      budget.release();
    };
    try {
      lifeline = new Call(this.#connection, 'open', { session: id, args: [directory] }, budget);
      const opened = await lifeline.answerWithin(ANSWER_MS).result();
      if (!opened) return giveUp();
      const detached = opened.detached && { ...opened.detached, secrets: decodeSecrets(opened.detached.secrets) };
      const { values = [], contents = [] } = detached?.secrets ?? {};
      for (const secret of [...values, ...contents]) budget.spendOnSecret(String(secret));
      const parts = { connection: this.#connection, id, budget, lifeline: lifeline.answerWithin(undefined) };
      return new RemoteSession(parts, { pod: this.#pod, detached }, hooks);
    } catch (error) {
      giveUp();
      throw error instanceof RunnerError ? error : new RunnerLost(await hooks.explain(messageOf(error)));
    }
  }

  listDirectories(): Promise<string[]> {
    return this.#ask('listDirectories', []);
  }

  /** The runner keeps one that has a session or unfinished work. */
  removeDirectory(uid: string): Promise<void> {
    return this.#ask('removeDirectory', [uid]);
  }

  pruneCaches(): Promise<void> {
    return this.#ask('pruneCaches', []);
  }

  async #ask<Name extends Method>(method: Name, args: unknown[], withinMs = ANSWER_MS): Promise<ResultOf<Name>> {
    const budget = new Budget(this.#allowance);
    const call = new Call(this.#connection, method, { args }, budget).answerWithin(withinMs);
    return call.result().finally(() => {
      call.end();
      budget.release();
    });
  }
}
