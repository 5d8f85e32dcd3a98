import { realpathSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { messageOf } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import { isWithin, removeAll } from '../system/files.ts';
import { type Binaries, isAtLeast, listVersions, standsIn } from '../tofu/binaries.ts';
import {
  overrideRequirement,
  type Requirement,
  refusesVersion,
  unmetRequirements,
  VERSION_OVERRIDE_FILE,
} from '../tofu/required-version.ts';
import { initialize } from './initialize.ts';
import type { RootModule } from './root-module.ts';

// Choosing among the installed tofu binaries, by what the module requires.

/**
 * `candidates` are the same module with each tofu that the spec allows. Returns the one whose init still holds, or else
 * initializes with each in turn, and returns the first that the module's `required_version` accepts.
 */
export async function chooseTofu(
  candidates: RootModule[],
  installed: Binaries,
  signal: AbortSignal,
): Promise<RootModule> {
  const ready = candidates.find(isInitialized);
  if (ready && !ready.tofu.upgradesOnInit) return ready;
  let firstRefusal: string | undefined;
  for (const module of ready ? candidates.slice(candidates.indexOf(ready)) : candidates) {
    const refusal = await attempt(module, installed, module === candidates.at(-1), signal);
    if (refusal === undefined) return module;
    firstRefusal ??= refusal;
  }
  throw new Error(`${firstRefusal} Installed are ${listVersions(installed)}.`);
}

function isInitialized({ spec, workdir: { initialized, versionChoice }, tofu, initHashes }: RootModule): boolean {
  // tofu itself says when a variable has changed a backend or a module's source, and then init runs after all. A
  // failure may come from a command that does not say so, which is why a retry takes no such shortcut.
  const hash = spec.isRetry ? 'fingerprint' : 'setup';
  const isSameTofu = tofu.version === initialized?.tofuVersion && tofu.version === versionChoice?.version;
  return isSameTofu && initHashes[hash] === initialized[hash];
}

/** Says why the module refuses this tofu, if it does. */
async function attempt(
  module: RootModule,
  installed: Binaries,
  isLast: boolean,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { spec, workdir, tofu } = module;
  const { directory } = tofu;
  for (const file of [join(directory, VERSION_OVERRIDE_FILE), ...(workdir.versionChoice?.overrides ?? [])])
    await removeAll(file);
  await workdir.noteVersionChoice(undefined);
  const pins: Requirement[] = [];
  try {
    await initializePastPins(module, installed, pins, signal);
  } catch (error) {
    if (!refusesVersion(error)) throw error;
    return messageOf(error);
  }
  const ignored = isAtLeast(tofu.binary, '1.12') ? await tofu.ignoredRequirements(signal) : [];
  const unmet = `required_version ${describe(ignored, directory)} excludes tofu ${tofu.version}`;
  // tofu itself would run it, so whoever names this version gets it.
  if (ignored.length > 0 && !(isLast && spec.tofuVersion))
    return `${unmet}. To run the module on it all the same, set tofuVersion to "${tofu.version.replace(/\.\d+$/, '')}".`;
  const warnings = [
    ...(pins.length > 0 ? [goneWarning(`required_version ${describe(pins, directory)}`, tofu.version)] : []),
    ...(ignored.length > 0 ? [`${unmet}, which runs it because tofuVersion says so`] : []),
  ];
  await workdir.noteVersionChoice({ ...workdir.versionChoice, version: tofu.version, warnings });
  return undefined;
}

/** tofu stops at the first module with a pin, so each override may bring another to light. */
async function initializePastPins(
  module: RootModule,
  installed: Binaries,
  pins: Requirement[],
  signal: AbortSignal,
): Promise<void> {
  const { workdir, tofu } = module;
  try {
    await initialize(module, signal);
  } catch (error) {
    const unmet = unmetRequirements(error, tofu.directory);
    // A module that is only linked into the directory is not ours to write to. With -upgrade, init undoes an override.
    const canOverride = ({ file, constraint }: Requirement): boolean =>
      standsIn(tofu.binary, constraint, installed) &&
      isWithin(realpathSync(workdir.path), realpathSync(dirname(file))) &&
      pins.every((pin) => pin.file !== file);
    if (unmet.length === 0 || !unmet.every(canOverride)) throw error;
    const overrides = [...(workdir.versionChoice?.overrides ?? [])];
    for (const requirement of unmet) overrides.push(await overrideRequirement(requirement, tofu.version));
    await workdir.noteVersionChoice({ overrides });
    pins.push(...unmet);
    await initializePastPins(module, installed, pins, signal);
  }
}

/** What is odd about the tofu that runs the module. */
export function versionWarningsOf(
  { spec: { tofuVersion: wanted }, workdir, tofu }: RootModule,
  installed: Binaries,
): string[] {
  const isStandIn = wanted !== undefined && standsIn(tofu.binary, wanted, installed);
  return [
    ...(isStandIn ? [goneWarning(`tofuVersion "${wanted}"`, tofu.version)] : []),
    ...(workdir.versionChoice?.warnings ?? []),
  ];
}

function goneWarning(pin: string, version: string): string {
  return `${pin} pins a patch that is no longer installed, so tofu ${version} runs instead; allow that version`;
}

function describe(requirements: Requirement[], directory: string): string {
  return listSome(
    requirements.map(({ file, constraint }) => `"${constraint}" in ${relative(directory, file)}`),
    3,
  );
}
