import { fingerprint } from '../../common/digest.ts';
import { checkAddress, checkProvider, NotAllowed } from '../../policy/engine/allow-lists.ts';
import type { Violation } from '../../policy/engine/rules.ts';
import { providersIn } from '../tofu/lock-file.ts';
import { installedModules, unlistModules } from '../tofu/module-manifest.ts';
import { initialize } from './initialize.ts';
import { readLockFile } from './lock-file.ts';
import type { RootModule } from './root-module.ts';

// Init downloads nested modules and providers, and runs neither. So they are checked between init and the plan.

export async function requireAllowed(module: RootModule): Promise<void> {
  const violations = [...(await deniedSources(module)), ...(await deniedProviders(module))];
  if (violations.length > 0) throw new NotAllowed(violations);
}

/** What an earlier init has installed may no longer be needed, so nothing is denied without another init. */
export async function refreshAndRequireAllowed(module: RootModule, signal: AbortSignal): Promise<void> {
  const { spec, workdir, tofu, initHashes } = module;
  const { allowLists = [] } = spec;
  const hasDeniedSource = (await deniedSources(module)).length > 0;
  if (!hasDeniedSource && (await deniedProviders(module)).length === 0) return;
  // That init downloads a denied module again, so it runs once for the same inputs. A provider can also leave the state.
  const deniedUnder = fingerprint(initHashes.fingerprint, allowLists);
  const isKnown = hasDeniedSource && workdir.initialized?.deniedUnder === deniedUnder;
  if (!isKnown) {
    await unlistModules(tofu.dataDirectory, (source) => checkAddress(allowLists, source).length > 0);
    await initialize(module, signal);
    if (workdir.initialized) await workdir.markInitialized({ ...workdir.initialized, deniedUnder });
  }
  await requireAllowed(module);
}

async function deniedSources({ spec: { allowLists = [] }, tofu }: RootModule): Promise<Violation[]> {
  if (!allowLists.some(({ sources }) => sources)) return [];
  const sources = new Set((await installedModules(tofu.dataDirectory)).map(({ Source }) => Source));
  return [...sources].sort().flatMap((source) => checkAddress(allowLists, source));
}

async function deniedProviders(module: RootModule): Promise<Violation[]> {
  const { allowLists = [] } = module.spec;
  if (!allowLists.some(({ providers }) => providers)) return [];
  return providersIn(await readLockFile(module)).flatMap((address) => checkProvider(allowLists, address));
}
