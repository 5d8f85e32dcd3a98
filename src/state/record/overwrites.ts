import { fingerprint } from '../../common/digest.ts';
import type { State } from '../../runner/protocol/state.ts';
import type { Binding } from './record.ts';

/** No backend compares serials when tofu writes, so a tofu that was frozen can undo its successor's work. */
export function isOverwritten(binding: Binding | undefined, state: State): boolean {
  if (!binding?.hasBackend || !binding.last || binding.lineage !== state.lineage) return false;
  const { serial, resources, ids } = binding.last;
  if (state.serial !== serial) return state.serial < serial;
  return state.resources.length < resources || (ids !== undefined && ids !== hashOfIds(state));
}

/** Without addresses, which a `moved` block changes. */
export function hashOfIds({ ids }: State): string {
  return fingerprint(Object.values(ids).sort());
}
