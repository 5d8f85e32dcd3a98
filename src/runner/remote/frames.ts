import type { Writable } from 'node:stream';
import { parseExact, stringifyExact } from '../../common/json.ts';

// A call is one HTTP/2 stream, with frames in both directions: a byte for the kind, four for the length, and the content.

export const MAX_FRAME_BYTES = 16 << 20;
const HEADER_BYTES = 5;
const [JSON_FRAME, BYTES_FRAME] = [0, 1];

export class FrameTooLarge extends Error {
  constructor() {
    super(`a message between provider and runner is larger than the limit of ${MAX_FRAME_BYTES >> 20} MiB`);
  }
}

export interface Frame {
  /** A Buffer, or parsed JSON. */
  content: unknown;
  bytes: number;
}

/** Resolves once the frame has been sent, or the stream has been closed, which its reader finds out. */
export function writeFrame(stream: Writable, content: object): Promise<void> {
  const isBytes = Buffer.isBuffer(content);
  const body = isBytes ? content : Buffer.from(stringifyExact(content));
  if (body.length > MAX_FRAME_BYTES) throw new FrameTooLarge();
  const header = Buffer.of(isBytes ? BYTES_FRAME : JSON_FRAME, 0, 0, 0, 0);
  header.writeUInt32BE(body.length, 1);
  return new Promise((resolve) => {
    const done = (): void => {
      stream.off('close', done);
      resolve();
    };
    if (stream.writable) stream.once('close', done).write(Buffer.concat([header, body]), done);
    else resolve();
  });
}

/** A frame that is too large is refused by its header, so no more than the limit is ever held. */
export async function* readFrames(chunks: AsyncIterable<Buffer>): AsyncGenerator<Frame> {
  const header = Buffer.alloc(HEADER_BYTES);
  let [target, filled] = [header, 0];
  for await (const chunk of chunks) {
    for (let offset = 0; offset < chunk.length || filled === target.length; ) {
      const copied = chunk.copy(target, filled, offset);
      [offset, filled] = [offset + copied, filled + copied];
      if (filled < target.length) break;
      if (target !== header) yield { content: contentOf(header[0], target), bytes: target.length };
      else if (header.readUInt32BE(1) > MAX_FRAME_BYTES) throw new FrameTooLarge();
      [target, filled] = [target === header ? Buffer.alloc(header.readUInt32BE(1)) : header, 0];
    }
  }
}

function contentOf(kind: number | undefined, body: Buffer): unknown {
  if (kind === BYTES_FRAME) return body;
  try {
    return parseExact(body.toString());
  } catch {
    // The parser's message quotes the text, which may be secret.
    throw new Error('a message is not JSON');
  }
}
