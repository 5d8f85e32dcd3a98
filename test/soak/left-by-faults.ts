import type { Known } from './audit.ts';
import type { Fault } from './faults.ts';

// Decides from the times of the faults whether one of them explains an object that is left at the end.

/** How long a reconcile that was frozen may take to notice that its Workspace has gone. */
const WAKING_MS = 10_000;

/** From a record's last write until it and its stray parts are removed. */
const REMOVAL_MS = 10_000;

/** How long `init` holds the lock under which it stores an empty state. */
const INIT_LOCK_MS = 5000;

/** Creation times are in whole seconds. */
export function wasWrittenOnWaking(createdAt: string, { faults }: Known): boolean {
  const sinceWaking = ({ to }: Fault) => Date.parse(createdAt) - to;
  return faults.some(
    (fault) => fault.kind === 'freeze' && sinceWaking(fault) > -1000 && sinceWaking(fault) < WAKING_MS,
  );
}

/** The record is then removed by the sweep, which leaves its parts for a week. */
export function wasRemovalCutShort(
  owner: string,
  labels: Record<string, string>,
  { faults, dossierOf }: Known,
): boolean {
  const writtenAt = dossierOf(owner).lastWrites.get(`tofu-${labels['opentofu.upbound.io/record']}`);
  if (writtenAt === undefined) return false;
  return faults.some(
    ({ kind, from, to }) =>
      /^(kill-controller|kill-pod|wipe-disk|restart-api)$/.test(kind) &&
      writtenAt <= to &&
      from <= writtenAt + REMOVAL_MS,
  );
}

/** `info` is the JSON that the kubernetes backend keeps on its Lease while that is locked. */
export function isLockOfStruckInit(info: string | undefined, { faults }: Known): boolean {
  const { Operation: operation, Who: who, Created: created } = JSON.parse(info ?? '{}');
  const isSoonAfter = (time: number) => time >= Date.parse(created) && time < Date.parse(created) + INIT_LOCK_MS;
  const strikes = ({ kind, pod }: Fault) => !pod || (/kill-pod|kill-runner|wipe/.test(kind) && who.endsWith(`@${pod}`));
  return operation === 'init' && faults.some((fault) => strikes(fault) && isSoonAfter(fault.from));
}
