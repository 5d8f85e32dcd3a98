import type { FileHandle } from 'node:fs/promises';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { fieldsOf } from './protobuf.ts';

// The little that the relay knows of the plugin protocol. Field numbers are those of tfplugin5.proto and
// tfplugin6.proto, which agree on all that are used here.

export type Protocol = 5 | 6;

export const METHODS = {
  5: {
    schema: '/tfplugin5.Provider/GetSchema',
    identities: '/tfplugin5.Provider/GetResourceIdentitySchemas',
    validate: '/tfplugin5.Provider/PrepareProviderConfig',
    configure: '/tfplugin5.Provider/Configure',
  },
  6: {
    schema: '/tfplugin6.Provider/GetProviderSchema',
    identities: '/tfplugin6.Provider/GetResourceIdentitySchemas',
    validate: '/tfplugin6.Provider/ValidateProviderConfig',
    configure: '/tfplugin6.Provider/ConfigureProvider',
  },
} as const;

export const UNIMPLEMENTED = '12';

/** gRPC puts a compression flag and a length before each message. */
const PREFIX_BYTES = 5;
export const EMPTY_MESSAGE = Buffer.alloc(PREFIX_BYTES);

const VALIDATION_DIAGNOSTICS = 2;
const SCHEMA_DIAGNOSTICS = 4;
const SCHEMA_CAPABILITIES = 6;
const CAPABILITY_SCHEMA_OPTIONAL = 2;
const DIAGNOSTIC_SEVERITY = 1;
const WARNING = 2;
/** Enough for a field's tag and length. */
const FIELD_HEAD_BYTES = 10;

/** Whether the reply to a provider-config validation, or to a request for identity schemas, has nothing worse than warnings. */
export function isValid(reply: Buffer): boolean {
  return (
    isWhole(reply, reply.length) && fieldsOf(reply.subarray(PREFIX_BYTES))(VALIDATION_DIAGNOSTICS).every(isWarning)
  );
}

/** Whether the provider works without having been asked for its schema. The reply is too large to load. */
export async function isSchemaOptional(reply: FileHandle): Promise<boolean> {
  const read = async (position: number, length: number): Promise<Buffer> => {
    const { buffer, bytesRead } = await reply.read(Buffer.alloc(length), 0, length, position);
    return buffer.subarray(0, bytesRead);
  };
  const { size } = await reply.stat();
  if (!isWhole(await read(0, PREFIX_BYTES), size)) throw new Error('the schema is not one plain message');
  let isOptional = false;
  for (let position = PREFIX_BYTES; position < size; ) {
    const head = new BinaryReader(await read(position, FIELD_HEAD_BYTES));
    const [number, type] = head.tag();
    if (type !== WireType.LengthDelimited) throw new Error(`the schema has an unknown field ${number}`);
    const length = head.uint32();
    const start = position + head.pos;
    position = start + length;
    if (number === SCHEMA_DIAGNOSTICS && !isWarning(await read(start, length))) {
      throw new Error('the schema came with an error');
    }
    if (number === SCHEMA_CAPABILITIES) {
      isOptional = fieldsOf(await read(start, length))(CAPABILITY_SCHEMA_OPTIONAL).at(-1)?.[0] === 1;
    }
  }
  return isOptional;
}

function isWhole(start: Buffer, size: number): boolean {
  return size >= PREFIX_BYTES && start[0] === 0 && start.readUInt32BE(1) === size - PREFIX_BYTES;
}

function isWarning(diagnostic: Uint8Array): boolean {
  return fieldsOf(diagnostic)(DIAGNOSTIC_SEVERITY).at(-1)?.[0] === WARNING;
}
