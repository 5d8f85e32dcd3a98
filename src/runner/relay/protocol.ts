import { fieldsOf } from './protobuf.ts';

// The little that the relay knows of the plugin protocol. Field numbers are those of tfplugin5.proto and
// tfplugin6.proto, which agree on all that are used here.

export type Protocol = 5 | 6;

export const SCHEMA_METHODS = {
  5: { schema: '/tfplugin5.Provider/GetSchema', identities: '/tfplugin5.Provider/GetResourceIdentitySchemas' },
  6: { schema: '/tfplugin6.Provider/GetProviderSchema', identities: '/tfplugin6.Provider/GetResourceIdentitySchemas' },
} as const;

const KINDS = [
  ['housekeeping', /^\/plugin\./],
  ['schema', /\/Get(Provider)?Schema$/],
  ['identities', /\/GetResourceIdentitySchemas$/],
  ['providerValidation', /\/(Prepare|Validate)ProviderConfig$/],
  ['blockValidation', /\/Validate(Resource|ResourceType|DataSource|DataResource|EphemeralResource)Config$/],
  ['function', /\/(GetFunctions|CallFunction)$/],
  ['configure', /\/Configure(Provider)?$/],
  ['stop', /\/Stop(Provider)?$/],
] as const;

export type CallKind = (typeof KINDS)[number][0] | 'other';
export type Validation = Extract<CallKind, `${string}Validation`>;

export function kindOf(method: string): CallKind {
  return KINDS.find(([, pattern]) => pattern.test(method))?.[0] ?? 'other';
}

// gRPC's status codes.
export const UNIMPLEMENTED = '12';

/** gRPC puts a compression flag and a length before each message. */
export const PREFIX_BYTES = 5;
export const EMPTY_MESSAGE = framed([]);

export function framed(parts: Uint8Array[]): Buffer {
  const frame = Buffer.concat([Buffer.alloc(PREFIX_BYTES), ...parts]);
  frame.writeUInt32BE(frame.length - PREFIX_BYTES, 1);
  return frame;
}

/** The length of the message that begins so. Undefined if it is compressed. */
export function lengthOf(start: Buffer): number | undefined {
  return start.length >= PREFIX_BYTES && start[0] === 0 ? start.readUInt32BE(1) : undefined;
}

const DIAGNOSTICS: Record<Validation, number> = { providerValidation: 2, blockValidation: 1 };
const DIAGNOSTIC_SEVERITY = 1;
const WARNING = 2;

/** Whether the reply to a validation has nothing worse than warnings. */
export function isValid(kind: Validation, reply: Buffer): boolean {
  const message = reply.subarray(PREFIX_BYTES);
  return lengthOf(reply) === message.length && fieldsOf(message)(DIAGNOSTICS[kind]).every(isWarning);
}

export function isWarning(diagnostic: Uint8Array): boolean {
  return fieldsOf(diagnostic)(DIAGNOSTIC_SEVERITY).at(-1)?.[0] === WARNING;
}
