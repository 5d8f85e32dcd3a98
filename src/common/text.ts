import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';

/** UTF-8 without a byte order mark, from a file as an editor or PowerShell saved it. Without a mark, it stays as it is. */
export function asPlainUtf8(content: Buffer): Buffer {
  const encoding = getBOMEncoding(content);
  return encoding ? Buffer.from(new TextDecoder(encoding).decode(content)) : content;
}

export function truncate(text: string, maxLength: number): string {
  if (text.length <= maxLength) return text;
  return `${text.slice(0, maxLength - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}

export function joinSentences(...sentences: string[]): string {
  return sentences.reduce((text, next) => `${text.replace(/\.$/, '')}. ${next}`);
}

/** Such as "a, b, c and 4 more". */
export function listSome(items: readonly string[], most = 5): string {
  const shown = items.slice(0, most).join(', ');
  return items.length > most ? `${shown} and ${items.length - most} more` : shown;
}
