import { digitsOf, roundAsApiServer, stringifyAsGo } from './exact-json.ts';
import type { State } from './state.ts';

export interface Published {
  status: Record<string, unknown>;
  secret: Record<string, string>;
}

/** What one side looks like after a step. */
export interface Observation {
  /** `succeeded`, `failed`, or the reason for which the provider holds the Workspace. */
  outcome: string;
  /** Plain tofu's error summaries, or the provider's message. */
  errors: string[];
  state: State;
  files: Record<string, string>;
  ledger: Record<string, string>;
  /** Absent once everything is destroyed. */
  published?: Published;
  /** Messages by address. Absent unless an apply succeeded. */
  failedChecks?: Record<string, string>;
}

export interface Mismatch {
  path: string;
  plain: unknown;
  provider: unknown;
}

const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;

/**
 * Takes out what has to differ between the sides: the path of the world, and random IDs. IDs are numbered in the order
 * in which a side first shows them, so a replacement on one side alone is still a difference.
 */
export class Normalizer {
  readonly #worldDirectory: string;
  readonly #ids = new Map<string, string>();

  constructor(worldDirectory: string) {
    this.#worldDirectory = worldDirectory;
  }

  normalize({ state, ...rest }: Observation): Observation {
    const text = JSON.stringify({ state, ...rest }).replaceAll(this.#worldDirectory, 'WORLD');
    return JSON.parse(text.replace(UUID, (id) => this.#nameOf(id)));
  }

  #nameOf(id: string): string {
    if (!this.#ids.has(id)) this.#ids.set(id, `ID-${this.#ids.size + 1}`);
    return this.#ids.get(id) as string;
  }
}

/** What the manual says a Workspace with these outputs publishes. */
export function publishedFor(outputs: State['outputs']): Published {
  const entries = Object.entries(outputs);
  const asText = (value: unknown) => (typeof value === 'string' && !digitsOf(value) ? value : stringifyAsGo(value));
  const open = entries.filter(([, { sensitive }]) => !sensitive);
  return {
    status: roundAsApiServer(Object.fromEntries(open.map(([name, { value }]) => [name, value]))),
    secret: Object.fromEntries(entries.map(([name, { value }]) => [name, asText(value)])),
  };
}

export function compare(plain: Observation, provider: Observation): Mismatch[] {
  const mismatches = mismatchesOf({ ...plain, errors: [] }, { ...provider, errors: [] }, []);
  const failedAlike = plain.errors.some((summary) => provider.errors.join().includes(summary));
  const hasOtherErrors = plain.outcome !== provider.outcome || (plain.outcome === 'failed' && !failedAlike);
  return hasOtherErrors
    ? [{ path: 'errors', plain: plain.errors, provider: provider.errors }, ...mismatches]
    : mismatches;
}

function mismatchesOf(plain: unknown, provider: unknown, path: string[]): Mismatch[] {
  if (plain === provider) return [];
  if (!isContainer(plain) || !isContainer(provider) || Array.isArray(plain) !== Array.isArray(provider))
    return [{ path: path.join(' > '), plain, provider }];
  const [left, right] = [new Map(Object.entries(plain)), new Map(Object.entries(provider))];
  const keys = new Set([...left.keys(), ...right.keys()]);
  return [...keys].flatMap((key) => mismatchesOf(left.get(key), right.get(key), [...path, key]));
}

function isContainer(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}
