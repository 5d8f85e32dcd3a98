import { FAILSAFE_SCHEMA, loadAll } from 'js-yaml';
import { split as splitWords } from 'shlex';
import { isJsonObject, type Json, leavesOf, parseExact } from '../json.ts';

// The values that a program may read from a secret file. Nobody says what its format is, so each one that may fit is
// tried. A wrong guess only masks something that is never printed.

const SHELL_ASSIGNMENT = /^[ \t]*(?:export[ \t]+)?[A-Za-z_]\w*=/m;
const YAML_ENTRY = /^[ \t]*(?:- |[^\s=:][^\n=:]{0,200}:\s)/m;
/** The closing quote is optional, so that no line is scanned twice. What stands before "=" or ":" is a name. */
const QUOTED = /(?:"([^"\\]*(?:\\.[^"\\]*)*)"?|'([^']*)'?)([ \t]*[=:])?/g;
const HCL_ESCAPE = /\\u([\da-fA-F]{4})|\\U([\da-fA-F]{8})|\\(.)|([$%])\4(?=\{)/g;
const SHELL_COMMENT = /('[^']*'?|"[^"\\]*(?:\\[\s\S][^"\\]*)*"?|\\[\s\S])|(?<!\S)#[^\n]*/g;
const CONTROLS: Record<string, string> = { n: '\n', r: '\r', t: '\t', b: '\b', f: '\f' };

/** Undefined unless it is a JSON object or list. A leaf may be JSON again. */
export function valuesInJson(text: string): string[] | undefined {
  const json = /^\s*[[{]/.test(text) ? attempt(() => parseExact(text) as Json) : undefined;
  if (!Array.isArray(json) && !isJsonObject(json)) return undefined;
  return leavesOf(json).flatMap((leaf) => [leaf, ...(valuesInJson(leaf) ?? [])]);
}

export function valuesInFile(text: string): string[] {
  const lines = text.split(/\r?\n/);
  const values = [
    ...lines.flatMap(valuesInLine),
    ...(SHELL_ASSIGNMENT.test(text) ? valuesInShell(lines) : []),
    ...(YAML_ENTRY.test(text) ? valuesInYaml(text) : []),
  ];
  // Anything else is the syntax around a value.
  return values
    .filter((value) => /[\p{L}\p{N}]|.{8}/su.test(value))
    .flatMap((value) => [value, ...(valuesInJson(value) ?? [])]);
}

/** For HCL, TOML, INI, dotenv, .netrc, .pgpass and addresses. */
function valuesInLine(line: string): string[] {
  const assigned = line.match(/^[^=:]*[=:](.*)$/s)?.[1]?.trim() ?? '';
  const quoted = [...line.matchAll(QUOTED)].flatMap(([, double, single = '', name]) => {
    if (name) return [];
    return double === undefined ? [single] : [double, unescapeHcl(double)];
  });
  const isOneString = assigned.length === (quoted[0]?.length ?? 0) + 2;
  const password = line.match(/:\/\/[^\s/:]{0,500}:([^\s/]{1,2000})@/)?.[1] ?? '';
  return [
    ...quoted,
    ...(isOneString ? [] : [assigned, assigned.split(/\s[#;]/, 1).join(), assigned.replace(/^(["'])(.*)\1$/s, '$2')]),
    ...(assigned.match(/\b\d[\d.]{3,}/g) ?? []),
    ...[password, attempt(() => decodeURIComponent(password)) ?? ''],
    line.match(/(?:^|\s)password[ \t]+([^\s=:]\S*)/)?.[1] ?? '',
    line.match(/^(?:(?:[^\\:]|\\.){1,300}:){4}(.+)$/)?.[1]?.replace(/\\(.)/g, '$1') ?? '',
  ];
}

function unescapeHcl(text: string): string {
  return text.replace(HCL_ESCAPE, (whole, short?: string, long?: string, char?: string, sign?: string) => {
    const hex = short ?? long;
    if (hex) return attempt(() => String.fromCodePoint(Number.parseInt(hex, 16))) ?? whole;
    return sign ?? CONTROLS[char ?? ''] ?? char ?? whole;
  });
}

/** A quoted value can have several lines. A line that is no shell at all must not hide the others. */
function valuesInShell(lines: string[]): string[] {
  const wordsOf = (text: string): string[] | undefined => attempt(() => splitWords(text.replace(SHELL_COMMENT, '$1')));
  const words = wordsOf(lines.join('\n')) ?? lines.flatMap((line) => wordsOf(line) ?? []);
  return words.flatMap((word) => word.match(/^[A-Za-z_]\w*=(.+)$/s)?.[1] ?? []);
}

function valuesInYaml(text: string): string[] {
  const values: string[] = [];
  // Aliases can make a small document hold the same node a billion times.
  const nodes = new Set<unknown>(attempt(() => loadAll(text, null, { schema: FAILSAFE_SCHEMA, json: true })));
  for (const node of nodes) {
    if (typeof node === 'string') values.push(node);
    else for (const child of Object.values(node ?? {})) nodes.add(child);
  }
  return values;
}

function attempt<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch {
    return undefined;
  }
}
