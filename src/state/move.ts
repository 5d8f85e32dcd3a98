import { keyOf, nameOf } from '../kube/objects.ts';
import { type Blob, blobsOf, hasState, type StateVersion, type WorkspaceRecord } from './record/record.ts';
import type { Store, StoredRecord } from './store.ts';
import { completeMove, type MoveTarget, markMoved, receiveMove, settleMove } from './transitions/moves.ts';
import { expectState } from './transitions/states.ts';

// A move is four writes: the source is marked, the target receives, the source is emptied, the target notes that.
// From the first on, only the target's Workspace can use the state, and each of its reconciles resumes where the last
// stopped.

/** False if a run has begun meanwhile, or the state has gone elsewhere. */
export function beginMove(source: StoredRecord, target: MoveTarget): Promise<boolean> {
  const isFree = (record: WorkspaceRecord): boolean =>
    hasState(record) && (!record.run || record.run.ended !== undefined);
  return source.updateIf(
    (record) => (record.moved ? record.moved.to === target.to : isFree(record)),
    markMoved(target),
  );
}

/** False if the target has come by a state meanwhile. */
export async function copyState(source: StoredRecord, target: StoredRecord): Promise<boolean> {
  const { value } = source;
  await target.update(expectState);
  const states: StateVersion[] = [];
  const formerInputs: Blob[] = [];
  const discardUnnamed = (): Promise<void> => discard(target, [...states.map(({ blob }) => blob), ...formerInputs]);
  try {
    for (const version of value.states) {
      // History that has lost a part is no reason to strand the state.
      if (version.kind === 'earlier' && !(await source.blobs.isIntact(version.blob))) continue;
      states.push({ ...version, blob: await target.blobs.put(source.blobs.read(version.blob)) });
    }
    // The new Workspace's first plan may replace a secret among these.
    for (const blob of [...(value.formerInputs ?? []), ...(value.inputs ? [value.inputs] : [])])
      if (await source.blobs.isIntact(blob)) formerInputs.push(await target.blobs.put(source.blobs.read(blob)));
  } catch (error) {
    await discardUnnamed();
    throw error;
  }
  const isReceived = await target.updateIf((record) => !hasState(record), receiveMove(value, states, formerInputs));
  await discardUnnamed();
  return isReceived;
}

/** Does nothing unless the target has received a state whose source may still have it too. */
export async function finishMove(store: Store, target: StoredRecord): Promise<StoredRecord | undefined> {
  const { movedFrom, workspace } = target.value;
  if (!movedFrom?.isPending) return undefined;
  const source = await store.load(nameOf(movedFrom.workspace));
  await source.updateIf(({ moved }) => moved?.to === keyOf(workspace), completeMove(target.value));
  await target.update(settleMove(movedFrom.workspace));
  return source;
}

/** Removes the copies that the record does not name. */
async function discard(target: StoredRecord, copies: Blob[]): Promise<void> {
  const named = new Set(blobsOf(target.value).map(({ id }) => id));
  for (const blob of copies) if (!named.has(blob.id)) await target.blobs.discard(blob);
}
