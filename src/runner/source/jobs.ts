import { randomUUID } from 'node:crypto';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { formatDuration } from '../../common/duration.ts';
import { messageOf } from '../../common/errors.ts';
import { Interruption } from '../../common/interruption.ts';
import { namesIn, removeAll } from '../system/files.ts';
import type { Limits } from './limits.ts';
import type { Job } from './origin.ts';
import { checkSize } from './tree-files.ts';

const MEASURE_INTERVAL_MS = 500;

/** Gives each check and download a directory, a deadline and a limit on what it may write. */
export class Jobs {
  readonly #directory: string;
  readonly #limits: Limits;
  readonly #running = new Set<string>();

  constructor(directory: string, limits: Limits) {
    this.#directory = directory;
    this.#limits = limits;
  }

  async run<T>(kind: 'check' | 'download', signal: AbortSignal, work: (job: Job) => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const name = randomUUID();
    const directory = join(this.#directory, name);
    const stop = new AbortController();
    // No grace, since a download has nothing to save.
    const end = (reason: unknown): void => stop.abort(new Interruption('limit', messageOf(reason), 0));
    const forward = (): void => end(signal.reason);
    signal.addEventListener('abort', forward);
    const ms = kind === 'check' ? this.#limits.checkMs : this.#limits.downloadMs;
    const late = kind === 'check' ? 'the server did not answer' : 'the download did not finish';
    const deadline = setTimeout(end, ms, `${late} within the limit of ${formatDuration(ms)}`);
    // git and tofu have no limits of their own, so we watch what they write.
    const meter: NodeJS.Timeout = setTimeout(() => {
      checkSize(directory, this.#limits).then(() => stop.signal.aborted || meter.refresh(), end);
    }, MEASURE_INTERVAL_MS);
    this.#running.add(name);
    try {
      await mkdir(directory, { recursive: true, mode: 0o700 });
      return await work({ directory, signal: stop.signal, limits: this.#limits });
    } catch (error) {
      signal.throwIfAborted();
      // The directory's name would make each retry's error a new one.
      throw new Error(messageOf(stop.signal.reason ?? error).replaceAll(directory, '.'));
    } finally {
      stop.abort();
      signal.removeEventListener('abort', forward);
      clearTimeout(deadline);
      clearTimeout(meter);
      await removeAll(directory).finally(() => this.#running.delete(name));
    }
  }

  async removeDebris(): Promise<void> {
    for (const name of await namesIn(this.#directory)) {
      if (!this.#running.has(name)) await removeAll(join(this.#directory, name));
    }
  }
}
