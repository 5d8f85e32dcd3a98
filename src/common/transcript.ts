/** The last lines that tofu printed. They are not masked, so that a reconcile which never shows them pays nothing. */
export class Transcript {
  readonly #maxLength: number;
  #lines: string[] = [];
  #length = 0;
  #dropped = 0;

  constructor(maxLength: number) {
    this.#maxLength = maxLength;
  }

  /** How many lines have been added, dropped ones included. */
  get size(): number {
    return this.#dropped + this.#lines.length;
  }

  add(text: string): void {
    for (const line of text.split('\n')) {
      this.#lines.push(line);
      this.#length += line.length + 1;
    }
    if (this.#length > 2 * this.#maxLength) this.#trim();
  }

  tail(): { lines: string[]; dropped: number } {
    this.#trim();
    return { lines: [...this.#lines], dropped: this.#dropped };
  }

  // Whole lines only: half a secret could not be masked.
  #trim(): void {
    let count = 0;
    while (this.#length > this.#maxLength) this.#length -= (this.#lines[count++]?.length ?? 0) + 1;
    this.#lines = this.#lines.slice(count);
    this.#dropped += count;
  }
}
