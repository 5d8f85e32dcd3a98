import { access, constants } from 'node:fs/promises';
import { delimiter, resolve } from 'node:path';
import { execa } from 'execa';
import { namesIn } from '../files.ts';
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

/** Those that meet the constraint, in order of preference. */
export function candidatesFor(installed: Binaries, constraint: string | undefined): Binaries {
  const [first, ...others] = installed.filter(({ version }) => !constraint || satisfies(version, constraint));
  if (!first) throw new Error(`no installed tofu fits "${constraint}"; installed are ${listVersions(installed)}`);
  return [first, ...others];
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
