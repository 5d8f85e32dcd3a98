// How tofu, which is written in Go, writes text. None of these is quite what JavaScript does.

const NOT_PRINTABLE = /["\\]|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu;
const HCL_ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t', '"': '\\"', '\\': '\\\\' };
const GO_ESCAPES: Record<string, string> = { ...HCL_ESCAPES, '\x07': '\\a', '\b': '\\b', '\f': '\\f', '\v': '\\v' };

const hexOf = (char: string, digits: number): string => (char.codePointAt(0) ?? 0).toString(16).padStart(digits, '0');
const codePointEscape = (char: string): string => (char.length > 1 ? `\\U${hexOf(char, 8)}` : `\\u${hexOf(char, 4)}`);

/** Between the quotes of a key in an address. */
export function escapeAsHcl(text: string): string {
  return text
    .replace(NOT_PRINTABLE, (char) => HCL_ESCAPES[char] ?? codePointEscape(char))
    .replace(/([$%])\{/g, '$1$1{');
}

/** Between the quotes of a value in a plan, an error or a provisioner's command. */
export function escapeAsGo(text: string): string {
  return text.replace(
    NOT_PRINTABLE,
    (char) => GO_ESCAPES[char] ?? (char < '\x80' ? `\\x${hexOf(char, 2)}` : codePointEscape(char)),
  );
}

/** JSON as `jsonencode` writes it. */
export function asGoJson(json: string): string {
  return json.replace(/[<>&\u2028\u2029]/g, codePointEscape);
}

/** As `urlencode` writes it. */
export function escapeAsQuery(text: string): string {
  return encodeURIComponent(text)
    .replace(/[!'()*]/g, (char) => `%${hexOf(char, 2).toUpperCase()}`)
    .replaceAll('%20', '+');
}
