/** UTF-8 without a byte order mark, from a file as an editor or PowerShell saved it. */
export function asPlainUtf8(content: Buffer): Buffer {
  if (content[0] === 0xef && content[1] === 0xbb && content[2] === 0xbf) return content.subarray(3);
  if (content[0] === 0xff && content[1] === 0xfe) return Buffer.from(new TextDecoder('utf-16le').decode(content));
  if (content[0] === 0xfe && content[1] === 0xff) return Buffer.from(new TextDecoder('utf-16be').decode(content));
  return content;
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
