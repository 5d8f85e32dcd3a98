import { Random } from '../soak/random.ts';
import { Draft } from './draft.ts';
import { ADDITIONS, CHANGES, type Edit, ENCRYPTION, FAILURES, RECOVERIES } from './edits.ts';
import type { Series, Setup, Step } from './model.ts';

export const EDITS = { ...ADDITIONS, ...CHANGES, ...FAILURES, ...RECOVERIES, ...ENCRYPTION };

/** These seldom fit a draft, or matter most, so they are drawn three times as often as the others. */
const FAVOURED = [
  'add-alias',
  'drop-alias',
  'drop-alias-in-use',
  'drop-provider',
  'drop-child-module',
  'moved-into-module',
  'outside-deletion',
  'outside-change',
  'change-variables',
  'odd-value',
];

/** `applies` steps and then a destroy. A series depends only on the seed and its own number. */
export function generate(seed: number, number: number, applies: number): Series {
  const random = new Random(seed, `series ${number}`);
  const setup: Setup = {
    scope: random.pick(['cluster', 'namespaced']),
    source: random.pick(['inline', 'inline', 'inline', 'directory', 'directory', 'git']),
    state: random.pick(['kept', 'kept', 'backend']),
    hasProviders: random.between(0, 100) < 30,
    hasEncryption: random.between(0, 100) < 15,
  };
  const draft = new Draft(random, setup);
  const steps = [step(draft, 'apply', firstEdits)];
  while (steps.length < applies) steps.push(step(draft, 'apply', laterEdits));
  return { setup, steps: [...steps, step(draft, 'destroy', editsBeforeDestroy)] };
}

type Made = Step['edits'][number];

function step(draft: Draft, operation: Step['operation'], edit: (draft: Draft) => Iterable<Made>): Step {
  draft.incidents = [];
  const edits = [...edit(draft)];
  const model = structuredClone(draft.model);
  if (!draft.isBroken) draft.lastGood = model;
  return { operation, edits, model, incidents: draft.incidents };
}

function* firstEdits(draft: Draft): Iterable<Made> {
  const { hasProviders, hasEncryption, source } = draft.setup;
  yield* oneOf(draft, only('add-resource'));
  if (hasProviders) yield* oneOf(draft, only('add-provider'));
  if (source !== 'inline' && draft.chance(60)) yield* oneOf(draft, only('add-child-module'));
  if (hasEncryption && draft.chance(50)) yield* oneOf(draft, only('encryption-on'));
  for (let left = draft.random.between(1, 5); left > 0; left--) yield* oneOf(draft, ADDITIONS);
}

function* laterEdits(draft: Draft): Iterable<Made> {
  if (draft.chance(10)) yield* oneOf(draft, only('lose-disk'));
  // A step with a single edit often has a clean plan, which a second edit would hide.
  let left = draft.random.pick([1, 1, 2, 3]);
  if (draft.isBroken) {
    left--;
    if (draft.chance(80)) yield* oneOf(draft, RECOVERIES);
  } else if (draft.setup.hasEncryption && draft.chance(75)) {
    left--;
    yield* oneOf(draft, ENCRYPTION);
  }
  for (; left > 0; left--) yield* oneOf(draft, draft.chance(35) ? ADDITIONS : CHANGES);
  if (draft.chance(16)) {
    yield* oneOf(draft, FAILURES);
    draft.isBroken = true;
  }
}

function* editsBeforeDestroy(draft: Draft): Iterable<Made> {
  if (draft.isBroken && draft.chance(60)) yield* oneOf(draft, RECOVERIES);
  if (draft.chance(40)) yield* oneOf(draft, only('lose-disk', 'outside-deletion', 'drop-provider'));
}

function only(...kinds: string[]): Record<string, Edit> {
  return Object.fromEntries(kinds.map((kind) => [kind, EDITS[kind]]));
}

/** Makes one of the edits that fit the draft. */
function* oneOf(draft: Draft, edits: Record<string, Edit>): Iterable<Made> {
  let kinds = Object.keys(edits).flatMap((kind) => (FAVOURED.includes(kind) ? [kind, kind, kind] : [kind]));
  while (kinds.length > 0) {
    const kind = draft.random.pick(kinds);
    const detail = edits[kind](draft);
    if (typeof detail === 'string') return yield { kind, detail };
    kinds = kinds.filter((other) => other !== kind);
  }
}
