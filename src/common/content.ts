import { createHash } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';

/** Bytes of any size. A state can be too large to hold, so it is passed on in chunks. */
export type Content = Buffer | AsyncIterable<Buffer>;

const CHUNK_BYTES = 64 * 1024;

/** Lets other work have a turn between the chunks of a large buffer. */
export async function* chunksOf(content: Content): AsyncGenerator<Buffer> {
  if (!Buffer.isBuffer(content)) return yield* content;
  for (let start = 0; start < content.length; start += CHUNK_BYTES) {
    if (start > 0) await nextTurn();
    yield content.subarray(start, start + CHUNK_BYTES);
  }
}

/** The SHA-256 of all that has been read through it. */
export class Checksum {
  readonly #hash = createHash('sha256');

  static async of(content: Content): Promise<string> {
    const checksum = new Checksum();
    for await (const _ of checksum.through(content));
    return checksum.hex;
  }

  async *through(content: Content): AsyncGenerator<Buffer> {
    for await (const chunk of chunksOf(content)) {
      this.#hash.update(chunk);
      yield chunk;
    }
  }

  get hex(): string {
    return this.#hash.copy().digest('hex');
  }
}
