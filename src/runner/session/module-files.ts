import { realpath } from 'node:fs/promises';
import { join, relative } from 'node:path';
import type { Logger } from 'pino';
import { fingerprint } from '../../common/digest.ts';
import { messageOf, wrapError } from '../../common/errors.ts';
import { CONFIGURATION_FILE, type ModuleSource, type ModuleSpec } from '../protocol/module.ts';
import type { SourceRequest, Sources } from '../source/sources.ts';
import { namesIn } from '../system/files.ts';
import { removeBackendOverride } from '../tofu/backend.ts';
import { revealLocalState } from '../tofu/hidden-state.ts';
import { removeImportBlock } from '../tofu/import-block.ts';
import { removeVariableLinks } from '../tofu/saved-plan-variables.ts';
import type { Workdir } from '../workdir/workdir.ts';
import type { RootModule, Timer } from './root-module.ts';

export interface Downloader extends Pick<SourceRequest, 'tofu' | 'redactor' | 'signal'> {
  sources: Sources;
  time: Timer;
  log: Logger;
}

/** Makes the directory hold the module and the generated files. Returns the directory in which tofu runs. */
export async function layOutModule(workdir: Workdir, spec: ModuleSpec, downloader: Downloader): Promise<string> {
  const { source, entrypoint } = spec;
  const files = new Map(spec.files);
  const resolveEntrypoint = (): Promise<string> =>
    wrapError('cannot use entrypoint', () => workdir.resolve(entrypoint));

  await workdir.keepOnlyGenerated(await resolveEntrypoint(), [...files.keys()]);
  if (source) await wrapError('cannot get remote tofu module', () => download(workdir, source, spec, downloader));
  else await workdir.removeTree();
  // Again, since the tree may have brought a link.
  const directory = await resolveEntrypoint();
  // With only the config's own file to go by, tofu would plan to destroy everything.
  if (source && !(await namesIn(directory)).some((name) => CONFIGURATION_FILE.test(name) && !files.has(name))) {
    const where = entrypoint ? `in its entrypoint "${entrypoint}"` : 'at its top; set entrypoint';
    throw new Error(`the module has no .tf or .tofu file ${where}`);
  }
  await wrapError('cannot write tofu configuration', () => workdir.writeGenerated(directory, files));
  // A process that was killed may have left any of these behind.
  await removeVariableLinks(directory);
  await removeBackendOverride(directory);
  await removeImportBlock(directory);
  await revealLocalState(directory);
  return directory;
}

async function download(
  workdir: Workdir,
  source: ModuleSource,
  { credentials, downloadEnv: env }: ModuleSpec,
  { sources, time, log, ...rest }: Downloader,
): Promise<void> {
  const origin = fingerprint(source.kind, source.address);
  if (source.reuse === 'always' && workdir.tree?.origin === origin) return;
  const request = { ...rest, source, credentials: new Map(credentials), env };
  try {
    await time('fetch', () =>
      sources.use(request, ({ directory, ...tree }) => workdir.installTree({ ...tree, origin }, directory)),
    );
  } catch (error) {
    if (source.reuse === 'never' || workdir.tree?.origin !== origin) throw error;
    log.warn({ problem: rest.redactor.mask(messageOf(error)) }, 'destroying with the revision that is on disk');
  }
}

/** Whether the user supplied that file of the directory where tofu runs, as opposed to tofu having made it. */
export async function isSupplied({ spec, workdir, tofu }: RootModule, name: string): Promise<boolean> {
  if (spec.files.some(([generated]) => generated === name)) return true;
  const [root, directory] = await Promise.all([realpath(workdir.path), realpath(tofu.directory)]);
  return (await workdir.treeFiles()).includes(relative(root, join(directory, name)));
}
