import { cp, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { fingerprint } from '../../common/digest.ts';
import type { Address } from '../../common/module-address.ts';
import { ifPresent } from '../system/files.ts';
import type { Origin } from './origin.ts';
import { findSubdirectory, stampOf } from './tree-files.ts';

/** A directory in the pod, of which only `//subdir` is copied. tofu's installer would just link to it. */
export function localOrigin({ location, subdir }: Address): Origin {
  const find = async (): Promise<string> => {
    const root = await ifPresent(realpath(fileURLToPath(location)));
    if (root === undefined) throw new Error('there is no such directory');
    return findSubdirectory(root, subdir);
  };
  return {
    key: fingerprint('local', location, subdir),
    check: async ({ signal }) => stampOf(await find(), signal),
    async download({ directory, signal }) {
      const copy = join(directory, 'files');
      const filter = (): boolean => !signal.aborted;
      await cp(await find(), copy, { recursive: true, verbatimSymlinks: true, filter });
      signal.throwIfAborted();
      return { directory: copy };
    },
  };
}

/** The check of an archive in the pod. If it is missing, the download says so. */
export function checkLocalArchive({ location }: Address): Origin['check'] {
  return async ({ signal }) => {
    const file = await ifPresent(realpath(fileURLToPath(location)));
    return file && stampOf(file, signal);
  };
}
