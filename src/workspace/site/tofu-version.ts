import { realpathSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { messageOf } from '../../errors.ts';
import { isWithin, removeAll } from '../../files.ts';
import { listSome } from '../../text.ts';
import { isAtLeast, listVersions, standsIn } from '../../tofu/binaries.ts';
import {
  overrideRequirement,
  type Requirement,
  refusesVersion,
  unmetRequirements,
  VERSION_OVERRIDE_FILE,
} from '../../tofu/required-version.ts';
import type { BareSite, Pass } from '../pass.ts';
import { initialize } from './initialize.ts';

// Choosing among the installed tofu binaries, by what the module requires.

/** Initializes with each site's tofu in turn, and returns the first that the module accepts. */
export async function initializeWithFittingTofu(pass: Pass, sites: BareSite[]): Promise<BareSite> {
  let firstRefusal: string | undefined;
  for (const site of sites) {
    const refusal = await attempt(pass, site, site === sites.at(-1));
    if (refusal === undefined) return site;
    firstRefusal ??= refusal;
  }
  throw new Error(`${firstRefusal} Installed are ${listVersions(pass.services.binaries)}.`);
}

/** Says why the module refuses this tofu, if it does. */
async function attempt(pass: Pass, site: BareSite, isLast: boolean): Promise<string | undefined> {
  const { workdir, workspace, signal } = pass;
  const { tofu, directory } = site;
  for (const file of [join(directory, VERSION_OVERRIDE_FILE), ...(workdir.versionChoice?.overrides ?? [])])
    await removeAll(file);
  await workdir.noteVersionChoice(undefined);
  const pins: Requirement[] = [];
  try {
    await initializePastPins(pass, site, pins);
  } catch (error) {
    if (!refusesVersion(error)) throw error;
    return messageOf(error);
  }
  const ignored = isAtLeast(tofu.binary, '1.12') ? await tofu.ignoredRequirements(signal) : [];
  const unmet = `required_version ${describe(ignored, directory)} excludes tofu ${tofu.version}`;
  // tofu itself would run it, so whoever names this version gets it.
  if (ignored.length > 0 && !(isLast && workspace.spec.forProvider.tofuVersion))
    return `${unmet}. To run the module on it all the same, set tofuVersion to "${tofu.version.replace(/\.\d+$/, '')}".`;
  const warnings = [
    ...(pins.length > 0 ? [goneWarning(`required_version ${describe(pins, directory)}`, tofu.version)] : []),
    ...(ignored.length > 0 ? [`${unmet}, which runs it because tofuVersion says so`] : []),
  ];
  await workdir.noteVersionChoice({ ...workdir.versionChoice, version: tofu.version, warnings });
  return undefined;
}

/** tofu stops at the first module with a pin, so each override may bring another to light. */
async function initializePastPins(pass: Pass, site: BareSite, pins: Requirement[]): Promise<void> {
  const { workdir, services } = pass;
  const { tofu, directory } = site;
  try {
    await initialize(pass, site);
  } catch (error) {
    const unmet = unmetRequirements(error, directory);
    // A module that is only linked into the directory is not ours to write to. With -upgrade, init undoes an override.
    const canOverride = ({ file, constraint }: Requirement): boolean =>
      standsIn(tofu.binary, constraint, services.binaries) &&
      isWithin(realpathSync(workdir.path), realpathSync(dirname(file))) &&
      pins.every((pin) => pin.file !== file);
    if (unmet.length === 0 || !unmet.every(canOverride)) throw error;
    const overrides = [...(workdir.versionChoice?.overrides ?? [])];
    for (const requirement of unmet) overrides.push(await overrideRequirement(requirement, tofu.version));
    await workdir.noteVersionChoice({ overrides });
    pins.push(...unmet);
    await initializePastPins(pass, site, pins);
  }
}

/** Says with each pass what is odd about the tofu that runs it, and once as an event. */
export function reportTofuVersion({ workspace, workdir, services, findings }: Pass, { tofu }: BareSite): void {
  const { tofuVersion: wanted } = workspace.spec.forProvider;
  const isStandIn = wanted !== undefined && standsIn(tofu.binary, wanted, services.binaries);
  const warnings = [
    ...(isStandIn ? [goneWarning(`tofuVersion "${wanted}"`, tofu.version)] : []),
    ...(workdir.versionChoice?.warnings ?? []),
  ];
  const published = workspace.status?.conditions?.map(({ message }) => message).join() ?? '';
  for (const message of warnings.filter((warning) => !published.includes(warning)))
    findings.events.push({ type: 'Warning', reason: 'TofuVersionDiffers', message });
  findings.notices.push(...warnings);
  findings.atProvider.tofuVersion = tofu.version;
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
