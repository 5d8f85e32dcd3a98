import { join } from 'node:path';
import { messageOf, wrapError } from '../../common/errors.ts';
import { removeAll } from '../system/files.ts';
import { matchesDiagnostic } from '../tofu/diagnostics.ts';
import { withLocalStateHidden } from '../tofu/hidden-state.ts';
import { outgrownProviders, providersIn, withoutChecksums, withoutProviders } from '../tofu/lock-file.ts';
import { providerOriginOf } from '../tofu/provider-origin.ts';
import type { Tofu } from '../tofu/tofu.ts';
import { isLockFileSupplied, readLockFile, restoreLockFile, writeLockFile } from './lock-file.ts';
import { noteChecked } from './relayed.ts';
import type { RootModule } from './root-module.ts';

const NEEDS_INIT =
  /^(Backend initialization required|Required plugins are not installed|Inconsistent dependency lock file|Module (not installed|source has changed)|Failed to load plugin schemas)|\btofu init\b|unavailable provider "/;

/** Where users set the name of the tofu workspace. */
const NAME_SETTING = 'the annotation crossplane.io/external-name';

export async function initialize(module: RootModule, signal: AbortSignal): Promise<void> {
  const { spec, workdir, tofu, initHashes, time } = module;
  const { version: tofuVersion, directory, dataDirectory, workspace: tofuWorkspace } = tofu;
  const { initialized } = workdir;
  // Once we know that there is no backend, init may see the state, and installs the providers that only it needs.
  const isLocal = initialized?.setup === initHashes.setup && (initialized.backend ?? 'local') === 'local';
  const isNew = !initialized && spec.isNew;
  const backendBefore = await tofu.backend();
  if (backendBefore && !workdir.previousBackend)
    await workdir.notePreviousBackend({
      backend: backendBefore,
      tofuWorkspace: initialized?.tofuWorkspace ?? tofuWorkspace,
    });
  // The data directory stays noted even if init fails, or the collector would remove the providers that it links to.
  const place = { tofuVersion, directory, tofuWorkspace, dataDirectory };
  await workdir.markInitialized({ ...place, backend: undefined });
  await restoreLockFile(module);
  const locked = await readLockFile(module);
  const init = (): Promise<void> => withNameAdvice(tofu, () => initWithinConstraints(module, isNew, signal));
  await wrapError('cannot initialize tofu configuration', () =>
    time('init', () => (isLocal ? init() : withLocalStateHidden(directory, init))),
  );

  const backend = (await tofu.backend())?.type;
  // An init that cannot see the state unlocks the providers that the module has dropped, which the state may still need.
  const stillLocked = providersIn(await readLockFile(module));
  const needsState =
    !isLocal && (backend ?? 'local') === 'local' && providersIn(locked).some((each) => !stillLocked.includes(each));
  if (needsState) await writeLockFile(module, locked);
  await workdir.markInitialized({ ...place, ...initHashes, backend, needsState });
  await noteChecked(module);
}

/** Runs a command, and if it turns out that what init installed is missing or damaged, once more after an init. */
export async function whileInitialized<T>(
  module: RootModule,
  signal: AbortSignal,
  command: () => Promise<T>,
): Promise<T> {
  try {
    return await withNameAdvice(module.tofu, command);
  } catch (error) {
    if (!matchesDiagnostic(error, NEEDS_INIT)) throw error;
    // From 1.11.7 on, init refuses a damaged package instead of replacing it.
    if (matchesDiagnostic(error, /package .* does not match any of the checksums/)) await removeProviders(module.tofu);
    await initialize(module, signal);
    return command();
  }
}

/** A lock file that tofu made for us gives way to a new constraint. One that the user supplied is obeyed. */
async function initWithinConstraints(module: RootModule, isNew: boolean, signal: AbortSignal): Promise<void> {
  try {
    await installAndInit(module, isNew, signal);
  } catch (error) {
    const outgrown = outgrownProviders(error);
    if (outgrown.length === 0 || (await isLockFileSupplied(module))) throw error;
    await writeLockFile(module, withoutProviders(await readLockFile(module), outgrown));
    await installAndInit(module, isNew, signal);
  }
}

async function installAndInit(module: RootModule, isNew: boolean, signal: AbortSignal): Promise<void> {
  const { spec, workdir, tofu, providers } = module;
  const { directory, dataDirectory, env, pluginDirectories } = tofu;
  const lockFile = await readLockFile(module);
  const origin = await providerOriginOf({ directory, root: workdir.path, env, pluginDirectories });
  if (!origin) {
    // The module may have brought another build of the same version, which only a lock file of its own forbids.
    if (lockFile && !(await isLockFileSupplied(module))) await writeLockFile(module, withoutChecksums(lockFile));
    await removeProviders(tofu);
  }
  if (!origin || !spec.pluginCache || spec.env.TF_PLUGIN_CACHE_DIR) return tofu.init({}, signal, isNew);
  const installation = { dataDirectory, lockFile, origin, module: spec.moduleHash, signal };
  return providers.install(installation, (cacheEnv) => tofu.init(cacheEnv, signal, isNew));
}

function removeProviders({ dataDirectory }: Tofu): Promise<void> {
  return removeAll(join(dataDirectory, 'providers'));
}

/** Backends refuse workspace names in their own words, which do not say where the name came from. */
async function withNameAdvice<T>({ workspace }: Tofu, command: () => Promise<T>): Promise<T> {
  try {
    return await command();
  } catch (cause) {
    let advice: string;
    if (matchesDiagnostic(cause, /workspaces not supported/i)) {
      advice = `this backend has no named workspaces, so set ${NAME_SETTING} to "default"`;
    } else if (
      matchesDiagnostic(
        cause,
        /Invalid workspace name|metadata\.(name|labels): Invalid value|secret name .* is invalid|file name too long/i,
      )
    ) {
      advice = `"${workspace}" is refused as a workspace name, so set another in ${NAME_SETTING}`;
    } else {
      throw cause;
    }
    throw new Error(`${advice}: ${messageOf(cause)}`, { cause });
  }
}
