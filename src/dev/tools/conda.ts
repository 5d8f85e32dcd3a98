import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';
import { execa } from 'execa';
import type { CondaPackage, Pin } from './pins.ts';

export function findConda(): string | undefined {
  const directories = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return ['micromamba', 'mamba', 'conda']
    .flatMap((name) => directories.map((directory) => join(directory, name)))
    .find(isExecutable);
}

export function condaPackageOf({ name, conda }: Pin): CondaPackage {
  if (!conda) throw new Error(`cannot install ${name} with conda: conda-forge has no package of it`);
  return conda;
}

/** Each conda run takes seconds, so pins share a prefix, unless they are two versions of one package. */
export function groupByPrefix(pins: Pin[]): Pin[][] {
  const groups: Pin[][] = [];
  for (const pin of pins) {
    const group = groups.find((members) =>
      members.every((member) => canSharePrefix(condaPackageOf(member), condaPackageOf(pin))),
    );
    if (group) group.push(pin);
    else groups.push([pin]);
  }
  return groups;
}

export async function createPrefix(conda: string, prefix: string, pins: Pin[]): Promise<void> {
  const packages = [...new Set(pins.map(condaPackageOf).map(({ name, version }) => `${name}==${version}`))];
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  if (!pins.some((pin) => condaPackageOf(pin).needsDependencies)) args.push('--no-deps');
  const result = await execa(conda, [...args, ...packages], { all: true, reject: false, stdin: 'ignore' });
  if (result.failed) {
    throw new Error(
      `cannot install ${packages.join(', ')} from conda-forge with ${conda}. ` +
        `Set TOOLS_SOURCE=releases to download the makers' builds instead.\n${result.message}`,
    );
  }
}

function canSharePrefix(a: CondaPackage, b: CondaPackage): boolean {
  return a.needsDependencies === b.needsDependencies && (a.name !== b.name || a.version === b.version);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
