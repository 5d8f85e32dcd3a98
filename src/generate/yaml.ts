import { Scalar, stringify } from 'yaml';

/** Kubernetes' YAML refuses these as they are, or takes them for the end of a line. */
const UNSAFE = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** In version 1.1, as Kubernetes reads it, so a field named `on` or `y` gets quotes. */
export function asYaml(document: object): string {
  const quoted = (_: unknown, value: unknown): unknown =>
    typeof value === 'string' && value.search(UNSAFE) >= 0
      ? Object.assign(new Scalar(value), { type: Scalar.QUOTE_DOUBLE })
      : value;
  return withEscapes(stringify(document, quoted, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false }));
}

/** For JSON, and for YAML that has such characters only between double quotes. */
export function withEscapes(text: string): string {
  return text.replace(UNSAFE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
