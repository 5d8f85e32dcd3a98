import type { ResourceEvent } from '../../runner/protocol/events.ts';
import { resourceTypeOf, type State } from '../../runner/protocol/state.ts';
import type { Creation, Unrecorded } from '../../state/record/record.ts';

/** By address. Only creations matter: an update or deletion that the state missed is found by the next refresh. */
export type Journal = Record<string, Creation>;

/** These keep a record inside one Secret, however little its IDs compress. */
const MAX_JOURNAL_LENGTH = 600_000;
/** Creations that have only begun have no ID yet, and their addresses compress well. */
const MAX_EXCESS = 4 * MAX_JOURNAL_LENGTH;
const MAX_ID_LENGTH = 512;

const STATUSES = { started: 'started', complete: 'made', errored: 'failed' } as const;

/** Adds an event to the journal, and says whether that changed it. */
export function addToJournal(journal: Journal, { address, action, step, id }: ResourceEvent, before: State): boolean {
  if (action !== 'create') return false;
  // Entered anew, so that the journal is in order of each creation's last event.
  delete journal[address];
  journal[address] = { status: STATUSES[step], id: shortId(id), replaces: shortId(before.ids[address]) };
  return true;
}

/** Drops the oldest finished creations, which tofu is the most likely to have written to the state by now. */
export function bounded(journal: Journal): Journal {
  let excess = JSON.stringify(journal).length - MAX_JOURNAL_LENGTH;
  const kept = Object.entries(journal).filter((entry) => {
    if (excess <= 0 || (entry[1].status === 'started' && excess <= MAX_EXCESS)) return true;
    excess -= JSON.stringify(entry).length - 2;
    return false;
  });
  return Object.fromEntries(kept);
}

/**
 * What the run may have made that the state does not have. A creation that failed by itself has made nothing.
 * `earlier` is what other runs made, whose state may have been saved late.
 */
export function unrecordedOf(
  journal: Readonly<Journal>,
  state: State,
  wasInterrupted: boolean,
  earlier: readonly Unrecorded[] = [],
): Unrecorded[] {
  const madeEarlier = new Set(earlier.map(({ address, id }) => `${address} ${id}`));
  const inState = new Set(state.resources);
  const isRecorded = recordedIn(state);
  return Object.entries(journal).flatMap(([address, { status, id, replaces }]) => {
    if (status === 'failed' && !wasInterrupted) return [];
    const recordedId = shortId(state.ids[address]);
    const isOlder = recordedId === replaces || madeEarlier.has(`${address} ${recordedId}`);
    const isAnother = recordedId !== undefined && (id ? recordedId !== id : isOlder);
    return (!inState.has(address) || isAnother) && !isRecorded({ address, id }) ? [{ address, id }] : [];
  });
}

/** At any address, since a `moved` or `import` block may have put it there. Without an ID we cannot tell. */
export function recordedIn({ ids }: State): (entry: Unrecorded) => boolean {
  const identify = (address: string, id: string | undefined): string => `${resourceTypeOf(address)} ${shortId(id)}`;
  const known = new Set(Object.entries(ids).map(([address, id]) => identify(address, id)));
  return ({ address, id }) => id !== undefined && known.has(identify(address, id));
}

function shortId(id: string | undefined): string | undefined {
  return id?.slice(0, MAX_ID_LENGTH) || undefined;
}
