import type { FileHandle } from 'node:fs/promises';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { fingerprint, sha256 } from '../../common/digest.ts';
import { fieldsOf } from './protobuf.ts';
import { framed, isWarning, lengthOf, PREFIX_BYTES } from './protocol.ts';

// A schema file has two replies of a plugin as they came: its schema, and then its identity schemas.

/** Both replies, without the resource types that a module does not use. */
export interface CutSchema {
  schema: Buffer;
  identities: Buffer;
  /** If not, each process of the plugin must be asked for its schema before anything else. */
  isOptional: boolean;
}

interface Field {
  number: number;
  /** Its key, should it be the entry of a map. */
  key: string | undefined;
  /** All of it, with its tag. */
  read: () => Promise<Buffer>;
}

/** The maps by type name: of resources, data sources and ephemeral resources. */
const SCHEMA_MAPS = [2, 3, 8];
const IDENTITY_MAPS = [1];
const SCHEMA_DIAGNOSTICS = 4;
const SCHEMA_CAPABILITIES = 6;
const CAPABILITY_SCHEMA_OPTIONAL = 2;
const MAP_KEY = 1;
/** Enough for a field's tag and length, and the key of a map's entry. */
const HEAD_BYTES = 256;
const WINDOW_BYTES = 256 << 10;

export async function cutSchema(file: FileHandle, types: ReadonlySet<string>): Promise<CutSchema> {
  const window = new Window(file);
  const [schema, end] = await cutMessage(window, 0, SCHEMA_MAPS, types);
  const [identities, size] = await cutMessage(window, end, IDENTITY_MAPS, types);
  if (size !== (await file.stat()).size) throw new Error('the schema is not one whole message');
  const field = fieldsOf(schema.subarray(PREFIX_BYTES));
  if (!field(SCHEMA_DIAGNOSTICS).every(isWarning)) throw new Error('the schema came with an error');
  const capabilities = fieldsOf(Buffer.concat(field(SCHEMA_CAPABILITIES)));
  return { schema, identities, isOptional: capabilities(CAPABILITY_SCHEMA_OPTIONAL).at(-1)?.[0] === 1 };
}

/** The same for any two fetches of one schema, although a plugin sends the entries of a map in any order. */
export async function digestOfSchema(file: FileHandle): Promise<string> {
  const window = new Window(file);
  const digests: string[][] = [[], []];
  let start = 0;
  for (const fields of digests)
    start = await visitFields(window, start, async ({ read }) => void fields.push(sha256(await read())));
  return fingerprint(digests.map((fields) => fields.sort()));
}

async function cutMessage(
  window: Window,
  start: number,
  maps: number[],
  types: ReadonlySet<string>,
): Promise<[message: Buffer, end: number]> {
  const kept: Buffer[] = [];
  const end = await visitFields(window, start, async ({ number, key, read }) => {
    if (!maps.includes(number) || key === undefined || types.has(key)) kept.push(Buffer.from(await read()));
  });
  return [framed(kept), end];
}

/** Goes through the fields of the message at `start`, and gives its end. */
async function visitFields(window: Window, start: number, visit: (field: Field) => Promise<void>): Promise<number> {
  const length = lengthOf(await window.read(start, PREFIX_BYTES));
  if (length === undefined) throw new Error('the schema is not one whole message');
  const end = start + PREFIX_BYTES + length;
  for (let position = start + PREFIX_BYTES; position < end; ) {
    const head = new BinaryReader(await window.read(position, HEAD_BYTES));
    const [number, type] = head.tag();
    if (type !== WireType.LengthDelimited) throw new Error(`the schema has an unknown field ${number}`);
    const contentBytes = head.uint32();
    const bytes = head.pos + contentBytes;
    if (position + bytes > end) throw new Error('the schema is not one whole message');
    await visit({ number, key: contentBytes > 0 ? keyOf(head) : undefined, read: () => window.read(position, bytes) });
    position += bytes;
  }
  return end;
}

/** Undefined unless the entry begins with a short key, as every encoder writes it. */
function keyOf(entry: BinaryReader): string | undefined {
  try {
    const [number, type] = entry.tag();
    return number === MAP_KEY && type === WireType.LengthDelimited ? entry.string() : undefined;
  } catch {
    return undefined;
  }
}

/** Reads through a file that is too large to load for every command. What it gives is good until the next read. */
class Window {
  readonly #file: FileHandle;
  #buffer = Buffer.allocUnsafe(WINDOW_BYTES);
  #start = 0;
  #end = 0;

  constructor(file: FileHandle) {
    this.#file = file;
  }

  async read(position: number, length: number): Promise<Buffer> {
    if (position < this.#start || position + length > this.#end) {
      if (length > this.#buffer.length) this.#buffer = Buffer.allocUnsafe(length);
      const { bytesRead } = await this.#file.read(this.#buffer, 0, this.#buffer.length, position);
      [this.#start, this.#end] = [position, position + bytesRead];
    }
    return this.#buffer.subarray(position - this.#start, Math.min(position + length, this.#end) - this.#start);
  }
}
