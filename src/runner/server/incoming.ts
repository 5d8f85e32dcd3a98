import type { ServerHttp2Stream } from 'node:http2';
import { PassThrough } from 'node:stream';
import { forwardAbort, Interruption } from '../../common/interruption.ts';
import { RunnerError } from '../protocol/problem.ts';
import type { ExecutionSignals } from '../protocol/run.ts';
import { type Frame, readFrames, writeFrame } from '../remote/frames.ts';
import { decodeReason, type Request, type Stop } from '../remote/messages.ts';
import { hangUp } from '../remote/transport.ts';
import { problemOf } from '../tofu/problems.ts';

/** By the name of the call. Each gives a result, a promise of one, or a stream of events or of bytes. */
export type Handlers = Record<string, ((...args: never[]) => unknown) | undefined>;

/** A plan has nothing to save. This is for the rare init that holds a lock. */
const ABANDONED_GRACE_MS = 10_000;

/** One call from a controller, from the runner's side. Only the holder of the key gets this far, so it is trusted. */
export class Incoming {
  readonly request: Request;
  /** Resolves to whether the controller has ended the call in good order. */
  readonly ended: Promise<boolean>;
  readonly #stream: ServerHttp2Stream;
  readonly #content = new PassThrough();
  readonly #stops = { interrupt: new AbortController(), kill: new AbortController() };
  readonly #gone = new AbortController();
  readonly #any = new AbortController();

  static async accept(stream: ServerHttp2Stream, shutdown: AbortSignal): Promise<Incoming | undefined> {
    stream.on('error', () => {}).respond({ ':status': 200 });
    const frames = readFrames(stream.iterator({ destroyOnReturn: false }));
    const { done, value } = await frames.next();
    return done ? undefined : new Incoming(stream, value.content as Request, frames, shutdown);
  }

  private constructor(
    stream: ServerHttp2Stream,
    request: Request,
    frames: AsyncIterable<Frame>,
    shutdown: AbortSignal,
  ) {
    this.request = request;
    this.#stream = stream;
    // Whoever reads the content gets the error.
    this.#content.on('error', () => {});
    const links = [shutdown, this.signals.interrupt, this.gone].map((source) => forwardAbort(source, this.#any));
    const onClose = (): void => {
      this.#gone.abort(new Interruption('handover', 'the provider has stopped listening', ABANDONED_GRACE_MS));
      this.#content.destroy(new Error('the content was cut short'));
      for (const unlink of links) unlink();
    };
    if (stream.destroyed) onClose();
    else stream.once('close', onClose);
    this.ended = this.#listen(frames).then(
      () => !stream.closed,
      () => false,
    );
  }

  /** Fires only when the controller says so. */
  get signals(): ExecutionSignals {
    return { interrupt: this.#stops.interrupt.signal, kill: this.#stops.kill.signal };
  }

  get gone(): AbortSignal {
    return this.#gone.signal;
  }

  /** Ends work that can be done again: when the controller says so or is gone, or the runner shuts down. */
  get signal(): AbortSignal {
    return this.#any.signal;
  }

  get content(): AsyncIterable<Buffer> {
    return this.#content;
  }

  /** Sends what the handler gives or throws. A stream of events is followed to its end even if nobody listens. */
  async answer(handler: Handlers[string]): Promise<void> {
    try {
      if (!handler) throw new Error('this runner does not know that call; give it the image of the provider');
      const answer = await handler(...(this.request.args as never[]));
      await writeFrame(this.#stream, { result: isStream(answer) ? await this.#sendAll(answer) : answer });
    } catch (error) {
      await writeFrame(this.#stream, { problem: error instanceof RunnerError ? error.problem : problemOf(error) });
    }
  }

  end(): void {
    this.#stream.end();
  }

  /** For a call on a session that is over, which the controller must not take for an answer. */
  refuse(): void {
    hangUp(this.#stream);
  }

  async #sendAll(stream: AsyncIterable<object>): Promise<unknown> {
    for (const items = stream[Symbol.asyncIterator](); ; ) {
      const { done, value } = await items.next();
      if (done) return value;
      await writeFrame(this.#stream, Buffer.isBuffer(value) ? value : { event: value });
    }
  }

  async #listen(frames: AsyncIterable<Frame>): Promise<void> {
    for await (const { content } of frames) {
      const message = content as Buffer | Stop | { end: true };
      if (Buffer.isBuffer(message)) await new Promise((resolve) => this.#content.write(message, resolve));
      else if ('stop' in message) this.#stops[message.stop].abort(decodeReason(message.reason));
      else this.#content.end();
    }
  }
}

function isStream(answer: unknown): answer is AsyncIterable<object> {
  return typeof answer === 'object' && answer !== null && Symbol.asyncIterator in answer;
}
