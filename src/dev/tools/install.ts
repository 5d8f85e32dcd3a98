import { existsSync } from 'node:fs';
import { link, mkdir, mkdtemp, readdir, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { condaPackageOf, createPrefix, groupByPrefix } from './conda.ts';
import type { Pin, Platform } from './pins.ts';
import { downloadRelease } from './release.ts';

export interface Installation {
  directory: string;
  platform: Platform;
  /** The conda program to install with. Without one, the makers' releases are downloaded. */
  conda?: string;
  report?: (message: string) => void;
}

const completeMarker = '.complete';

export function mirrorPath(directory: string): string {
  return join(directory, 'mirror');
}

/** The version is in the path, so a changed pin is a missing tool. */
export function installedPath(pin: Pin, { directory, platform, conda }: Installation): string {
  if (pin.path) return pin.path;
  const { version } = conda ? condaPackageOf(pin) : pin;
  if (pin.kind === 'command') return join(directory, `${pin.name}@${version}`, pin.name);
  return join(
    mirrorPath(directory),
    `registry.opentofu.org/hashicorp/${pin.name}/${version}/${platform.os}_${platform.arch}`,
    `terraform-provider-${pin.name}_v${version}`,
  );
}

/**
 * Installs the pins that are missing. A tool is fetched into a private directory of the store and then linked into
 * place in one step, so neither an interruption nor a second installer can leave half of one.
 */
export async function installMissing(pins: Pin[], installation: Installation): Promise<void> {
  const byPath = new Map(pins.map((pin) => [installedPath(pin, installation), pin]));
  const missing = [...byPath].flatMap(([path, pin]) => (existsSync(path) ? [] : pin));
  if (missing.length === 0) return;
  await removeAbandoned(join(installation.directory, 'store'));
  if (installation.conda) await installFromConda(installation.conda, missing, installation);
  else await installFromReleases(missing, installation);
}

async function installFromConda(conda: string, pins: Pin[], installation: Installation): Promise<void> {
  for (const group of groupByPrefix(pins)) {
    const names = group.map((pin) => `${pin.name} ${condaPackageOf(pin).version}`);
    installation.report?.(`Installing ${names.join(', ')} from conda-forge`);
    const entry = await fillStoreEntry(installation, (path) => createPrefix(conda, join(path, 'prefix'), group));
    for (const pin of group) {
      await publish(pin, join(entry, 'prefix', condaPackageOf(pin).file(installation.platform)), installation);
    }
  }
}

async function installFromReleases(pins: Pin[], installation: Installation): Promise<void> {
  const { os, arch } = installation.platform;
  // Looked up first, so that nobody waits for downloads that cannot be enough.
  const downloads = pins.map((pin) => {
    const release = pin.release?.(installation.platform);
    if (release) return { pin, release };
    throw new Error(
      `cannot install ${pin.name} ${pin.version}: its makers publish no build for ${os}/${arch}. ` +
        'Install micromamba to get it from conda-forge, or run this in a Linux container.',
    );
  });
  for (const { pin, release } of downloads) {
    installation.report?.(`Downloading ${release.url}`);
    const entry = await fillStoreEntry(installation, (path) => downloadRelease(release, join(path, pin.name)));
    await publish(pin, join(entry, pin.name), installation);
  }
}

/** Entries are never moved afterwards, because a conda prefix has its own path written into it. */
async function fillStoreEntry({ directory }: Installation, fill: (path: string) => Promise<void>): Promise<string> {
  const entry = await mkdtemp(join(directory, 'store', `${process.pid}-`));
  try {
    await fill(entry);
    await writeFile(join(entry, completeMarker), '');
    return entry;
  } catch (error) {
    await rm(entry, { recursive: true, force: true });
    throw error;
  }
}

async function publish(pin: Pin, file: string, installation: Installation): Promise<void> {
  if (!existsSync(file)) throw new Error(`cannot install ${pin.name} ${pin.version}: its package has no ${file}`);
  const path = installedPath(pin, installation);
  const pending = `${file}.link`;
  await mkdir(dirname(path), { recursive: true });
  // A mirror holds plain files, as a user's does. A command stays in its prefix, where its libraries are.
  if (pin.kind === 'provider') await link(file, pending);
  else await symlink(relative(dirname(path), file), pending);
  await rename(pending, path);
}

async function removeAbandoned(store: string): Promise<void> {
  await mkdir(store, { recursive: true });
  for (const name of await readdir(store)) {
    if (isRunning(Number.parseInt(name, 10)) || existsSync(join(store, name, completeMarker))) continue;
    await rm(join(store, name), { recursive: true, force: true });
  }
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}
