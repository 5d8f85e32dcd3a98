/** Whether the whole text fits the pattern, in which `*` stands for any text. A regular expression could take very long to fail. */
export function matchesWildcard(pattern: string, text: string): boolean {
  const [first = '', ...middle] = pattern.split('*');
  const last = middle.pop();
  if (last === undefined) return text === first;
  let offset = first.length;
  for (const part of middle) {
    const found = text.indexOf(part, offset);
    if (found < 0) return false;
    offset = found + part.length;
  }
  return text.startsWith(first) && text.endsWith(last) && offset <= text.length - last.length;
}
