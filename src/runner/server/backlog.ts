import { EventEmitter, once } from 'node:events';
import type { RunnerEvent } from '../protocol/events.ts';

/** Far more than the history keeps, so that a controller which attaches later shows the same log. */
const MAX_LOG_LENGTH = 4 << 20;

/** The events of a session, which a controller that attaches gets from the beginning. */
export class Backlog {
  /** The oldest lines of output give way, and leave a hole. */
  readonly #events: (RunnerEvent | undefined)[] = [];
  readonly #news = new EventEmitter();
  #logLength = 0;
  #trimmedTo = 0;
  #isClosed = false;

  get length(): number {
    return this.#events.length;
  }

  add(event: RunnerEvent): void {
    // The controller that was there has counted these.
    if (event.type === 'timing') return;
    this.#events.push(event);
    if (event.type === 'log') this.#logLength += event.text.length;
    for (; this.#logLength > MAX_LOG_LENGTH && this.#trimmedTo < this.length - 1; this.#trimmedTo++) {
      const oldest = this.#events[this.#trimmedTo];
      if (oldest?.type !== 'log') continue;
      this.#logLength -= oldest.text.length;
      this.#events[this.#trimmedTo] = undefined;
    }
    this.#news.emit('news');
  }

  /** The execution has ended. */
  close(): void {
    this.#isClosed = true;
    this.#news.emit('news');
  }

  async *follow(from: number, signal: AbortSignal): AsyncGenerator<RunnerEvent> {
    for (let index = from; index < this.length || !this.#isClosed; ) {
      signal.throwIfAborted();
      if (index === this.length) await once(this.#news, 'news', { signal });
      const event = index < this.length && this.#events[index++];
      if (event) yield event;
    }
  }
}
