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

/** The content with each `text` in it replaced, also where one spans two chunks. */
export async function* withReplaced(content: Content, text: string, replacement: string): AsyncGenerator<Buffer> {
  const [sought, put] = [Buffer.from(text), Buffer.from(replacement)];
  let rest = Buffer.alloc(0);
  for await (const chunk of chunksOf(content)) {
    rest = Buffer.concat([rest, chunk]);
    for (let index = rest.indexOf(sought); index >= 0; index = rest.indexOf(sought)) {
      yield Buffer.concat([rest.subarray(0, index), put]);
      rest = rest.subarray(index + sought.length);
    }
    const settled = Math.max(rest.length - sought.length, 0);
    yield rest.subarray(0, settled);
    rest = rest.subarray(settled);
  }
  yield rest;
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
