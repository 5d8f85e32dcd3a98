import type { FileHandle } from 'node:fs/promises';

const CHUNK_BYTES = 64 * 1024;
/** Warnings may come before a document. */
const MAX_PREAMBLE_BYTES = 1024 * 1024;

/** What a command has printed, which can be too large to hold. */
export class Output {
  readonly size: number;
  readonly #file: FileHandle;

  static async of(file: FileHandle): Promise<Output> {
    return new Output(file, (await file.stat()).size);
  }

  private constructor(file: FileHandle, size: number) {
    this.#file = file;
    this.size = size;
  }

  async bytes(start: number, length: number): Promise<Buffer> {
    const buffer = Buffer.allocUnsafe(Math.min(length, this.size - start));
    const { bytesRead } = await this.#file.read(buffer, 0, buffer.length, start);
    return buffer.subarray(0, bytesRead);
  }

  async tail(length: number): Promise<string> {
    return String(await this.bytes(Math.max(this.size - length, 0), length));
  }

  /** From the first line that begins an object. Undefined if nothing at all was printed. */
  async json(): Promise<AsyncIterable<Buffer> | undefined> {
    const head = (await this.bytes(0, MAX_PREAMBLE_BYTES)).toString('latin1');
    return head.trim() ? this.#from(Math.max(head.search(/^\{/m), 0)) : undefined;
  }

  async *#from(start: number): AsyncGenerator<Buffer> {
    for (let position = start; position < this.size; position += CHUNK_BYTES)
      yield await this.bytes(position, CHUNK_BYTES);
  }
}
