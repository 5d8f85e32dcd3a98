import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';

/** The raw values of a message whose schema we do not carry, by field number. */
export function fieldsOf(message: Uint8Array): (number: number) => Uint8Array[] {
  const fields = new Map<number, Uint8Array[]>();
  for (const reader = new BinaryReader(message); reader.pos < reader.len; ) {
    const [number, type] = reader.tag();
    if (!fields.has(number)) fields.set(number, []);
    fields.get(number)?.push(type === WireType.LengthDelimited ? reader.bytes() : reader.skip(type, number));
  }
  return (number) => fields.get(number) ?? [];
}
