import { join } from 'node:path';
import { readTextIfPresent, replaceFile } from '../system/files.ts';

// The file in which init lists the modules that it has installed.

interface InstalledModule {
  /** The path of the call. */
  Key: string;
  /** With shorthands spelled out. */
  Source: string;
  Dir: string;
}

const manifestIn = (dataDirectory: string): string => join(dataDirectory, 'modules', 'modules.json');

/** Without the root module. tofu never takes a module off this list, so some may no longer be called. */
export async function installedModules(dataDirectory: string): Promise<InstalledModule[]> {
  const manifest = await readTextIfPresent(manifestIn(dataDirectory));
  const { Modules = [] } = JSON.parse(manifest ?? '{}') as { Modules?: InstalledModule[] };
  return Modules.filter(({ Key }) => Key);
}

/** The next init installs them again if they are still called. */
export async function unlistModules(dataDirectory: string, isUnwanted: (source: string) => boolean): Promise<void> {
  const modules = await installedModules(dataDirectory);
  const Modules = modules.filter(({ Source }) => !isUnwanted(Source));
  if (Modules.length < modules.length) await replaceFile(manifestIn(dataDirectory), JSON.stringify({ Modules }));
}
