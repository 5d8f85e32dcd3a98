import { randomUUID } from 'node:crypto';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { compareVersions } from '../../runner/tofu/versions.ts';
import { findConda } from './conda.ts';
import { type Installation, installedPath, installMissing, mirrorPath } from './install.ts';
import { type Platform, pins, type ToolName } from './pins.ts';

export { pins, type ToolName };

/** For what only later versions of tofu can do. */
export const isTofuBefore = (version: string): boolean => compareVersions(pins.tofu.version, version) < 0;

export const projectRoot = fileURLToPath(new URL('../../..', import.meta.url));

/** The path of each tool's executable, by its key in `pins`. */
export type Tools<Name extends ToolName = ToolName> = Record<Name, string> & {
  /** A filesystem mirror with the pinned providers. */
  mirror: string;
  /** For TF_CLI_CONFIG_FILE. It names only the mirror, which keeps tofu off the network. */
  cliConfig: string;
};

/** Installs the named tools, or all of them, into `.tools/`. Those already there cost one stat each. */
export async function ensureTools<Name extends ToolName = ToolName>(
  names = Object.keys(pins) as Name[],
): Promise<Tools<Name>> {
  const installation = currentInstallation();
  const { directory } = installation;
  await installMissing(
    names.map((name) => pins[name]),
    installation,
  );
  const paths = Object.fromEntries(names.map((name) => [name, installedPath(pins[name], installation)]));
  return {
    ...(paths as Record<Name, string>),
    mirror: mirrorPath(directory),
    cliConfig: await ensureCliConfig(directory),
  };
}

export function currentInstallation(): Installation {
  return {
    directory: join(projectRoot, '.tools'),
    platform: currentPlatform(),
    conda: process.env.TOOLS_SOURCE === 'releases' ? undefined : findConda(),
    report: console.error,
  };
}

async function ensureCliConfig(directory: string): Promise<string> {
  const path = join(directory, 'offline.tofurc');
  const mirror = JSON.stringify(mirrorPath(directory));
  const content = `provider_installation {\n  filesystem_mirror {\n    path = ${mirror}\n  }\n}\n`;
  if ((await readFile(path, 'utf8').catch(() => undefined)) !== content) {
    // Renamed into place, since a tofu that read half of it would go to the registry.
    const pending = `${path}.${randomUUID()}`;
    await writeFile(pending, content);
    await rename(pending, path);
  }
  return path;
}

function currentPlatform(): Platform {
  const { platform: os, arch } = process;
  if ((os !== 'linux' && os !== 'darwin') || (arch !== 'x64' && arch !== 'arm64')) {
    throw new Error(`cannot install tools on ${os}/${arch}: use Linux (WSL counts) or macOS, on amd64 or arm64`);
  }
  return { os, arch: arch === 'x64' ? 'amd64' : arch };
}
