import { join } from 'node:path';
import { EXTERNAL_NAME, externalName } from '../../crossplane/annotations.ts';
import { explain, messageOf } from '../../errors.ts';
import { readTextIfPresent, removeAll, replaceFile } from '../../files.ts';
import { saysThat } from '../../tofu/diagnostics.ts';
import { LOCK_FILE, outgrownProviders, providersIn, withoutChecksums, withoutProviders } from '../../tofu/lock-file.ts';
import { withStateParked } from '../../tofu/parking.ts';
import { providerOriginOf } from '../../tofu/provider-origin.ts';
import type { Tofu } from '../../tofu/tofu.ts';
import { ownership } from '../guard/binding.ts';
import type { BareSite, Pass } from '../pass.ts';
import { restoreLockFile } from './keepsakes.ts';
import { isSupplied } from './module.ts';

const NEEDS_INIT =
  /^(Backend initialization required|Required plugins are not installed|Inconsistent dependency lock file|Module (not installed|source has changed)|Failed to load plugin schemas)|\btofu init\b|unavailable provider "/;

export async function initialize(pass: Pass, site: BareSite): Promise<void> {
  const { workdir, services } = pass;
  const { tofu, directory } = site;
  const { initialized } = workdir;
  // Once we know that there is no backend, init may see the state, and installs the providers that only it needs.
  const isLocal = initialized?.setup === site.setup && (initialized.backend ?? 'local') === 'local';
  const isNew = !initialized && ownership(pass).role === 'New' && !pass.record.value.binding;
  const backendBefore = await tofu.backend();
  if (backendBefore && !workdir.previousBackend)
    await workdir.notePreviousBackend({
      backend: backendBefore,
      tofuWorkspace: initialized?.tofuWorkspace ?? tofu.workspace,
    });
  const { version: tofuVersion, dataDirectory } = tofu;
  // The data directory stays noted even if init fails, or the collector would remove the providers that it links to.
  const place = { tofuVersion, directory, tofuWorkspace: tofu.workspace, dataDirectory };
  await workdir.markInitialized({ ...place, backend: undefined });
  await restoreLockFile(pass, site);
  const lockFile = join(directory, LOCK_FILE);
  const locked = (await readTextIfPresent(lockFile)) ?? '';
  const init = (): Promise<void> => withNameAdvice(pass, () => initWithinConstraints(pass, site, isNew));
  await explain('cannot initialize tofu configuration', () =>
    services.metrics.time('init', () => (isLocal ? init() : withStateParked(directory, init))),
  );

  const backend = (await tofu.backend())?.type;
  // An init that cannot see the state unlocks the providers that the module has dropped, which the state may still need.
  const stillLocked = providersIn((await readTextIfPresent(lockFile)) ?? '');
  const needsState =
    !isLocal && (backend ?? 'local') === 'local' && providersIn(locked).some((each) => !stillLocked.includes(each));
  if (needsState) await replaceFile(lockFile, locked);
  await workdir.markInitialized({ ...place, fingerprint: site.fingerprint, setup: site.setup, backend, needsState });
}

/** Runs a command, and if it turns out that what init installed is missing or damaged, once more after an init. */
export async function whileInitialized<T>(pass: Pass, site: BareSite, command: () => Promise<T>): Promise<T> {
  try {
    return await withNameAdvice(pass, command);
  } catch (error) {
    if (!saysThat(error, NEEDS_INIT)) throw error;
    // From 1.11.7 on, init refuses a damaged package instead of replacing it.
    if (saysThat(error, /package .* does not match any of the checksums/)) await removeProviders(site.tofu);
    await initialize(pass, site);
    return command();
  }
}

/** A lock file that tofu made for us gives way to a new constraint. One that the user supplied is obeyed. */
async function initWithinConstraints(pass: Pass, site: BareSite, isNew: boolean): Promise<void> {
  try {
    await installAndInit(pass, site, isNew);
  } catch (error) {
    const outgrown = outgrownProviders(error);
    const path = join(site.directory, LOCK_FILE);
    if (outgrown.length === 0 || (await isSupplied(pass, site.inputs, path))) throw error;
    await replaceFile(path, withoutProviders((await readTextIfPresent(path)) ?? '', outgrown));
    await installAndInit(pass, site, isNew);
  }
}

async function installAndInit(pass: Pass, { tofu, directory, inputs }: BareSite, isNew: boolean): Promise<void> {
  const { services, workspace, workdir, signal } = pass;
  const { dataDirectory, env, pluginDirectories } = tofu;
  const lockPath = join(directory, LOCK_FILE);
  const lockFile = (await readTextIfPresent(lockPath)) ?? '';
  const origin = await providerOriginOf({ directory, root: workdir.path, env, pluginDirectories });
  if (!origin) {
    // The module may have brought another build of the same version, which only a lock file of its own forbids.
    if (lockFile && !(await isSupplied(pass, inputs, lockPath)))
      await replaceFile(lockPath, withoutChecksums(lockFile));
    await removeProviders(tofu);
  }
  if (!origin || !inputs.pluginCache || inputs.env.TF_PLUGIN_CACHE_DIR) return tofu.init({}, signal, isNew);
  const installation = { dataDirectory, lockFile, origin, module: workspace.spec.forProvider.module, signal };
  return services.providers.install(installation, (cacheEnv) => tofu.init(cacheEnv, signal, isNew));
}

function removeProviders({ dataDirectory }: Tofu): Promise<void> {
  return removeAll(join(dataDirectory, 'providers'));
}

/** Backends refuse workspace names in their own words, which do not say where the name came from. */
async function withNameAdvice<T>({ workspace }: Pass, command: () => Promise<T>): Promise<T> {
  try {
    return await command();
  } catch (cause) {
    let advice: string;
    if (saysThat(cause, /workspaces not supported/i)) {
      advice = `this backend has no named workspaces, so set the annotation ${EXTERNAL_NAME} to "default"`;
    } else if (
      saysThat(
        cause,
        /Invalid workspace name|metadata\.(name|labels): Invalid value|secret name .* is invalid|file name too long/i,
      )
    ) {
      advice = `"${externalName(workspace)}" is refused as a workspace name, so set another in the annotation ${EXTERNAL_NAME}`;
    } else {
      throw cause;
    }
    throw new Error(`${advice}: ${messageOf(cause)}`, { cause });
  }
}
