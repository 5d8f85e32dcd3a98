import { stripVTControlCharacters } from 'node:util';
import { gzipSync } from 'node:zlib';
import { findCause } from '../../common/errors.ts';
import { PIECE_LENGTH } from '../../common/masking/matcher.ts';
import { listSome, truncate } from '../../common/text.ts';

export interface Diagnostic {
  severity: string;
  summary: string;
  detail?: string;
  address?: string;
  range?: { filename: string; start: { line: number } };
  /** The heading of the block, and the quoted line. That may be from a file of secrets, so no message may have it. */
  snippet?: { context?: string | null; code?: string };
}

type Mask = (text: string) => string;

export type ErrorFormat = 'plain' | 'encoded';

const MAX_SHOWN = 4;
const MAX_LENGTH_EACH = 900;
const MASKED_AT_EACH_END = 4000;
const PREFIX = 'OpenTofu encountered an error. Summary: ';

/** A command that failed. The message is safe to publish; `diagnostics` are as tofu gave them, and are not. */
export class TofuError extends Error {
  readonly diagnostics: Diagnostic[];
  /** When the command began. */
  readonly startedAt: number;

  constructor(message: string, diagnostics: Diagnostic[], startedAt: number) {
    super(message);
    this.diagnostics = diagnostics;
    this.startedAt = startedAt;
  }

  /** tofu has no error codes, so the few errors that we act on are known by their words. */
  match(pattern: RegExp): RegExpMatchArray | undefined {
    const texts = this.diagnostics.map(({ summary, detail = '' }) => oneLine(`${summary}: ${detail}`));
    return texts.map((text) => text.match(pattern)).find((match) => match !== null);
  }
}

export function matchesDiagnostic(error: unknown, pattern: RegExp): boolean {
  return findCause(error, TofuError)?.match(pattern) !== undefined;
}

/** Whether init has failed because the backend does not have the selected workspace. */
export function lacksWorkspace(error: unknown): boolean {
  return matchesDiagnostic(
    error,
    /selected workspace .* does not exist|No existing workspaces|Failed to select .*workspace/,
  );
}

/** Errors from the text of a command that has no JSON output, or that crashed. */
export function diagnosticsOfText(text: string): Diagnostic[] {
  // The escapes here and below are the lines of the boxes that tofu draws.
  const withoutQuotedSource = text.replace(/^[ \t]+(\d+:|[\u251c\u2502]).*$/gm, '');
  const errors = withoutQuotedSource.split(/^Error: /m);
  return (errors.length > 1 ? errors.slice(1) : errors)
    .filter((error) => error.trim())
    .map((error) => {
      const [summary = '', ...detail] = error.trim().split(/\n\s*\n/);
      return { severity: 'error', summary, detail: detail.join('\n') };
    });
}

/** The errors in the log of a remote run, which is text for a terminal. Empty if it has none. */
export function errorsIn(log: string): string {
  const text = stripVTControlCharacters(log).replace(/^[\u2577\u2575\u2502] ?/gm, '');
  return text.match(/^Error: .*/ms)?.[0] ?? '';
}

/**
 * The error of a deletion has no address, since the resource may be in no file. Only the stream says which ones failed.
 */
export function withAddresses(diagnostics: Diagnostic[], failed: string[]): Diagnostic[] {
  const named = new Set(diagnostics.map(({ address }) => address));
  const unnamed = failed.filter((address) => !named.has(address)).sort();
  if (unnamed.length === 0) return diagnostics;
  const address = `${unnamed.length > 1 ? 'one of ' : ''}${listSome(unnamed)}`;
  return diagnostics.map((diagnostic) => (diagnostic.address ? diagnostic : { ...diagnostic, address }));
}

/** `maskPlace` is for addresses and file names. */
export function describeErrors(diagnostics: Diagnostic[], mask: Mask, format: ErrorFormat, maskPlace = mask): string {
  // Resources fail in parallel, so the order differs from run to run.
  const ordered = diagnostics.toSorted((a, b) => placeOf(a).localeCompare(placeOf(b), 'en', { numeric: true }));
  const texts = [...new Set(ordered.slice(0, 200).map((diagnostic) => describe(diagnostic, mask, maskPlace)))];
  const shown = texts.slice(0, MAX_SHOWN);
  if (format === 'encoded') {
    const summary = truncate(oneLine(mask(ordered[0]?.summary ?? '')), 200);
    const packed = gzipSync(shown.map((text) => `Error: ${text}\n`).join('\n')).toString('base64');
    return `${PREFIX}${summary}. To see the full error run: echo "${packed}" | base64 -d | gunzip`;
  }
  const more = texts.length > shown.length ? ` (and ${texts.length - shown.length} more errors)` : '';
  return `${PREFIX}${shown.join(' Also: ')}${more}`;
}

function placeOf({ range, address }: Diagnostic): string {
  return [address, range && `${range.filename} line ${range.start.line}`].filter(Boolean).join(', ');
}

function describe(diagnostic: Diagnostic, mask: Mask, maskPlace: Mask): string {
  // Masked before and after the line breaks go, since either may be how a secret is written.
  const clean = (text: string): string => withoutVolatile(mask(oneLine(maskEnds(text, mask))));
  const place = placeOf(diagnostic);
  const heading =
    truncate(clean(diagnostic.summary), MAX_LENGTH_EACH / 2) +
    (place && ` (${truncate(oneLine(maskPlace(place)), 200)})`);
  const detail = clean(diagnostic.detail ?? '');
  return detail ? `${heading}: ${keepEnds(detail, MAX_LENGTH_EACH - heading.length)}` : heading;
}

/** Only the ends of a long text are shown. The rest of a secret that the cut has split is shorter than a piece. */
function maskEnds(text: string, mask: Mask): string {
  if (text.length <= 2 * MASKED_AT_EACH_END) return mask(text);
  const [head, tail] = [mask(text.slice(0, MASKED_AT_EACH_END)), mask(text.slice(-MASKED_AT_EACH_END))];
  return `${head.slice(0, -PIECE_LENGTH)} … ${tail.slice(PIECE_LENGTH)}`.toWellFormed();
}

/** A failed command's output ends with the cause. */
function keepEnds(text: string, maxLength: number): string {
  const half = Math.floor(maxLength / 2);
  return text.length <= maxLength ? text : truncate(text, half) + text.slice(-half).toWellFormed();
}

function oneLine(text: string): string {
  return text
    .replace(/\[(reset|bold|red|yellow|green)\]/g, '')
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim();
}

/** A message that differs on each retry would rewrite the status each time. */
function withoutVolatile(text: string): string {
  return text
    .replace(/\b((?:request|trace|correlation|host)[ _-]?id"?[:=] ?"?)[\w+/=-]{8,}/gi, '$1…')
    .replace(/\b\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z| ?[-+]\d\d:?\d\d( UTC)?)?/g, '<time>')
    .replace(/(\b(?:read|write) (?:tcp|udp) \S+):\d+->/g, '$1->');
}
