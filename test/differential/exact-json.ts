// The provider's own JSON code is not used here, so that a bug in it cannot cancel itself out.

const NUMBER = '#number ';

/** Like JSON.parse, but each number becomes a marked string with its digits, which nothing can round. */
export function parseExact(text: string) {
  const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
  return JSON.parse(text.replace(tokens, (token) => (token.startsWith('"') ? token : `"${NUMBER}${token}"`)));
}

/** The digits of a number from `parseExact`. */
export function digitsOf(value: unknown): string | undefined {
  return typeof value === 'string' && value.startsWith(NUMBER) ? value.slice(NUMBER.length) : undefined;
}

/** Rounds every number that is no 64-bit integer, as the API server does. */
export function roundAsApiServer(value: unknown) {
  return JSON.parse(JSON.stringify(value), (_, item) => {
    const digits = digitsOf(item);
    if (digits === undefined) return item;
    const isInt64 = /^-?\d+$/.test(digits) && BigInt.asIntN(64, BigInt(digits)) === BigInt(digits);
    return isInt64 ? item : `${NUMBER}${Number(digits)}`;
  });
}

/** Compact JSON with sorted keys and Go's escapes, as `tofu output -json` writes a value. */
export function stringifyAsGo(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(stringifyAsGo).join(',')}]`;
  if (typeof value === 'object' && value !== null) {
    const members = Object.entries(value).sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
    return `{${members.map(([key, item]) => `${stringifyAsGo(key)}:${stringifyAsGo(item)}`).join(',')}}`;
  }
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const digits = digitsOf(value);
  // The original provider writes a number that a double holds in its shortest form, such as 1e-7.
  if (digits !== undefined) return digits.length < 16 ? JSON.stringify(Number(digits)) : digits;
  return JSON.stringify(value).replace(/[<>&\u2028\u2029]/g, escaped);
}
