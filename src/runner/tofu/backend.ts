import { mkdtemp, symlink, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { Json } from '../../common/json.ts';
import { DEFAULT_WORKSPACE } from '../protocol/state.ts';
import { readTextIfPresent, removeAll, replaceFile } from '../system/files.ts';

/** A backend with all its settings, as init has resolved them. */
export interface Backend {
  type: string;
  config: Json;
}

export const REMOTE_BACKENDS = ['remote', 'cloud'];
/** The file of the data directory in which init notes the backend. */
export const BACKEND_NOTE = 'terraform.tfstate';
/** tofu applies overrides in order of name, and the last backend wins. */
const OVERRIDE_FILE = 'zzz-crossplane_override.tf.json';

/** Undefined if the last init found no backend declared. */
export async function readBackend(dataDirectory: string): Promise<Backend | undefined> {
  const text = await readTextIfPresent(join(dataDirectory, BACKEND_NOTE));
  const { backend } = JSON.parse(text || '{}') as { backend?: Backend };
  return backend?.type ? { type: backend.type, config: backend.config } : undefined;
}

export function localBackendAt(path: string): Backend {
  return { type: 'local', config: { path, workspace_dir: null } };
}

/** For the `local` backend, whose `path` counts only for the default workspace. */
export function stateFileOf(backend: Backend | undefined, directory: string, tofuWorkspace: string): string {
  const { path, workspace_dir } = (backend?.config ?? {}) as { path?: string | null; workspace_dir?: string | null };
  return tofuWorkspace === DEFAULT_WORKSPACE
    ? resolve(directory, path || 'terraform.tfstate')
    : resolve(directory, workspace_dir || 'terraform.tfstate.d', tofuWorkspace, 'terraform.tfstate');
}

/**
 * Lets `command` use another backend than the module declares, with the module's own encryption, variables and child
 * modules. It gets the data directory to run with. A real init would install everything again, and could migrate state.
 */
export async function withBackend<T>(
  { type, config }: Backend,
  place: { directory: string; dataDirectory: string; scratch: string },
  command: (dataDirectory: string) => Promise<T>,
): Promise<T> {
  const dataDirectory = await mkdtemp(join(place.scratch, 'backend-'));
  for (const name of ['modules', 'providers'])
    await symlink(join(place.dataDirectory, name), join(dataDirectory, name));
  await writeFile(join(dataDirectory, BACKEND_NOTE), JSON.stringify({ version: 3, backend: { type, config } }));
  try {
    await replaceFile(join(place.directory, OVERRIDE_FILE), overrideFor({ type, config }));
    return await command(dataDirectory);
  } finally {
    await removeBackendOverride(place.directory);
  }
}

/** The text of an override file that declares the backend. */
export function overrideFor({ type, config }: Backend): string {
  const terraform = type === 'cloud' ? { cloud: config } : { backend: { [type]: config } };
  return asLiteral(JSON.stringify({ terraform }, (_, value: unknown) => value ?? undefined));
}

/** Also for what a killed process has left. */
export function removeBackendOverride(directory: string): Promise<void> {
  return removeAll(join(directory, OVERRIDE_FILE));
}

/** tofu reads the strings of a .tf.json file as templates. */
export function asLiteral(text: string): string {
  return text.replace(/([$%])\{/g, '$1$1{');
}
