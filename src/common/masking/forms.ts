import { asGoJson, escapeAsGo, escapeAsHcl, escapeAsQuery } from '../quoting.ts';

// The ways in which a secret value can be written.

/** No quoting changes these. */
const PLAIN = /^[\w.~-]*$/;
const CONTROL_PICTURES = 0x2400;
/** As `base64` and `openssl base64` print them. */
const WRAPPED_LINES = [/.{3,76}/g, /.{3,64}/g];
const MAX_WRAPPED_LENGTH = 65_536;

export function printedForms(text: string): string[] {
  if (PLAIN.test(text)) return [text];
  const json = JSON.stringify(text).slice(1, -1);
  const query = escapeAsQuery(text);
  return [
    text,
    // A shell or a wrapped error changes the spaces, and tofu 1.12 shows control characters as pictures.
    text.replace(/[\s\p{Cc}]+/gu, ' '),
    text.replace(/(?![\t\n\r])\p{Cc}/gu, (char) =>
      String.fromCharCode(CONTROL_PICTURES + Math.min(char.charCodeAt(0), 0x21)),
    ),
    ...[escapeAsGo(text), escapeAsHcl(text)],
    ...[json, asGoJson(json), escapeAsGo(asGoJson(json))],
    ...[encodeURIComponent(text), query, query.replaceAll('+', '%20')],
  ];
}

export function encodedForms(bytes: Buffer): string[] {
  const base64 = bytes.toString('base64').replace(/=?=$/, '');
  const lines = base64.length > MAX_WRAPPED_LENGTH ? [] : WRAPPED_LINES.flatMap((line) => base64.match(line) ?? []);
  return [...new Set([base64, ...lines]), bytes.toString('base64url'), bytes.toString('hex')];
}
