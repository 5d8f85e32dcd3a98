import type { State } from '../../runner/protocol/state.ts';
import type { Unrecorded, WorkspaceRecord } from '../../state/record/record.ts';
import { hashOfIds } from '../../state/record/versions.ts';
import { recordedIn } from './journal.ts';

// No backend compares serials when tofu writes, so a tofu that was frozen can undo its successor's work.

export function isOverwritten(record: WorkspaceRecord, state: State): boolean {
  const { binding } = record;
  if (!binding?.hasBackend || !binding.last || binding.lineage !== state.lineage) return false;
  if (missingFrom(state, record).length > 0) return true;
  const { serial, resources, ids } = binding.last;
  if (state.serial !== serial) return state.serial < serial;
  return state.resources.length < resources || (ids !== undefined && ids !== hashOfIds(state));
}

/** What the last run made and a backend's state lacks. A tofu that wakes often leaves the higher serial. */
export function missingFrom(state: State, { binding, lastMade = [] }: WorkspaceRecord): Unrecorded[] {
  if (!binding?.hasBackend || binding.lineage !== state.lineage) return [];
  const isRecorded = recordedIn(state);
  // For a resource that has no `id`, tofu reports the `name` as its ID.
  const withoutId = new Set(state.resources.filter((address) => !state.ids[address]));
  return lastMade.filter((entry) => !isRecorded(entry) && !withoutId.has(entry.address));
}
