import { access, constants } from 'node:fs/promises';
import { delimiter, resolve } from 'node:path';
import { execa } from 'execa';
import { namesIn } from '../system/files.ts';
import { compareVersions, satisfies } from './versions.ts';

export interface Binary {
  path: string;
  version: string;
}

/** The default first, then the others from newest to oldest. */
export type Binaries = [Binary, ...Binary[]];

/** `tofu` on PATH is the default. Others there are named like `tofu-1.10`. */
export async function findBinaries(searchPath: string): Promise<Binaries> {
  const paths = new Map<string, string>();
  for (const directory of searchPath.split(delimiter).filter(Boolean)) {
    for (const name of await namesIn(directory).catch(() => [])) {
      const path = resolve(directory, name);
      if (/^tofu(-\d[\w.-]*)?$/.test(name) && !paths.has(name) && (await isExecutable(path))) paths.set(name, path);
    }
  }
  const found = await Promise.all([...paths.values()].map(async (path) => ({ path, version: await versionOf(path) })));
  const standard = found.find(({ path }) => path === paths.get('tofu'));
  if (!standard) throw new Error(`cannot find tofu on PATH (${searchPath})`);
  const others = found.filter(({ version }) => version !== standard.version);
  return [standard, ...others.sort((a, b) => compareVersions(b.version, a.version))];
}

/** Earlier ones lack -json on init, or variables on `state pull`. */
const OLDEST_SUPPORTED = '1.8';
/** What the images of earlier releases had. Each gave way to a later patch, which has security fixes. */
const FORMERLY_SHIPPED = ['1.11.5', '1.10.8'];

export function isSupported(binary: Binary): boolean {
  return isAtLeast(binary, OLDEST_SUPPORTED);
}

/** What an administrator should know of a binary before a Workspace meets it. */
export function warningAbout(binary: Binary): string | undefined {
  const { version, path } = binary;
  if (!isSupported(binary))
    return `tofu ${version} (${path}) is too old: the provider needs ${OLDEST_SUPPORTED} or later`;
  if (satisfies(version, '>= 1.12.0, < 1.12.4'))
    return `tofu ${version} (${path}) cannot save a plan that replaces a resource with destroy = false; use 1.12.4 or later`;
  return undefined;
}

/** Those that meet the constraint, in order of preference. */
export function candidatesFor(installed: Binaries, constraint: string | undefined): Binaries {
  const [first, ...others] = installed.filter(
    (binary) => !constraint || satisfies(binary.version, constraint) || standsIn(binary, constraint, installed),
  );
  if (!first) throw new Error(`no installed tofu fits "${constraint}"; installed are ${listVersions(installed)}`);
  if (!isSupported(first)) throw new Error(warningAbout(first));
  return [first, ...others.filter(isSupported)];
}

/** Whether the constraint is an exact pin on a patch that is no longer there, and the binary is a later patch of it. */
export function standsIn({ version }: Binary, constraint: string, installed: Binary[]): boolean {
  const pin = FORMERLY_SHIPPED.find((each) => each === constraint.trim().replace(/^=?\s*v?/, ''));
  return pin !== undefined && satisfies(version, `~> ${pin}`) && installed.every((each) => each.version !== pin);
}

export function listVersions(binaries: Binary[]): string {
  return binaries.map(({ version }) => version).join(', ');
}

export function isAtLeast({ version }: Binary, least: string): boolean {
  return compareVersions(version, least) >= 0;
}

function isExecutable(path: string): Promise<boolean> {
  return access(path, constants.X_OK).then(
    () => true,
    () => false,
  );
}

async function versionOf(path: string): Promise<string> {
  const { stdout, stderr, shortMessage } = await execa(path, ['version'], {
    stdin: 'ignore',
    env: { TF_CLI_ARGS: undefined },
    timeout: 60_000,
    reject: false,
  });
  const version = stdout?.match(/^\w+ v(\d+\.\d+\.\d+\S*)/m)?.[1];
  if (!version) throw new Error(`cannot learn the version of ${path}: ${stderr || shortMessage || stdout}`);
  return version;
}
