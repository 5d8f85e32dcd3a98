import { fingerprint } from '../../common/digest.ts';
import type { State } from '../../runner/protocol/state.ts';
import type { Ancestry, StateHeader } from '../../runner/protocol/state-files.ts';
import type { StateVersion, WorkspaceRecord } from './record.ts';

const MAX_KEPT_VERSIONS = 20;

export function versionOf(
  record: WorkspaceRecord,
  kind: StateVersion['kind'],
  tofuWorkspace: string,
): StateVersion | undefined {
  return record.states.find((version) => version.kind === kind && version.tofuWorkspace === tofuWorkspace);
}

/** The kept state that the Workspace is tied to, under whichever external name. */
export function boundVersion({ states, binding }: WorkspaceRecord): StateVersion | undefined {
  return states.find(({ kind, lineage }) => kind === 'current' && (!binding || lineage === binding.lineage));
}

/**
 * How a copy on disk stands to the record.
 * `newer` may become current. `stale` can be overwritten. `forked` has changes that the current version lacks, and
 * lacks some that it has.
 */
export function compare(
  record: WorkspaceRecord,
  tofuWorkspace: string,
  disk: StateHeader,
  { base, baseSerial, offered }: Ancestry,
): 'same' | 'newer' | 'stale' | 'forked' {
  const current = versionOf(record, 'current', tofuWorkspace);
  if (current?.blob.sha256 === disk.sha256) return 'same';
  const isKept = (sha256: string | undefined): boolean => record.states.some(({ blob }) => blob.sha256 === sha256);
  if (isKept(disk.sha256)) return 'stale';
  if (!current) {
    if (record.destroyedLineage === disk.lineage && base === disk.sha256) return 'stale';
    const retired = versionOf(record, 'retired', tofuWorkspace);
    return retired?.lineage === disk.lineage && retired.serial >= disk.serial ? 'stale' : 'newer';
  }
  if (current.lineage !== disk.lineage) return base === disk.sha256 ? 'stale' : 'forked';
  if ([base, ...(offered ?? [])].includes(current.blob.sha256))
    return disk.serial >= current.serial ? 'newer' : 'stale';
  // We have only just met this disk, or the record has been restored from a backup that is older than the base.
  if (disk.serial > current.serial && !isKept(base) && current.serial <= (baseSerial ?? current.serial)) return 'newer';
  return (base === undefined && !offered) || base === disk.sha256 ? 'stale' : 'forked';
}

/**
 * Whether a state that `run` could not write to its backend may still be pushed there. Its serial does not tell, since
 * tofu raises that with each write that it tries.
 */
export function mayPush({ lastRun, moved }: WorkspaceRecord, run: string | undefined): boolean {
  return !moved && (lastRun === undefined || lastRun === run);
}

/** Only a person removes versions that are not history, so a runner could otherwise fill etcd with them. */
export function requireRoomForVersion({ states }: WorkspaceRecord): void {
  if (states.filter((version) => !isHistory(version)).length >= MAX_KEPT_VERSIONS)
    throw new Error(`the record has ${MAX_KEPT_VERSIONS} states already; acknowledge its side versions to make room`);
}

export function isInUseBy(tofuWorkspace: string, version: StateVersion): boolean {
  return ['current', 'errored'].includes(version.kind) && version.tofuWorkspace === tofuWorkspace;
}

export function isHistory({ kind }: StateVersion): boolean {
  return kind === 'earlier' || kind === 'retired';
}

/** Without addresses, which a `moved` block changes. */
export function hashOfIds({ ids }: State): string {
  return fingerprint(Object.values(ids).sort());
}
