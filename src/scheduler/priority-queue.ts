/** Why a key waits, most urgent first. */
const URGENCIES = ['change', 'retry', 'check'] as const;
export type Urgency = (typeof URGENCIES)[number];

/** How often in a row a level may be passed over before it gets a turn. */
const PATIENCE: Record<Urgency, number> = { change: Number.POSITIVE_INFINITY, retry: 4, check: 8 };

interface Level {
  urgency: Urgency;
  /** Waiting keys by namespace. A Map keeps its order, which is the order of turns. */
  groups: Map<string, Set<string>>;
  passedOver: number;
}

/** Who is next: the urgent before the routine, namespaces in turn, and nobody starved. */
export class PriorityQueue {
  readonly #levels: Level[] = URGENCIES.map((urgency) => ({ urgency, groups: new Map(), passedOver: 0 }));
  readonly #levelOf = new Map<string, Level>();

  get size(): number {
    return this.#levelOf.size;
  }

  has(key: string): boolean {
    return this.#levelOf.has(key);
  }

  /** A key that already waits keeps its place, unless this makes it more urgent. */
  add(key: string, urgency: Urgency): void {
    const current = this.#levelOf.get(key);
    const level = this.#levels.find((candidate) => candidate.urgency === urgency || candidate === current);
    if (!level || level === current) return;
    this.remove(key);
    level.groups.set(namespaceOf(key), (level.groups.get(namespaceOf(key)) ?? new Set<string>()).add(key));
    this.#levelOf.set(key, level);
  }

  remove(key: string): void {
    const groups = this.#levelOf.get(key)?.groups;
    const keys = groups?.get(namespaceOf(key));
    keys?.delete(key);
    if (keys?.size === 0) groups?.delete(namespaceOf(key));
    this.#levelOf.delete(key);
  }

  take(): string | undefined {
    const occupied = this.#levels.filter((level) => level.groups.size > 0);
    const chosen = occupied.findLast((level) => level.passedOver >= PATIENCE[level.urgency]) ?? occupied[0];
    for (const level of this.#levels)
      level.passedOver = level === chosen || !occupied.includes(level) ? 0 : level.passedOver + 1;
    const [[group, keys] = []] = chosen?.groups ?? [];
    const [key] = keys ?? [];
    if (!chosen || group === undefined || !keys || key === undefined) return undefined;
    this.remove(key);
    if (chosen.groups.delete(group)) chosen.groups.set(group, keys);
    return key;
  }
}

function namespaceOf(key: string): string {
  return key.slice(0, Math.max(key.lastIndexOf('/'), 0));
}
