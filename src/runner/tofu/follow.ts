import type { FileHandle } from 'node:fs/promises';
import { StringDecoder } from 'node:string_decoder';

// Only the line with the values of all outputs gets this long, and those are read from the state.
const MAX_LINE_LENGTH = 8 * 1024 * 1024;

/** Reads the lines of a file that another process is still writing. */
export class LineFollower {
  readonly #file: FileHandle;
  readonly #onLine: (line: string) => void;
  readonly #decoder = new StringDecoder('utf8');
  readonly #buffer = Buffer.allocUnsafe(32 * 1024);
  #position = 0;
  #partial = '';
  #overlong = false;

  constructor(file: FileHandle, onLine: (line: string) => void) {
    this.#file = file;
    this.#onLine = onLine;
  }

  /** Reads up to `size`, so that a writer that never pauses cannot hold the caller for ever. */
  async readUpTo(size: number): Promise<void> {
    while (this.#position < size) {
      const { bytesRead } = await this.#file.read(this.#buffer, 0, this.#buffer.length, this.#position);
      if (bytesRead === 0) return;
      this.#position += bytesRead;
      const [first = '', ...others] = this.#decoder.write(this.#buffer.subarray(0, bytesRead)).split('\n');
      this.#append(first);
      for (const piece of others) {
        this.endLine();
        this.#append(piece);
      }
    }
  }

  endLine(): void {
    if (this.#partial && !this.#overlong) this.#onLine(this.#partial);
    this.#partial = '';
    this.#overlong = false;
  }

  #append(piece: string): void {
    this.#overlong ||= this.#partial.length + piece.length > MAX_LINE_LENGTH;
    this.#partial = this.#overlong ? '' : this.#partial + piece;
  }
}
