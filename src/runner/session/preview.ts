import { mkdtemp, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type Content, withReplaced } from '../../common/content.ts';
import { wrapError } from '../../common/errors.ts';
import type { GeneratedFile, ModuleSpec, PreviewInfo, StateOrigin } from '../protocol/module.ts';
import { DEFAULT_WORKSPACE } from '../protocol/state.ts';
import { readModuleText } from '../relay/module-text.ts';
import { contentOf, replaceFile } from '../system/files.ts';
import { localBackendAt, overrideFor } from '../tofu/backend.ts';
import { lacksWorkspace } from '../tofu/diagnostics.ts';
import type { Workdir } from '../workdir/workdir.ts';
import { type PrepareOptions, prepareModule } from './prepare.ts';
import type { RootModule } from './root-module.ts';

/** The last backend in order of name wins. This comes after a module's usual overrides, and before that of `withBackend`. */
const OVERRIDE_FILE = 'zzz-crossplane-preview_override.tf.json';
const DIRECTORY_WORDS = ['cwd', 'abspath', 'local_file', 'local_sensitive_file'];

/** The copy is in the scratch directory, so nothing takes it for a state that has to be saved. */
export async function preparePreview(
  workdir: Workdir,
  spec: ModuleSpec,
  origin: StateOrigin & { content: Content | undefined },
  options: PrepareOptions,
  signal: AbortSignal,
): Promise<{ module: RootModule; info: PreviewInfo }> {
  const place = await mkdtemp(join(workdir.scratch, 'preview-'));
  const original = join(place, 'original.tfstate');
  await replaceFile(original, origin.content ?? '');
  if (origin.from === 'backend') await pullFromBackend(workdir, spec, original, options, signal);

  const config = { path: join(place, 'terraform.tfstate'), workspace_dir: join(place, 'workspaces') };
  const override: GeneratedFile = [OVERRIDE_FILE, Buffer.from(overrideFor({ type: 'local', config }))];
  const source = spec.source && origin.from === 'backend' ? { ...spec.source, reuse: 'always' as const } : spec.source;
  const replaced = { ...spec, source, files: [...spec.files, override], isNew: true };
  const { module, info } = await prepareModule(workdir, replaced, { ...options, backendUse: 'replaced' }, signal);
  if (!info.stateFile?.startsWith(place))
    throw new Error(`the module has an override file with a backend, whose name must come before ${OVERRIDE_FILE}`);
  await wrapError('cannot copy the state', () => copyState(module, original, origin, signal));

  const { words } = await readModuleText(module.tofu.directory, module.tofu.dataDirectory);
  return { module, info: { ...info, directoryWords: DIRECTORY_WORDS.filter((word) => words.has(word)) } };
}

/** Leaves `file` as it is if the backend has no such state. */
async function pullFromBackend(
  workdir: Workdir,
  spec: ModuleSpec,
  file: string,
  options: PrepareOptions,
  signal: AbortSignal,
): Promise<void> {
  try {
    const { module } = await prepareModule(
      workdir,
      { ...spec, isNew: false },
      { ...options, backendUse: 'read' },
      signal,
    );
    await wrapError('cannot read the state', () => module.tofu.pull((state) => replaceFile(file, state), signal));
  } catch (error) {
    if (!lacksWorkspace(error)) throw error;
  }
}

async function copyState(
  { tofu, workdir }: RootModule,
  file: string,
  { from, uid }: StateOrigin,
  signal: AbortSignal,
): Promise<void> {
  if ((await stat(file)).size === 0) return;
  // What comes from the record may be encrypted.
  const state =
    from === 'content' ? await tofu.pullFrom(localBackendAt(file), DEFAULT_WORKSPACE, signal) : contentOf(file);
  await tofu.pushState(uid ? withReplaced(state, join(dirname(workdir.path), uid), workdir.path) : state, signal);
}
