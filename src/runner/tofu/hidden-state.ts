import { rename, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { ifPresent, namesIn } from '../system/files.ts';

const HIDDEN = '.parked';

async function localStateFiles(directory: string): Promise<string[]> {
  const named = join(directory, 'terraform.tfstate.d');
  const folders = [directory, ...(await namesIn(named)).map((name) => join(named, name))];
  return folders.map((folder) => join(folder, 'terraform.tfstate'));
}

/** Hides local state from an init that may find a backend: it would refuse, or with -force-copy overwrite the backend's. */
export async function withLocalStateHidden<T>(directory: string, init: () => Promise<T>): Promise<T> {
  for (const file of await localStateFiles(directory)) await ifPresent(rename(file, file + HIDDEN));
  try {
    return await init();
  } finally {
    await revealLocalState(directory);
  }
}

/** Also brings back what a process that was killed has left hidden. */
export async function revealLocalState(directory: string): Promise<void> {
  for (const file of await localStateFiles(directory)) {
    if (!(await ifPresent(stat(file + HIDDEN)))) continue;
    // Only a migration that the user asked for can have written a state here meanwhile.
    const migrated = (await ifPresent(stat(file)))?.size;
    await rename(file + HIDDEN, migrated ? `${file}.replaced` : file);
  }
}
