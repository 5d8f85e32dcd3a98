import { currentInstallation } from '../../src/dev/tools/index.ts';
import { installedPath, installMissing } from '../../src/dev/tools/install.ts';
import { packagingPins } from '../../src/dev/tools/pins.ts';

/** Installs it if it is missing, and returns the executable's path. */
export async function ensurePackagingTool(name: keyof typeof packagingPins): Promise<string> {
  const installation = currentInstallation();
  await installMissing([packagingPins[name]], installation);
  return installedPath(packagingPins[name], installation);
}
