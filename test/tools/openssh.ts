import { existsSync, realpathSync } from 'node:fs';
import { currentInstallation } from '../../src/dev/tools/index.ts';
import { installedPath, installMissing } from '../../src/dev/tools/install.ts';
import { sshPins } from '../../src/dev/tools/pins.ts';

const systemSshd = '/usr/sbin/sshd';

/** `nssWrapper` comes with conda's sshd, which has no system account of its own. */
export async function ensureSshd(): Promise<{ sshd: string; nssWrapper?: string }> {
  const installation = currentInstallation();
  if (installation.conda && installation.platform.os === 'linux') {
    await installMissing(Object.values(sshPins), installation);
    return {
      sshd: realpathSync(installedPath(sshPins.sshd, installation)),
      nssWrapper: installedPath(sshPins.nssWrapper, installation),
    };
  }
  if (existsSync(systemSshd)) return { sshd: systemSshd };
  throw new Error(`cannot find ${systemSshd}: install the openssh-server package, or micromamba`);
}
