import { wrapError } from '../../common/errors.ts';
import { ERRORED_STATE } from '../../runner/protocol/state.ts';
import type { StateFiles } from '../../runner/protocol/state-files.ts';
import type { WorkspaceRecord } from '../../state/record/record.ts';
import { mayPush, requireRoomForVersion } from '../../state/record/versions.ts';
import type { StoredRecord } from '../../state/store.ts';
import { addState } from '../../state/transitions/states.ts';
import { LocalState } from './local-state.ts';

// Getting into the record what a run has left on disk.

/** Saves what an earlier reconcile could not. It needs no valid spec, so nothing that a user does can prevent it. */
export async function flushState(record: StoredRecord, files: StateFiles): Promise<void> {
  const note = await files.localStateNote();
  if (note) await new LocalState(record, files, note).save();
  await saveErroredState(record, files);
}

/** For a directory that is no longer in use. A file that was saved before may be that of a state destroyed since. */
export async function flushChangedState(record: StoredRecord, files: StateFiles): Promise<void> {
  const note = await files.localStateNote();
  const isSaved = note && [note.base, note.stored].includes(await files.localStateChecksum());
  await (isSaved ? saveErroredState(record, files) : flushState(record, files));
}

export async function saveErroredState(record: StoredRecord, files: StateFiles): Promise<void> {
  const file = await files.inspectStateFile('errored');
  if (!file) return;
  await wrapError(`cannot save ${ERRORED_STATE}`, async () => {
    const isKeptIn = ({ states }: WorkspaceRecord): boolean => states.some(({ blob }) => blob.sha256 === file.sha256);
    if (!isKeptIn(record.value)) {
      requireRoomForVersion(record.value);
      const content = files.readStateFile('errored');
      const version = await record.blobs.putState(file.tofuWorkspace, { ...file, content });
      await record.update(
        addState(version, (value) => (isKeptIn(value) ? undefined : mayPush(value, file.run) ? 'errored' : 'side')),
      );
    }
    await files.removeStateFile('errored');
  });
}
