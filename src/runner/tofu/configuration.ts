import { readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { fingerprint, sha256 } from '../../common/digest.ts';
import { CONFIGURATION_FILE } from '../protocol/module.ts';
import { namesIn } from '../system/files.ts';
import { installedModules } from './module-manifest.ts';

export const VARIABLES_FILE = /\.tfvars(\.json)?$/;

/** What an initialized module and its children consist of. The hashes are the same in every directory. */
export interface ConfigurationDigest {
  configuration: string;
  /** The var files of the root module, which can hold a key. */
  variables: string;
  /** Whether the root module may have an `encryption` block. */
  encrypts: boolean;
}

/** The directories of the root module and of those that it calls, by the path of the call. The root's is empty. */
export async function moduleDirectories(directory: string, dataDirectory: string): Promise<Map<string, string>> {
  const children = (await installedModules(dataDirectory)).sort((a, b) => (a.Key < b.Key ? -1 : 1));
  return new Map([['', directory], ...children.map(({ Key, Dir }) => [Key, resolve(directory, Dir)] as const)]);
}

/** `generated` are var files that can change without an init, and so are left to the caller. */
export async function digestConfiguration(
  modules: ReadonlyMap<string, string>,
  generated: string[],
): Promise<ConfigurationDigest> {
  const [configuration, variables]: [string[][], string[][]] = [[], []];
  let encrypts = false;
  for (const [call, directory] of modules) {
    for (const name of (await namesIn(directory)).sort()) {
      const isVariables = call === '' && VARIABLES_FILE.test(name) && !generated.includes(name);
      if (!isVariables && !CONFIGURATION_FILE.test(name)) continue;
      // Init has read every real configuration file, so this can only be a directory or a dangling link.
      const text = await readFile(join(directory, name), 'utf8').catch(() => '');
      (isVariables ? variables : configuration).push([call, name, sha256(text)]);
      // A wrong yes costs one apply that changes nothing, so the words are enough.
      encrypts ||= call === '' && /\bencryption"?\s*[:{]/.test(text) && /\bmethod\b/.test(text);
    }
  }
  return { configuration: fingerprint(configuration), variables: fingerprint(variables), encrypts };
}
