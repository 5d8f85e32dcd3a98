import { join } from 'node:path';
import type { Logger } from 'pino';
import { fingerprint, sha256 } from '../../common/digest.ts';
import { wrapError } from '../../common/errors.ts';
import type { Redactor } from '../../common/masking/redactor.ts';
import type { RunnerEvent } from '../protocol/events.ts';
import { BACKEND_FILE, type ModuleInfo, type ModuleSpec } from '../protocol/module.ts';
import type { Relay } from '../relay/relay.ts';
import { gitEnvironment } from '../source/git-environment.ts';
import type { Sources } from '../source/sources.ts';
import { lockSignatures } from '../system/liveness.ts';
import { stateFileOf } from '../tofu/backend.ts';
import { type Binaries, candidatesFor, isSupported } from '../tofu/binaries.ts';
import type { ErrorFormat } from '../tofu/diagnostics.ts';
import { Tofu, type TofuOptions } from '../tofu/tofu.ts';
import type { ProviderStore } from '../workdir/provider-store.ts';
import type { Workdir } from '../workdir/workdir.ts';
import { inspectConfiguration } from './configuration.ts';
import { tofuEnvironment } from './environment.ts';
import { layOutModule } from './module-files.ts';
import type { RootModule, Timer } from './root-module.ts';
import { chooseTofu, versionWarningsOf } from './tofu-version.ts';

export interface PrepareOptions {
  binaries: Binaries | undefined;
  sources: Sources;
  providers: ProviderStore;
  relay: Relay | undefined;
  relaysApplies: boolean;
  errorFormat: ErrorFormat;
  backendUse?: TofuOptions['backendUse'];
  redactor: Redactor;
  log: Logger;
  emit: (event: RunnerEvent) => void;
}

export async function prepareModule(
  workdir: Workdir,
  spec: ModuleSpec,
  options: PrepareOptions,
  signal: AbortSignal,
): Promise<{ module: RootModule; info: ModuleInfo }> {
  const { binaries, sources, providers, relay, relaysApplies, redactor, log, emit } = options;
  if (!binaries) throw new Error('no tofu may run in the provider (--isolation=required)');
  const time = timerFor(emit);
  const allowed = await wrapError('cannot use tofuVersion', () => candidatesFor(binaries, spec.tofuVersion));
  const downloader = { sources, tofu: binaries.find(isSupported) ?? allowed[0], redactor, signal, time, log };
  const directory = await layOutModule(workdir, spec, downloader);
  const { revision, remoteSource, outsideLinks = [] } = workdir.tree ?? {};
  emit({ type: 'fetched', revision, remoteSource });

  const tofuOptions = await tofuOptionsFor(workdir, directory, spec, options);
  const initHashes = initHashesOf(workdir, directory, spec, allowed);
  const debug = (text: string): void => log.debug(redactor.mask(text));
  const common = { spec, workdir, providers, relay, relaysApplies, time, log: logFor(emit), debug, initHashes };
  const candidates = allowed.map((binary) => ({ ...common, tofu: new Tofu({ ...tofuOptions, binary }) }));
  const module = await chooseTofu(candidates, binaries, signal);
  const backend = workdir.initialized?.backend;
  const info = {
    ...(await inspectConfiguration(module)),
    revision,
    outsideLinks,
    tofuVersion: module.tofu.version,
    versionWarnings: versionWarningsOf(module, binaries),
    backend,
    stateFile:
      backend === 'local' ? stateFileOf(await module.tofu.backend(), directory, spec.tofuWorkspace) : undefined,
    lockSignatures: lockSignatures(process.env),
  };
  return { module, info };
}

function initHashesOf(
  workdir: Workdir,
  directory: string,
  spec: ModuleSpec,
  allowed: Binaries,
): RootModule['initHashes'] {
  const { tofuWorkspace, env, variables, pluginCache, args } = spec;
  const files = spec.files.map(([name, content]) => ({ name, digest: sha256(content) }));
  const others = files.filter(({ name }) => !variables.includes(`-var-file=${name}`));
  const setup = fingerprint(allowed, directory, tofuWorkspace, workdir.tree?.id, others, env, pluginCache, args.init);
  return { setup, fingerprint: fingerprint(setup, variables, files) };
}

async function tofuOptionsFor(
  { scratch }: Workdir,
  directory: string,
  spec: ModuleSpec,
  { relay, redactor, errorFormat, backendUse, emit }: PrepareOptions,
): Promise<Omit<TofuOptions, 'binary'>> {
  const { init = [], plan = [], apply = [], destroy = [] } = spec.args;
  const hasBackendFile = spec.files.some(([name]) => name === BACKEND_FILE);
  const backendArgs = hasBackendFile ? [`-backend-config=${join(directory, BACKEND_FILE)}`] : [];
  const env = tofuEnvironment(process.env, spec, directory);
  const address = spec.source?.kind === 'Remote' ? spec.source.address : undefined;
  const git = await gitEnvironment({ credentials: new Map(spec.credentials), address, env, scratch });
  return {
    directory,
    scratch,
    env: { ...env, ...git },
    workspace: spec.tofuWorkspace,
    variables: spec.variables,
    args: { init: [...backendArgs, ...init], plan, apply, destroy },
    redactor,
    errorFormat,
    onLog: logFor(emit),
    backendUse,
    skipsProviders: relay !== undefined,
  };
}

function logFor(emit: PrepareOptions['emit']): RootModule['log'] {
  return (operation, text) => emit({ type: 'log', operation, text });
}

function timerFor(emit: PrepareOptions['emit']): Timer {
  return async (phase, work) => {
    const startedAt = performance.now();
    let isSuccess = false;
    try {
      const result = await work();
      isSuccess = true;
      return result;
    } finally {
      emit({ type: 'timing', phase, seconds: (performance.now() - startedAt) / 1000, isSuccess });
    }
  };
}
