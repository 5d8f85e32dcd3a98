import type { Blob, Draft, NewVersion, StateVersion } from '../record/record.ts';
import { versionOf } from '../record/versions.ts';
import { type Transition, transition } from './transition.ts';

// The versions of the state that the record keeps.

const MAX_EARLIER = 5;
const MAX_EARLIER_BYTES = 32 * 1024 * 1024;

type Kind = StateVersion['kind'];

/**
 * Makes sure that the record exists, so that the collector can tell a stray part from one whose record is being
 * restored.
 */
export const expectState = transition((record) => {
  record.nothingToDestroy = false;
});

/** Adds nothing if `kindIn` gives no kind, or if the version is there already from a write whose answer was lost. */
export const addState = (version: NewVersion, kindIn: (record: Draft) => Kind | undefined): Transition =>
  transition((record) => {
    const kind = record.states.some(({ blob }) => blob.id === version.blob.id) ? undefined : kindIn(record);
    if (kind) addVersion(record, { ...version, kind });
  });

export const relabelState = ({ blob }: StateVersion, kind: Kind): Transition =>
  transition((record) => relabel(record, (version) => version.blob.id === blob.id, kind));

/** The same content in other Secrets, since some of the first were lost. */
export const replaceStateBlob = (lost: Blob, blob: Blob): Transition =>
  transition(({ states }) => {
    for (const version of states) if (version.blob.id === lost.id) version.blob = blob;
  });

/** A person makes the version current and the Workspace's own. What it replaces is always kept. */
export const installState = (version: NewVersion, hasContent: boolean): Transition =>
  transition((record) => {
    const replaced = versionOf(record, 'current', version.tofuWorkspace);
    addVersion(record, { ...version, kind: 'current' });
    // History has a size limit, and side versions have none.
    if (replaced && !record.states.includes(replaced)) record.states.splice(1, 0, { ...replaced, kind: 'side' });
    const { lineage, savedAt: since, tofuWorkspace } = version;
    const known = record.binding?.lineage === lineage ? record.binding : { lineage, since, inherited: false };
    record.binding = { ...known, applied: hasContent, hasBackend: false, tofuWorkspace };
    record.nothingToDestroy = false;
  });

export function addVersion(record: Draft, added: StateVersion): void {
  const isReplaced = ({ kind, tofuWorkspace }: StateVersion): boolean =>
    kind === added.kind && tofuWorkspace === added.tofuWorkspace;
  // The many saves of one run are one step of history.
  const others = record.states.filter((version) => !(isReplaced(version) && added.run && version.run === added.run));
  if (added.kind === 'current') for (const version of others.filter(isReplaced)) version.kind = 'earlier';
  record.states = [added, ...others];
  prune(record);
}

export function relabel(record: Draft, which: (version: StateVersion) => boolean, kind: Kind): void {
  for (const version of record.states.filter(which)) version.kind = kind;
  prune(record);
}

function prune(record: Draft): void {
  let [count, bytes] = [0, 0];
  record.states = record.states.filter(({ kind, blob }) => {
    if (kind !== 'earlier') return true;
    bytes += blob.bytes;
    return ++count <= MAX_EARLIER && bytes <= MAX_EARLIER_BYTES;
  });
}
