import { readFile, stat } from 'node:fs/promises';
import { isAbsolute, join } from 'node:path';
import { CLI_CONFIG_FILE, type CredentialSource, type ModuleSpec } from '../protocol/module.ts';

/** As much as a Secret can hold. */
const MAX_CREDENTIAL_BYTES = 1 << 20;

/** tofu gets the runner's whole environment, since pod identity depends on it, with the Workspace's on top. */
export function tofuEnvironment(own: NodeJS.ProcessEnv, spec: ModuleSpec, directory: string): Record<string, string> {
  // Each of these would make Workspaces share what must be their own.
  const { TF_WORKSPACE: _workspace, TF_PLUGIN_CACHE_DIR: _cache, TF_DATA_DIR: dataDirectory, ...inherited } = own;
  return {
    TF_IN_AUTOMATION: '1',
    ...(inherited as Record<string, string>),
    ...(dataDirectory && !isAbsolute(dataDirectory) && { TF_DATA_DIR: dataDirectory }),
    ...(spec.files.some(([name]) => name === CLI_CONFIG_FILE) && {
      TF_CLI_CONFIG_FILE: join(directory, CLI_CONFIG_FILE),
    }),
    PWD: directory,
    ...spec.env,
  };
}

export async function readCredential(source: CredentialSource): Promise<Buffer> {
  if ('variable' in source) return Buffer.from(process.env[source.variable] ?? '');
  const { file } = source;
  const info = await stat(file);
  // A device or a pipe would never end.
  if (!info.isFile()) throw new Error(`${file} is not a regular file`);
  if (info.size > MAX_CREDENTIAL_BYTES) throw new Error(`${file} is larger than the limit of 1 MiB`);
  return readFile(file);
}
