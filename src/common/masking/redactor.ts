import { setImmediate as nextTurn } from 'node:timers/promises';
import { asPlainUtf8 } from '../text.ts';
import { encodedForms, printedForms } from './forms.ts';
import { Matcher } from './matcher.ts';
import { valuesInFile, valuesInJson } from './values.ts';

export const MASK = '***';

/** Of a longer file, the forms of its lines are enough. */
const MAX_QUOTED_LENGTH = 16_384;
/** No Secret is longer, but an output can be. */
const MAX_ENCODED_LENGTH = 1 << 20;
const MAX_LENGTH_AT_ONCE = 32_768;
const STEPS_PER_TURN = 500;
const NO_SECRET = /^(?:true|false|null|.{0,2})$/su;
/** Within a larger secret, such as the closing bracket on a line of its own. */
const SYNTAX = /^[^\p{L}\p{N}]{0,7}$/u;
// A password can hold "/" and "@", so after "user:" all up to the last "@" goes, unless what follows ":" is a port.
const URL_CREDENTIALS = /(\b[a-z][\w+.-]{0,30}:\/\/)(?!git@)(?:[^\s/?#:@[]*:(?!\d+[/?#])[^\s"]{0,2000}|[^\s/?#]+)@/gi;
const QUERY_VALUE = /([?&])([\w.-]{1,60})=[^\s&"']+/g;
const PUBLIC_PARAMETERS = [
  'ref',
  'rev',
  'depth',
  'archive',
  'checksum',
  'version',
  'tag',
  'digest',
  'region',
  'terraform-get',
];

/** Any query parameter can be a credential, so only those that are known to name a revision stay. */
export function maskAddresses(text: string): string {
  return text
    .replace(URL_CREDENTIALS, `$1${MASK}@`)
    .replace(QUERY_VALUE, (parameter, separator, name) =>
      PUBLIC_PARAMETERS.includes(name) ? parameter : `${separator}${name}=${MASK}`,
    );
}

/** All that a redactor has been given, from which another process can make one like it. */
export interface Secrets {
  values: string[];
  contents: Buffer[];
}

/** Masks known secret values, raw or encoded. Adding is cheap; the work is done when something is first masked. */
export class Redactor {
  readonly #values = new Set<string>();
  readonly #contents: Buffer[] = [];
  readonly #onValue: ((value: string) => void) | undefined;
  /** Each gives the forms of what was added, a few at a time. */
  readonly #unread: Iterator<string[]>[] = [];
  #unreadLength = 0;
  readonly #known = new Set<string>();
  readonly #matcher = new Matcher();

  /** `onValue` gets each new value that is added later. */
  constructor(secrets: Partial<Secrets> = {}, onValue?: (value: string) => void) {
    this.add(secrets);
    this.#onValue = onValue;
  }

  get secrets(): Secrets {
    return { values: [...this.#values], contents: [...this.#contents] };
  }

  add({ values = [], contents = [] }: Partial<Secrets>): void {
    for (const content of contents) this.addContent(content);
    for (const value of values) this.addValue(value);
  }

  /** Adds a value as a whole, each of its lines, and each leaf if it is JSON. */
  addValue(value: string): void {
    if (this.#values.has(value)) return;
    this.#values.add(value);
    this.#unreadLength += value.length;
    this.#unread.push(this.#formsOfValue(value));
    this.#onValue?.(value);
  }

  /** Adds a file or variable of unknown syntax: as a value, and each value that seems to be in it. */
  addContent(content: Buffer | string): void {
    const bytes = typeof content === 'string' ? Buffer.from(content) : content;
    this.#contents.push(bytes);
    this.#unreadLength += bytes.length;
    this.#unread.push(this.#formsOfContent(bytes));
  }

  /** If so much has been added that the first mask would hold up the event loop, does that work now, in turns. */
  async catchUp(): Promise<void> {
    if (this.#unreadLength < MAX_LENGTH_AT_ONCE) return;
    for (let steps = 1; this.#learnMore(); steps++) if (steps % STEPS_PER_TURN === 0) await nextTurn();
  }

  mask(text: string): string {
    while (this.#learnMore());
    return maskAddresses(this.#matcher.replace(text, MASK));
  }

  #learnMore(): boolean {
    const step = this.#unread.at(-1)?.next();
    if (!step) this.#unreadLength = 0;
    else if (step.done) this.#unread.pop();
    else this.#matcher.add(step.value);
    return step !== undefined;
  }

  *#formsOfValue(value: string): Generator<string[]> {
    for (const each of [value, ...(valuesInJson(value) ?? [])]) yield* this.#formsOf(each);
  }

  *#formsOfContent(bytes: Buffer): Generator<string[]> {
    const text = asPlainUtf8(bytes).toString();
    if (bytes.length > 2 && !bytes.equals(Buffer.from(text))) yield encodedForms(bytes);
    for (const value of [text, ...(valuesInJson(text) ?? valuesInFile(text))]) yield* this.#formsOf(value);
  }

  *#formsOf(value: string): Generator<string[]> {
    const trimmed = value.trim().toWellFormed();
    if (NO_SECRET.test(trimmed) || this.#known.has(value)) return;
    this.#known.add(value);
    const lines = trimmed.split('\n').map((line) => line.trim());
    // Output is logged line by line.
    for (const line of lines.length > 1 ? lines : [])
      if (!NO_SECRET.test(line) && !SYNTAX.test(line)) yield spellingsOf(line).flatMap(printedForms);
    if (value.length > MAX_ENCODED_LENGTH) return yield [trimmed];
    if (lines.length === 1 || trimmed.length <= MAX_QUOTED_LENGTH) yield spellingsOf(trimmed).flatMap(printedForms);
    // `echo` adds a line end.
    for (const text of new Set([value, ...spellingsOf(trimmed).flatMap((each) => [each, `${each}\n`])]))
      yield encodedForms(Buffer.from(text));
  }
}

/** tofu normalizes every string. */
function spellingsOf(text: string): string[] {
  return [...new Set([text, text.normalize()])];
}
