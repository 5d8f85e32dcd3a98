import type { ClientHttp2Session, ClientHttp2Stream } from 'node:http2';
import type * as z from 'zod';
import { type Content, chunksOf } from '../../common/content.ts';
import { formatDuration } from '../../common/duration.ts';
import { messageOf } from '../../common/errors.ts';
import { isJsonObject } from '../../common/json.ts';
import type { RunnerEvent } from '../protocol/events.ts';
import { RunnerError } from '../protocol/problem.ts';
import * as answers from './answers.ts';
import type { Budget } from './budget.ts';
import { type Frame, readFrames, writeFrame } from './frames.ts';
import { encodeReason, PROTOCOL_VERSION, type Request, type Stop } from './messages.ts';
import { hangUp } from './transport.ts';

/** For a call that runs no tofu, and beyond the grace for one that has been told to stop. */
export const ANSWER_MS = 120_000;

/** The runner did not keep to the protocol, or the connection to it broke. */
export class BrokenCall extends Error {}

/** One call to a runner, from the controller's side. */
export class Call<Name extends answers.Method> {
  readonly #method: Name;
  readonly #budget: Budget;
  readonly #stream: ClientHttp2Stream;
  readonly #frames: AsyncGenerator<Frame>;
  readonly #ended = new AbortController();
  #deadline: NodeJS.Timeout | undefined;
  #failure: unknown;

  constructor(connection: ClientHttp2Session, method: Name, request: Request, budget: Budget) {
    if (connection.closed || connection.destroyed) throw new BrokenCall('the connection is closed');
    this.#method = method;
    this.#budget = budget;
    this.#stream = connection.request({ ':method': 'POST', ':path': `/v${PROTOCOL_VERSION}/${method}` });
    // Reading the stream gives the error.
    this.#stream.on('error', () => {});
    this.#frames = readFrames(this.#stream, (parse) => budget.allowance.pace(parse));
    try {
      void writeFrame(this.#stream, request);
    } catch (error) {
      this.fail(error);
    }
  }

  /** Undefined lifts the deadline. */
  answerWithin(ms: number | undefined): this {
    clearTimeout(this.#deadline);
    const giveUp = (): void => this.fail(new BrokenCall(`no answer to ${this.#method} in ${formatDuration(ms ?? 0)}`));
    if (ms !== undefined && !this.#ended.signal.aborted) this.#deadline = setTimeout(giveUp, ms);
    return this;
  }

  /** Passes the signal on, and from then on expects the call to end. */
  stopOn(signal: AbortSignal, stop: Stop['stop'] = 'interrupt'): this {
    return this.#on(signal, () => {
      const reason = encodeReason(signal.reason);
      void writeFrame(this.#stream, { stop, reason } satisfies Stop);
      this.answerWithin((reason.graceMs ?? 0) + ANSWER_MS);
    });
  }

  failOn(signal: AbortSignal): this {
    return this.#on(signal, () => this.fail(new BrokenCall(messageOf(signal.reason))));
  }

  /** Content that fails, even after its last byte, fails the call with that error, and the runner does not use it. */
  send(content: Content): this {
    const upload = async (): Promise<void> => {
      for await (const chunk of chunksOf(content)) {
        if (this.#ended.signal.aborted) return;
        await writeFrame(this.#stream, chunk);
      }
      await writeFrame(this.#stream, { end: true });
    };
    upload().catch((error: unknown) => this.fail(error));
    return this;
  }

  /** Yields events and content up to the next result. A problem that the runner reports is thrown as a `RunnerError`. */
  async *read(): AsyncGenerator<RunnerEvent | Buffer, answers.ResultOf<Name>> {
    try {
      for (;;) {
        const { done, value } = await this.#frames.next();
        if (done) throw new Error('the connection is closed');
        // A frame that had been read before the call ended must not be charged to a budget that is released.
        this.#ended.signal.throwIfAborted();
        const { content } = value;
        if (Buffer.isBuffer(content)) {
          this.#budget.spend('content', value);
          yield content;
        } else if (isJsonObject(content) && 'event' in content) {
          const event = this.#parse(answers.event, content.event);
          this.#budget.spend(event.type, value);
          if (event.type === 'secret') this.#budget.spendOnSecret(event.value);
          yield event;
        } else {
          this.#budget.spend('result', value);
          return this.#resultIn(content);
        }
      }
    } catch (error) {
      throw this.#failure ?? (error instanceof RunnerError ? error : new BrokenCall(messageOf(error)));
    }
  }

  /** For a call that has neither events nor content. */
  async result(): Promise<answers.ResultOf<Name>> {
    const { done, value } = await this.read().next();
    if (!done) throw this.#nonsense();
    return value;
  }

  /** Ends our side, and waits for the runner to end its own. */
  async finish(): Promise<void> {
    this.#stream.end();
    await this.#frames.next().catch(() => {});
    this.end();
  }

  fail(error: unknown): void {
    this.#failure ??= error;
    this.end();
  }

  end(): void {
    this.answerWithin(undefined);
    this.#ended.abort();
    hangUp(this.#stream);
  }

  #resultIn(content: unknown): answers.ResultOf<Name> {
    if (!isJsonObject(content)) throw this.#nonsense();
    if ('problem' in content) throw new RunnerError(this.#parse(answers.problem, content.problem));
    return this.#parse(answers.RESULTS[this.#method] as z.ZodType, content.result) as answers.ResultOf<Name>;
  }

  #parse<T>(schema: z.ZodType<T>, value: unknown): T {
    const { success, data, error } = schema.safeParse(value);
    if (!success) throw this.#nonsense(error.issues[0]?.path.join('.'));
    return data;
  }

  #nonsense(field?: string): BrokenCall {
    return new BrokenCall(`its answer to ${this.#method} is not valid${field ? ` (${field})` : ''}`);
  }

  #on(signal: AbortSignal, act: () => void): this {
    if (signal.aborted) act();
    else signal.addEventListener('abort', act, { signal: this.#ended.signal });
    return this;
  }
}
