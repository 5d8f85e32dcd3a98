/** The shortest path from one key through its upstreams to another, with both ends; or undefined. */
export function pathBetween(from: string, to: string, upstream: (key: string) => string[]): string[] | undefined {
  const paths = new Map([[from, [from]]]);
  for (const [key, path] of paths) {
    for (const next of upstream(key)) {
      if (next === to) return [...path, to];
      if (!paths.has(next)) paths.set(next, [...path, next]);
    }
  }
  return undefined;
}
