const CLAUSE = /^(=|!=|>=?|<=?|~>)?\s*v?(\d+(?:\.\d+){0,2})$/;

function numbersOf(version: string): number[] {
  return (version.match(/^[\d.]+/)?.[0] ?? '').split('.').map(Number);
}

export function compareVersions(a: string, b: string): number {
  const [ours, theirs] = [numbersOf(a), numbersOf(b)];
  return [0, 1, 2].map((place) => (ours[place] ?? 0) - (theirs[place] ?? 0)).find((difference) => difference) ?? 0;
}

/** The syntax of `required_version`, except that a bare "1.10" means any 1.10.x. */
export function satisfies(version: string, constraint: string): boolean {
  const verdicts = constraint.split(',').map((clause) => {
    const [, operator, bound] = clause.trim().match(CLAUSE) ?? [];
    if (!bound) throw new Error(`"${constraint}" is not a version or a constraint such as "1.10" or ">= 1.9, < 1.11"`);
    const order = compareVersions(version, bound);
    const agreesOn = (places: number): boolean =>
      numbersOf(bound).every((number, place) => place >= places || number === numbersOf(version)[place]);
    if (operator === undefined) return agreesOn(3);
    if (operator === '~>') return order >= 0 && agreesOn(Math.max(numbersOf(bound).length - 1, 1));
    if (operator === '!=') return order !== 0;
    return operator.includes(order === 0 ? '=' : order > 0 ? '>' : '<');
  });
  return verdicts.every(Boolean);
}
