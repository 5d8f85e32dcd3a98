import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { Layout } from '../../src/runner/workdir/layout.ts';
import { WorkdirStateFiles } from '../../src/runner/workdir/state-files.ts';
import { Workdir } from '../../src/runner/workdir/workdir.ts';
import type { StoredRecord } from '../../src/state/store.ts';
import { LocalState } from '../../src/workspace/module/local-state.ts';

/** A state file in a directory of its own. Each `open` reads the directory's notes, as a new process would. */
export function localStateIn(directory: string, tofuWorkspace: string) {
  const file = join(directory, 'terraform.tfstate');
  const open = async (record: StoredRecord, faults = {}) => {
    const workdir = new Workdir(new Layout(directory), 'uid');
    mkdirSync(workdir.privatePath, { recursive: true });
    await workdir.readNotes();
    if (!workdir.localState) await workdir.noteLocalState({ file, tofuWorkspace });
    const files = new WorkdirStateFiles(workdir);
    return new LocalState(record, Object.assign(files, faults), await files.localStateNote());
  };
  return { file, open };
}
