import type { Writable } from 'node:stream';
import { parseExact, stringifyExact } from '../../common/json.ts';

// A call is one HTTP/2 stream, with frames in both directions: a byte for the kind, four for the length, and the content.

export const MAX_FRAME_BYTES = 16 << 20;
/** The time and memory that JSON takes to parse go by its values far more than by its bytes. */
const MAX_FRAME_VALUES = 1_000_000;
const [QUOTE, BACKSLASH, COMMA, BRACKET, BRACE] = Buffer.from('"\\,[{');
const HEADER_BYTES = 5;
const [JSON_FRAME, BYTES_FRAME] = [0, 1];

export class FrameTooLarge extends Error {
  constructor() {
    super(
      `a message between provider and runner is larger than the limit of ${MAX_FRAME_BYTES >> 20} MiB, or has over a million values`,
    );
  }
}

export interface Frame {
  /** A Buffer, or parsed JSON. */
  content: unknown;
  bytes: number;
  values: number;
}

/** Resolves once the frame has been sent, or the stream has been closed, which its reader finds out. */
export function writeFrame(stream: Writable, content: object): Promise<void> {
  const isBytes = Buffer.isBuffer(content);
  const body = isBytes ? content : Buffer.from(stringifyExact(content));
  if (body.length > MAX_FRAME_BYTES || (!isBytes && valuesIn(body) > MAX_FRAME_VALUES)) throw new FrameTooLarge();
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

/** A frame that is too large is refused by its header, so no more than the limit is ever held. `pace` runs each parse. */
export async function* readFrames(
  chunks: AsyncIterable<Buffer>,
  pace = async (parse: () => Frame) => parse(),
): AsyncGenerator<Frame> {
  const header = Buffer.alloc(HEADER_BYTES);
  let [target, filled] = [header, 0];
  for await (const chunk of chunks) {
    for (let offset = 0; offset < chunk.length || filled === target.length; ) {
      const copied = chunk.copy(target, filled, offset);
      [offset, filled] = [offset + copied, filled + copied];
      if (filled < target.length) break;
      if (target !== header) yield await pace(() => frameOf(header[0], target));
      else if (header.readUInt32BE(1) > MAX_FRAME_BYTES) throw new FrameTooLarge();
      [target, filled] = [target === header ? Buffer.alloc(header.readUInt32BE(1)) : header, 0];
    }
  }
}

function frameOf(kind: number | undefined, body: Buffer): Frame {
  if (kind === BYTES_FRAME) return { content: body, bytes: body.length, values: 0 };
  const values = valuesIn(body);
  if (values > MAX_FRAME_VALUES) throw new FrameTooLarge();
  try {
    return { content: parseExact(body.toString()), bytes: body.length, values };
  } catch {
    // The parser's message quotes the text, which may be secret.
    throw new Error('a message is not JSON');
  }
}

/** Each value but the outermost follows a comma or an opening bracket. */
function valuesIn(json: Buffer): number {
  let [count, isInString] = [0, false];
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === BACKSLASH) at++;
    else if (byte === QUOTE) isInString = !isInString;
    else if (!isInString && (byte === COMMA || byte === BRACKET || byte === BRACE)) count++;
  }
  return count;
}
