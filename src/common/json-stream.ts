import { getManyValues, type Many, none } from 'stream-chain/defs.js';
import { fun } from 'stream-chain/fun.js';
import { ignore } from 'stream-json/core/filters/ignore.js';
import { parser, type Token } from 'stream-json/core/parser.js';
import { stringer } from 'stream-json/core/stringer.js';
import { type Content, chunksOf } from './content.ts';
import { parseExact, READ_NESTING } from './json.ts';

/**
 * Which parts of a document are wanted: all of a value, or some of its members. `*` stands for any other key or index. A
 * number wants the value up to that many characters, so that the caller can tell that it is too long without holding it.
 */
export type Shape = true | number | { readonly [key: string]: Shape };

/** The native parser is ten times as fast, but holds the whole document and blocks while it works. */
const MAX_NATIVE_BYTES = 4 << 20;

/**
 * Reads a document of any size in little memory. The result has at least what `shape` asks for. Undefined if it is not
 * whole JSON, since a parser's message would quote it. A failure to read the content is still an error.
 */
export async function readJson(content: Content, shape: Shape, nativeBytes = MAX_NATIVE_BYTES): Promise<unknown> {
  let pending: Buffer[] = [];
  let bytes = 0;
  let pruner: Pruner | undefined;
  for await (const chunk of chunksOf(content)) {
    pending.push(chunk);
    bytes += chunk.length;
    if (bytes <= nativeBytes) continue;
    pruner ??= new Pruner(shape);
    for await (const piece of chunksOf(Buffer.concat(pending))) if (!(await pruner.write(piece))) return undefined;
    pending = [];
  }
  if (pruner && !(await pruner.write(none))) return undefined;
  try {
    return parseExact(Buffer.concat(pruner?.kept ?? pending).toString());
  } catch {
    return undefined;
  }
}

/** Writes a document again without its unwanted parts. */
class Pruner {
  /** As bytes, because a piece of a string would keep its whole chunk in memory. */
  readonly kept: Buffer[] = [];
  readonly #stages: (input: Buffer | typeof none) => Many<string> | Promise<Many<string>>;

  /** How many characters the value that is being read may have, and how many such limited values have had. */
  #limit = Number.POSITIVE_INFINITY;
  #spent = 0;

  constructor(shape: Shape) {
    const unlimited = Number.POSITIVE_INFINITY;
    this.#stages = fun(
      parser({ packStrings: false, packNumbers: false, streamKeys: false, maxDepth: unlimited, ignoreBOM: true }),
      ignore({ filter: (path) => !this.#wants(shape, path), streamKeys: false }),
      (token: Token) => this.#withinLimit(token),
      stringer({ useKeyValues: true }),
    ) as never;
  }

  #wants(shape: Shape, path: readonly (string | number | null)[]): boolean {
    let part: Shape | undefined = shape;
    for (const key of path) {
      if (typeof part !== 'object') break;
      part = Object.hasOwn(part, String(key)) ? part[String(key)] : part['*'];
    }
    this.#limit = typeof part === 'number' ? part : Number.POSITIVE_INFINITY;
    return part !== undefined && path.length <= READ_NESTING && this.#spent <= this.#limit;
  }

  #withinLimit(token: Token): Token | typeof none {
    if (this.#spent > this.#limit) return token.name === 'stringChunk' ? none : token;
    if (Number.isFinite(this.#limit)) this.#spent += 'value' in token ? String(token.value).length : 1;
    return token;
  }

  /** `none` ends the document. False if it is not JSON. */
  async write(chunk: Buffer | typeof none): Promise<boolean> {
    try {
      this.kept.push(Buffer.from(getManyValues(await this.#stages(chunk)).join('')));
      return true;
    } catch {
      return false;
    }
  }
}
