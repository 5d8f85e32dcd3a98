import { createInterface } from 'node:readline';
import { oneLine, prettyJson, printable, printableJson } from './printable.ts';

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 };
const ERASE_LINE = '\r\x1b[K';

export type Style = keyof typeof CODES;
export type Span = string | { text: string; style: Style | undefined };
export type Line = Span | Span[];

export const styled = (style: Style | undefined, text: string): Span => ({ text, style });

interface Sink {
  write(content: string | Buffer): unknown;
  isTTY?: boolean;
  columns?: number;
}

export interface Streams {
  stdin: NodeJS.ReadStream;
  stdout: Sink;
  stderr: Sink;
  env: NodeJS.ProcessEnv;
}

/** The only way out for text. Style travels beside the text, so all text can be stripped of escapes here. */
export class Terminal {
  readonly #streams: Streams;
  #hasTransient = false;

  constructor(streams: Streams) {
    this.#streams = streams;
  }

  get canAsk(): boolean {
    return Boolean(this.#streams.stdin.isTTY && this.#streams.stderr.isTTY);
  }

  /** A terminal whose results and remarks go to `write`, as plain text. */
  divertedTo(write: (text: string) => void): Terminal {
    const sink = { write: (content: string | Buffer) => write(String(content)) };
    return new Terminal({ stdin: this.#streams.stdin, stdout: sink, stderr: sink, env: this.#streams.env });
  }

  /** Results, on standard output. */
  print(lines: Line[]): void {
    this.#write(this.#streams.stdout, lines);
  }

  /** Remarks, on standard error. */
  note(...lines: Line[]): void {
    this.#write(this.#streams.stderr, lines);
  }

  printJson(value: unknown): void {
    this.print([prettyJson(value)]);
  }

  /** Byte for byte, unless it goes to a terminal. */
  printFile(content: Buffer): void {
    const { stdout } = this.#streams;
    stdout.write(stdout.isTTY ? printableJson(content.toString()) : content);
  }

  /** A line that the next output replaces. Only a terminal gets it. */
  showTransient(text: string): void {
    const { stderr } = this.#streams;
    if (!this.#isCapable(stderr)) return;
    // A line that wrapped could not be erased.
    stderr.write(`${ERASE_LINE}\x1b[?7l${oneLine(text).slice(0, (stderr.columns || 80) - 1)}\x1b[?7h`);
    this.#hasTransient = true;
  }

  clearTransient(): void {
    if (this.#hasTransient) this.#streams.stderr.write(ERASE_LINE);
    this.#hasTransient = false;
  }

  /** Throws unless the answer is yes. */
  async confirm(question: string): Promise<void> {
    const { stdin, stderr } = this.#streams;
    stderr.write(`${oneLine(question)} [y/N] `);
    const reader = createInterface({ input: stdin, terminal: false });
    const { value, done } = await reader[Symbol.asyncIterator]().next();
    reader.close();
    if (done) stderr.write('\n');
    if (done || !/^y(es)?$/i.test(value.trim())) throw new Error('not confirmed; nothing was changed');
  }

  #write(stream: Sink, lines: Line[]): void {
    if (lines.length === 0) return;
    this.clearTransient();
    const hasColour = this.#isCapable(stream) && !this.#streams.env.NO_COLOR;
    const render = (span: Span): string => {
      if (typeof span === 'string') return printable(span);
      return hasColour && span.style
        ? `\x1b[${CODES[span.style]}m${printable(span.text)}\x1b[0m`
        : printable(span.text);
    };
    stream.write(lines.map((line) => `${[line].flat().map(render).join('')}\n`).join(''));
  }

  #isCapable(stream: Sink): boolean {
    return Boolean(stream.isTTY) && this.#streams.env.TERM !== 'dumb';
  }
}
