/** Who depends on what, for looking up by the what. */
export class ReverseIndex {
  readonly #dependents = new Map<string, Set<string>>();

  update(dependent: string, now: string[] = [], before: string[] = []): void {
    for (const dependency of before) {
      const dependents = this.#dependents.get(dependency);
      if (dependents?.delete(dependent) && dependents.size === 0) this.#dependents.delete(dependency);
    }
    for (const dependency of now)
      this.#dependents.set(dependency, (this.#dependents.get(dependency) ?? new Set<string>()).add(dependent));
  }

  of(dependency: string): Iterable<string> {
    return this.#dependents.get(dependency) ?? [];
  }
}
