import { createHash } from 'node:crypto';
import { WireType } from '@bufbuild/protobuf/wire';
import { sha256 } from '../../common/digest.ts';

// The changes of a saved plan are one protobuf message with the values of every resource, so it is hashed as it is read.

const KNOWN_VERSION = sha256(Uint8Array.of(3));

/** The fields of a message that are messages themselves, by number. Numbers are those of planfile.proto. */
interface Nesting {
  [field: number]: Nesting;
}
const PLAN: Nesting = { 3: { 9: {} }, 4: { 2: {} } };

/** A digest of each change with its values, and of each variable, which may feed a value that is not known yet. */
export async function digestChanges(content: AsyncIterable<Buffer>): Promise<string[] | undefined> {
  const plan = await readMessage(new Bytes(content), Number.POSITIVE_INFINITY, PLAN);
  if (plan.digests(1)[0] !== KNOWN_VERSION) return undefined;
  // The lists of paths are left out, because their order varies.
  const digest = (identity: string[][], change = new Message()): string[] => {
    const [action, values, importing] = [change.digests(1), change.digests(2), change.digests(5)];
    const [[address] = [], [movedFrom] = []] = identity;
    const isMove = movedFrom !== undefined && movedFrom !== (address ?? movedFrom);
    if (action.length === 0 && importing.length === 0 && !isMove) return [];
    return [sha256(JSON.stringify([...identity, action, values, importing]))];
  };
  return [
    ...plan.digests(2),
    ...plan
      .messages(3)
      .flatMap((each) => digest([each.digests(13), each.digests(14), each.digests(7)], each.messages(9)[0])),
    ...plan.messages(4).flatMap((each) => digest([each.digests(1), [], each.digests(3)], each.messages(2)[0])),
  ];
}

class Message {
  readonly fields: [number: number, value: string | Message][] = [];

  digests(field: number): string[] {
    return this.fields.flatMap(([number, value]) => (number === field && typeof value === 'string' ? value : []));
  }

  messages(field: number): Message[] {
    return this.fields.flatMap(([number, value]) => (number === field && typeof value !== 'string' ? value : []));
  }
}

async function readMessage(bytes: Bytes, end: number, nesting: Nesting): Promise<Message> {
  const message = new Message();
  while (Number.isFinite(end) ? bytes.position < end : await bytes.hasMore()) {
    const tag = numberIn(await bytes.varint());
    const [number, type] = [tag >>> 3, tag & 7];
    if (type === WireType.Varint) {
      message.fields.push([number, sha256(await bytes.varint())]);
      continue;
    }
    if (type !== WireType.LengthDelimited) throw new Error(`field ${number} has an unknown type`);
    const length = numberIn(await bytes.varint());
    const nested = nesting[number];
    message.fields.push([
      number,
      await (nested ? readMessage(bytes, bytes.position + length, nested) : bytes.digest(length)),
    ]);
  }
  return message;
}

function numberIn(varint: Uint8Array): number {
  return varint.reduceRight((value, byte) => value * 128 + (byte & 127), 0);
}

class Bytes {
  position = 0;
  readonly #chunks: AsyncIterator<Buffer>;
  #rest: Buffer = Buffer.alloc(0);

  constructor(content: AsyncIterable<Buffer>) {
    this.#chunks = content[Symbol.asyncIterator]();
  }

  async hasMore(): Promise<boolean> {
    if (this.#rest.length === 0) this.#rest = (await this.#chunks.next()).value ?? this.#rest;
    return this.#rest.length > 0;
  }

  async varint(): Promise<Uint8Array> {
    const bytes: number[] = [];
    while ((bytes.at(-1) ?? 128) >= 128) bytes.push(...(await this.#take(1)));
    return Uint8Array.from(bytes);
  }

  async digest(length: number): Promise<string> {
    const hash = createHash('sha256');
    for (const end = this.position + length; this.position < end; ) hash.update(await this.#take(end - this.position));
    return hash.digest('hex');
  }

  async #take(most: number): Promise<Buffer> {
    if (!(await this.hasMore())) throw new Error('the message is cut short');
    const taken = this.#rest.subarray(0, most);
    this.#rest = this.#rest.subarray(taken.length);
    this.position += taken.length;
    return taken;
  }
}
