/** Gives variables, attributes and outputs their names in camel case. Each is known by its path, as in `rename`. */
export class FieldNames {
  readonly #renames: Map<string, string>;
  readonly #seen = new Set<string>();

  constructor(rename: Record<string, string> = {}) {
    this.#renames = new Map(Object.entries(rename));
  }

  /** The renames that have met no field. */
  get unused(): string[] {
    return [...this.#renames.keys()].filter((path) => !this.#seen.has(path));
  }

  /** Names the fields of one object. `taken` says who has each name that is not free. */
  inOneObject(taken: Record<string, string> = {}): (path: string, name: string, suffix?: string) => string {
    const owners = new Map(Object.entries(taken));
    return (path, name, suffix = '') => {
      this.#seen.add(path);
      const field = (this.#renames.get(path)?.replace(new RegExp(`${suffix}$`), '') ?? camelCase(name)) + suffix;
      const owner = owners.get(field);
      if (owner)
        throw new Error(
          `${path} and ${owner} would both be the field ${field}. Rename it in a settings file (-f):\n  rename:\n    ${path}: ${camelCase(`${name}_value`)}`,
        );
      owners.set(field, path);
      return field;
    };
  }
}

export function camelCase(name: string): string {
  const words = name
    .split(/[_-]+/)
    .filter(Boolean)
    .map((word) => (word === word.toUpperCase() ? word.toLowerCase() : word));
  const cased = words.map((word, index) =>
    word.replace(/^./u, (first) => (index === 0 ? first.toLowerCase() : first.toUpperCase())),
  );
  return cased.join('') || name;
}
