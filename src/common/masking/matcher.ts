/** Shorter texts match only where they stand as a word, or every message would be shredded. */
const PREFIX_LENGTH = 8;
/** Longer texts are matched piece by piece. That bounds the work at each position, and finds a text that was cut short. */
export const PIECE_LENGTH = 128;

const BEFORE_WORD = /(?<![\p{L}\p{N}])/uy;
const AFTER_WORD = /(?![\p{L}\p{N}]|\.tf\b)/uy;

/**
 * Finds any of many texts in one pass, by looking up what begins at each position. An Aho-Corasick automaton of the
 * encodings of a few thousand secrets takes seconds to build, and has to be built anew for each Workspace.
 */
export class Matcher {
  readonly #words = new Set<string>();
  readonly #initials = new Set<string>();
  /** By a hash of their first characters. */
  readonly #families = new Map<number, Family>();

  add(texts: string[]): void {
    for (const text of texts) {
      for (let end = PIECE_LENGTH; end < text.length; end += PIECE_LENGTH)
        this.#addPiece(text.slice(end - PIECE_LENGTH, end));
      this.#addPiece(text.slice(-PIECE_LENGTH));
    }
  }

  /** Matches that overlap or touch get one replacement. */
  replace(text: string, replacement: string): string {
    if (this.#words.size + this.#families.size === 0) return text;
    let result = '';
    let end = -1;
    for (let start = 0; start < text.length; start++) {
      const length = this.#longestAt(text, start);
      if (length === 0) continue;
      if (start > end) result += text.slice(Math.max(end, 0), start) + replacement;
      end = Math.max(end, start + length);
    }
    return (result + text.slice(Math.max(end, 0))).toWellFormed();
  }

  #addPiece(piece: string): void {
    if (piece.length < PREFIX_LENGTH) {
      this.#words.add(piece);
      this.#initials.add(piece.charAt(0));
      return;
    }
    const prefix = prefixHash(piece, 0);
    const family = this.#families.get(prefix);
    if (family) family.add(piece);
    else this.#families.set(prefix, new Family(piece));
  }

  #longestAt(text: string, start: number): number {
    const long = this.#families.get(prefixHash(text, start))?.longestStartOf(text.slice(start, start + PIECE_LENGTH));
    if (long || !this.#initials.has(text.charAt(start)) || !holdsAt(BEFORE_WORD, text, start)) return long ?? 0;
    for (let end = Math.min(start + PREFIX_LENGTH - 1, text.length); end > start; end--)
      if (this.#words.has(text.slice(start, end)) && holdsAt(AFTER_WORD, text, end)) return end - start;
    return 0;
  }
}

/** Texts that begin alike. However many there are, finding the longest with which another begins takes a binary search. */
class Family {
  #texts: string[];
  /** For each of the sorted texts, the index of the longest other that it begins with, or -1. */
  #shorter: number[] | undefined;

  constructor(first: string) {
    this.#texts = [first];
  }

  add(text: string): void {
    if (text === this.#texts.at(-1)) return;
    this.#texts.push(text);
    this.#shorter = undefined;
  }

  longestStartOf(text: string): number {
    this.#shorter ??= this.#sort();
    let [index, above] = [-1, this.#texts.length];
    while (above - index > 1) {
      const middle = (index + above) >> 1;
      if ((this.#texts[middle] ?? '') <= text) index = middle;
      else above = middle;
    }
    // Whatever the text begins with, the last one that sorts before it does too.
    while (index >= 0 && !text.startsWith(this.#texts[index] ?? '')) index = this.#shorter[index] ?? -1;
    return this.#texts[index]?.length ?? 0;
  }

  #sort(): number[] {
    this.#texts = [...new Set(this.#texts)].sort();
    const shorter: number[] = [];
    for (const [index, text] of this.#texts.entries()) {
      let other = index - 1;
      while (other >= 0 && !text.startsWith(this.#texts[other] ?? '')) other = shorter[other] ?? -1;
      shorter.push(other);
    }
    return shorter;
  }
}

/** A small integer, which is far cheaper to look up than a piece of the text. */
function prefixHash(text: string, start: number): number {
  let hash = 0;
  for (let at = start; at < Math.min(start + PREFIX_LENGTH, text.length); at++)
    hash = Math.imul(hash, 131) + text.charCodeAt(at);
  return hash & 0x3fff_ffff;
}

function holdsAt(pattern: RegExp, text: string, index: number): boolean {
  pattern.lastIndex = index;
  return pattern.test(text);
}
