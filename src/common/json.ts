import { randomUUID } from 'node:crypto';
import { isSafeNumber, LosslessNumber, stringify } from 'lossless-json';

export type Json = null | boolean | number | LosslessNumber | string | Json[] | { [key: string]: Json };

/** How deep a user's value may be nested. */
const MAX_NESTING = 200;
/**
 * Anything deeper is read as null, so that no input can overflow the stack of the code that walks it. A value that was
 * cut is still deeper than `MAX_NESTING`, and so is refused wherever it would be used.
 */
export const READ_NESTING = 256;

// A double holds any 15 digits, so only a longer number or a huge exponent needs care.
const LONG_NUMBER = /[:,[]\s*-?(?:[\d.]{16}|[\d.]+[eE][-+]?\d{3})/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|(-?\d[\d.eE+-]*)/g;
/** Node 20 gives a reviver no access to a number's digits, so they pass the native parser as a string with this prefix. */
const DIGITS = randomUUID();

/** Like JSON.parse, but a number that a double would change stays exact. */
export function parseExact(text: string): unknown {
  // Also where it is parsed again, since the patterns take linear time only on valid JSON.
  const parsed: unknown = JSON.parse(text);
  if (!LONG_NUMBER.test(text)) return revive(parsed, 0);
  const quoted = text.replace(STRING_OR_NUMBER, (token, digits?: string) =>
    digits && !isExactAsDouble(digits) ? `"${DIGITS}${digits}"` : token,
  );
  return revive(JSON.parse(quoted), 0);
}

function revive(value: unknown, depth: number): unknown {
  if (typeof value === 'string')
    return value.startsWith(DIGITS) ? new LosslessNumber(value.slice(DIGITS.length)) : value;
  if (typeof value !== 'object' || value === null) return value;
  if (depth >= READ_NESTING) return null;
  if (Array.isArray(value)) return value.map((item) => revive(item, depth + 1));
  const members = value as Record<string, unknown>;
  for (const key of Object.keys(members)) members[key] = revive(members[key], depth + 1);
  return members;
}

export function requireShallow(subject: string, value: unknown): void {
  if (nestingOf(value) > MAX_NESTING)
    throw new Error(`${subject} is nested deeper than the limit of ${MAX_NESTING} levels`);
}

function nestingOf(value: unknown): number {
  if (!Array.isArray(value) && !isJsonObject(value)) return 0;
  return 1 + Object.values(value).reduce((deepest: number, item) => Math.max(deepest, nestingOf(item)), 0);
}

function isExactAsDouble(digits: string): boolean {
  return isSafeNumber(digits) && (digits.length < 16 || String(Number(digits)) === digits);
}

export function stringifyExact(value: unknown): string {
  return stringify(value) ?? 'null';
}

export function isJsonObject(value: unknown): value is Record<string, Json> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof LosslessNumber);
}

/** Every string and number inside a value, as text. */
export function leavesOf(value: Json): string[] {
  if (Array.isArray(value)) return value.flatMap(leavesOf);
  if (isJsonObject(value)) return Object.values(value).flatMap(leavesOf);
  return value === null || typeof value === 'boolean' ? [] : [String(value)];
}

/** Compact JSON with keys in byte order, so that equal values give equal text. */
export function canonicalJson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join(',')}]`;
  if (!isJsonObject(value)) return stringifyExact(value);
  const members = Object.keys(value)
    .filter((key) => value[key] !== undefined)
    .sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)))
    .map((key) => `${JSON.stringify(key)}:${canonicalJson(value[key])}`);
  return `{${members.join(',')}}`;
}
