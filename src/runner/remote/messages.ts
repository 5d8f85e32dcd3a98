import { messageOf } from '../../common/errors.ts';
import { Interruption } from '../../common/interruption.ts';
import type { Secrets } from '../../common/masking/redactor.ts';
import type { GeneratedFile, ModuleSpec } from '../protocol/module.ts';
import type { DirectoryName } from '../protocol/runner.ts';

// What goes between controller and runner. A controller meets the runners of the release before it, so this is like a
// stored format: a field that is added must be optional, and anything else needs a new version beside this one.

export const PROTOCOL_VERSION = 1;
export const RUNNER_PROGRAM = 'crossplane-opentofu-runner';

/** The flags of the provider that its runners follow. */
export interface RunnerPodSettings {
  debug: boolean;
  logEncoding: 'json' | 'console';
  errorFormat: 'plain' | 'encoded';
  fastDriftChecks: boolean;
  fastApplies: boolean;
  claimTtlMs: number;
  shutdownGraceMs: number;
}

/** The first frame of a call. Content follows as frames of bytes, and then `{ end: true }`. */
export interface Request {
  session?: string | undefined;
  args: unknown[];
}

/** May follow a request at any time. */
export interface Stop {
  stop: 'interrupt' | 'kill';
  reason: { message: string; kind?: Interruption['kind']; graceMs?: number };
}

/** A runner can speak of a Workspace only with the ticket that the controller gave it along with that Workspace. */
export interface TicketedDirectory extends DirectoryName {
  ticket: string;
}

export interface RunnerStatus {
  /** How many sessions its limits have room for. */
  capacity: number;
  /** It is shutting down or has retired, and takes on no Workspace. */
  isClosing: boolean;
  /** Whether it has an execution or a state that would be lost with it. */
  hasUnfinishedWork: boolean;
  /** The directories with such work that no session has. */
  unattended: TicketedDirectory[];
}

export function encodeReason(reason: unknown): Stop['reason'] {
  const { kind, graceMs } = reason instanceof Interruption ? reason : ({} as Partial<Interruption>);
  return { message: messageOf(reason), kind, graceMs };
}

export function decodeReason({ message, kind, graceMs }: Stop['reason']): Error {
  return kind ? new Interruption(kind, message, graceMs) : new Error(message);
}

/** With base64 in place of each Buffer. */
export type Encoded<T> = T extends Buffer ? string : T extends object ? { [Key in keyof T]: Encoded<T[Key]> } : T;

const toBase64 = (content: Buffer): string => content.toString('base64');
const fromBase64 = (text: string): Buffer => Buffer.from(text, 'base64');

export function encodeSecrets({ values, contents }: Secrets): Encoded<Secrets> {
  return { values, contents: contents.map(toBase64) };
}

export function decodeSecrets({ values, contents }: Encoded<Secrets>): Secrets {
  return { values, contents: contents.map(fromBase64) };
}

export function encodeSpec({ files, credentials, secrets, ...rest }: ModuleSpec): Encoded<ModuleSpec> {
  const encode = ([name, content]: GeneratedFile): Encoded<GeneratedFile> => [name, toBase64(content)];
  return { ...rest, files: files.map(encode), credentials: credentials.map(encode), secrets: encodeSecrets(secrets) };
}

export function decodeSpec({ files, credentials, secrets, ...rest }: Encoded<ModuleSpec>): ModuleSpec {
  const decode = ([name, content]: Encoded<GeneratedFile>): GeneratedFile => [name, fromBase64(content)];
  return { ...rest, files: files.map(decode), credentials: credentials.map(decode), secrets: decodeSecrets(secrets) };
}
