import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { currentInstallation } from '../../src/dev/tools/index.ts';
import { installedPath, installMissing } from '../../src/dev/tools/install.ts';
import { promtoolPin } from '../../src/dev/tools/pins.ts';

/** Takes promtool from the distribution's packages on Debian and Ubuntu, and otherwise from its makers' release. */
export async function ensurePromtool(): Promise<string> {
  const installation = { ...currentInstallation(), conda: undefined };
  if (process.env.TOOLS_SOURCE === 'releases' || !existsSync('/usr/bin/apt-get')) {
    await installMissing([promtoolPin], installation);
    return installedPath(promtoolPin, installation);
  }
  const path = join(installation.directory, 'promtool@apt', 'promtool');
  if (!existsSync(path)) {
    installation.report?.("Unpacking promtool from the system's packages");
    await unpackFromApt(path);
  }
  return path;
}

/** It has package lists of its own and installs nothing, so it needs no root and starts no Prometheus service. */
async function unpackFromApt(destination: string): Promise<void> {
  await mkdir(dirname(destination), { recursive: true });
  const cwd = await mkdtemp(`${destination}-`);
  const apt = (command: string, ...args: string[]) =>
    execa(command, ['-o', `Dir::State::Lists=${cwd}/lists`, '-o', `Dir::Cache=${cwd}/cache`, ...args], { cwd });
  try {
    for (const name of ['lists/partial', 'cache']) await mkdir(join(cwd, name), { recursive: true });
    await apt('apt-get', 'update');
    // Newer distributions have split it from the server's package.
    const { stdout: separate } = await apt('apt-cache', 'search', '--names-only', '^promtool$');
    await apt('apt-get', 'download', separate ? 'promtool' : 'prometheus');
    const archive = (await readdir(cwd)).find((name) => name.endsWith('.deb'));
    await execa('dpkg-deb', ['--extract', archive, 'files'], { cwd });
    await rename(join(cwd, 'files/usr/bin/promtool'), destination);
  } catch (cause) {
    const remedy = "Set TOOLS_SOURCE=releases to download its makers' build instead";
    throw new Error(`cannot get promtool with apt-get. ${remedy}.\n${(cause as Error).message}`, { cause });
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}
