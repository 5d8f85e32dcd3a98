import type { Known } from './audit.ts';
import type { Fault } from './faults.ts';

// Decides from the times of the faults whether one of them explains an object that is left at the end.

/** How long a reconcile that was frozen may take to notice that its Workspace has gone. */
const WAKING_MS = 10_000;

/** From a record's last write until it and its stray parts are removed. */
const REMOVAL_MS = 10_000;

/** The hour for which the sweep leaves a part that its record does not name, and a minute for it to come by. */
const STRAY_PART_MS = 61 * 60_000;

/** How long `init` holds the lock under which it stores an empty state. */
const INIT_LOCK_MS = 5000;

/** A Secret with a part of a blob, whose record is gone. */
export interface LeftPart {
  createdAt: number;
  /** When its record was last written, if that was ever seen. */
  recordWrittenAt: number | undefined;
  /** Whether a replica has said that it finished deleting the Workspace. */
  isDeleted: boolean;
}

/** Why the deletion did not remove a part, which the sweep then leaves for a week. */
export function whyPartIsLeft(
  { createdAt, recordWrittenAt, isDeleted }: LeftPart,
  { faults }: Known,
): string | undefined {
  if (recordWrittenAt === undefined) return undefined;
  // Creation times are in whole seconds.
  const isAfter = (time: number) => createdAt > time - 1000;
  const wakes = ({ kind, to }: Fault) => kind === 'freeze' && isAfter(to) && createdAt < to + WAKING_MS;
  if (isAfter(recordWrittenAt) && faults.some(wakes))
    return 'stored as a replica woke, after the last write of its record';
  const cutsShort = ({ kind, from, to }: Fault) =>
    /^(kill-controller|kill-pod|wipe-disk|restart-api)$/.test(kind) &&
    recordWrittenAt <= to &&
    from <= recordWrittenAt + REMOVAL_MS;
  return !isDeleted && faults.some(cutsShort) ? 'whose removal a fault cut short' : undefined;
}

/** Whether a record that is left has nothing in it, and waits for the sweep to remove its parts, given by age. */
export function waitsForStrayParts(json: string, partAgesMs: number[], isSaidToBeRemoved: boolean): boolean {
  const {
    states,
    unrecorded,
    run,
    binding,
    inputs,
    formerInputs = [],
    sensitiveOutputs,
    exactOutputs,
  } = JSON.parse(json);
  const contents = [...states, ...unrecorded.map(({ id }) => id), ...formerInputs];
  const isEmpty = ![...contents, run, binding?.applied, inputs, sensitiveOutputs, exactOutputs].some(Boolean);
  return isEmpty && !isSaidToBeRemoved && partAgesMs.some((age) => age < STRAY_PART_MS);
}

/** `info` is the JSON that the kubernetes backend keeps on its Lease while that is locked. */
export function isLockOfStruckInit(info: string | undefined, { faults }: Known): boolean {
  const { Operation: operation, Who: who, Created: created } = JSON.parse(info ?? '{}');
  const isSoonAfter = (time: number) => time >= Date.parse(created) && time < Date.parse(created) + INIT_LOCK_MS;
  const strikes = ({ kind, pod }: Fault) => !pod || (/kill-pod|kill-runner|wipe/.test(kind) && who.endsWith(`@${pod}`));
  return operation === 'init' && faults.some((fault) => strikes(fault) && isSoonAfter(fault.from));
}
