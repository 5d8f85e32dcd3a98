import { join } from 'node:path';
import { externalName } from '../../crossplane/annotations.ts';
import { conditionOf } from '../../crossplane/conditions.ts';
import { trackUsage } from '../../crossplane/usage.ts';
import { fingerprint, sha256 } from '../../digest.ts';
import { explain, messageOf } from '../../errors.ts';
import { gitEnvironment } from '../../source/git-environment.ts';
import { removeBackendOverride } from '../../tofu/backend.ts';
import { type Binaries, type Binary, candidatesFor, isSupported } from '../../tofu/binaries.ts';
import { unparkState } from '../../tofu/parking.ts';
import { removeSmuggledVariables } from '../../tofu/saved-plan-variables.ts';
import { Tofu } from '../../tofu/tofu.ts';
import { tofuEnvironment } from '../inputs/environment.ts';
import { BACKEND_FILE, type Inputs, resolveInputs } from '../inputs/inputs.ts';
import { References } from '../inputs/references.ts';
import type { BareSite, Pass, Site } from '../pass.ts';
import { inspectConfiguration } from './configuration.ts';
import { maskFormerInputs, recallInputs } from './keepsakes.ts';
import { layOutModule } from './module.ts';
import { initializeWithFittingTofu, reportTofuVersion } from './tofu-version.ts';

export async function prepare(pass: Pass): Promise<Site> {
  const { workspace, workdir, services } = pass;
  const { tofuVersion, source, module } = workspace.spec.forProvider;
  const inputs = await gatherInputs(pass);
  await maskFormerInputs(pass, inputs);
  await pass.redactor.catchUp();
  const candidates = await explain('cannot use tofuVersion', () => candidatesFor(services.binaries, tofuVersion));
  const directory = await layOutModule(pass, inputs, services.binaries.find(isSupported) ?? candidates[0]);
  await removeSmuggledVariables(directory);
  await removeBackendOverride(directory);
  await unparkState(directory);

  const env = tofuEnvironment(process.env, inputs, directory);
  const address = source === 'Remote' ? module : undefined;
  const git = await gitEnvironment({ credentials: inputs.credentials, address, env, scratch: workdir.scratch });
  const common = { directory, inputs, ...fingerprintsOf(pass, inputs, directory, candidates) };
  const siteWith = (binary: Binary): BareSite => ({
    ...common,
    tofu: tofuFor(pass, binary, common, { ...env, ...git }),
  });

  const site = await initializedSite(pass, candidates.map(siteWith));
  reportTofuVersion(pass, site);
  return inspectConfiguration(pass, site);
}

async function gatherInputs({ workspace, services, redactor, record, log }: Pass): Promise<Inputs> {
  // Only a destroy may go on with what is gone. For anything else that would hide a mistake.
  const references = new References(
    services,
    redactor,
    workspace.metadata.deletionTimestamp ? () => recallInputs(record) : undefined,
  );
  const config = await explain('cannot get provider config', () => references.config(workspace));
  await explain('cannot track provider config usage', () => trackUsage(services.client, workspace)).catch(
    (error: unknown) => {
      // A namespace that is being deleted takes no new usage, and that must not stop the destroy.
      if (!workspace.metadata.deletionTimestamp) throw error;
      log.debug({ problem: messageOf(error) }, 'going on without a usage');
    },
  );
  return resolveInputs(workspace, config, references);
}

/** The site whose init still holds, or else the first whose tofu the module's `required_version` accepts. */
async function initializedSite(pass: Pass, sites: BareSite[]): Promise<BareSite> {
  const { initialized } = pass.workdir;
  // tofu itself says when a variable has changed a backend or a module's source, and then init runs after all. A
  // failure may come from a command that does not say so, which is why a retry takes no such shortcut.
  const isRetry = conditionOf(pass.workspace, 'Synced')?.status === 'False';
  const holds = (site: BareSite): boolean =>
    isRetry ? site.fingerprint === initialized?.fingerprint : site.setup === initialized?.setup;
  const { version } = pass.workdir.versionChoice ?? {};
  const ready = sites.find(
    (site) => holds(site) && site.tofu.version === initialized?.tofuVersion && site.tofu.version === version,
  );
  if (!ready || ready.tofu.upgradesOnInit)
    return initializeWithFittingTofu(pass, ready ? sites.slice(sites.indexOf(ready)) : sites);
  return ready;
}

function fingerprintsOf(
  { workspace, workdir }: Pass,
  inputs: Inputs,
  directory: string,
  candidates: Binaries,
): Pick<Site, 'fingerprint' | 'setup'> {
  const { env, variables, pluginCache } = inputs;
  const files = [...inputs.files].map(([name, content]) => ({ name, digest: sha256(content) }));
  const others = files.filter(({ name }) => !variables.includes(`-var-file=${name}`));
  const { initArgs } = workspace.spec.forProvider;
  const setup = fingerprint(
    candidates,
    directory,
    externalName(workspace),
    workdir.tree?.id,
    others,
    env,
    pluginCache,
    initArgs,
  );
  return { setup, fingerprint: fingerprint(setup, variables, files) };
}

function tofuFor(
  pass: Pass,
  binary: Binary,
  { directory, inputs }: Omit<BareSite, 'tofu'>,
  env: Record<string, string>,
): Tofu {
  const { workspace, services, workdir, redactor, chronicle, log } = pass;
  const {
    initArgs = [],
    planArgs = [],
    applyArgs = [],
    destroyArgs = [],
    enableTofuCLILogging,
  } = workspace.spec.forProvider;
  const backendArgs = inputs.files.has(BACKEND_FILE) ? [`-backend-config=${join(directory, BACKEND_FILE)}`] : [];
  return new Tofu({
    binary,
    directory,
    scratch: workdir.scratch,
    env,
    workspace: externalName(workspace),
    variables: inputs.variables,
    args: { init: [...backendArgs, ...initArgs], plan: planArgs, apply: applyArgs, destroy: destroyArgs },
    redactor,
    errorFormat: services.settings.errorFormat,
    onLog: (operation, text) => {
      chronicle.transcript.add(text);
      if (enableTofuCLILogging) log.info({ operation }, redactor.mask(text));
    },
  });
}
