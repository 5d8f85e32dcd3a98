import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { currentInstallation } from '../../src/dev/tools/index.ts';
import { installedPath, installMissing } from '../../src/dev/tools/install.ts';
import { postgresPin } from '../../src/dev/tools/pins.ts';

const systemVersions = '/usr/lib/postgresql';

/** Returns the directory that has `postgres`, `initdb` and `psql`. */
export async function ensurePostgres(): Promise<string> {
  const installation = currentInstallation();
  if (installation.conda) {
    await installMissing([postgresPin], installation);
    return dirname(realpathSync(installedPath(postgresPin, installation)));
  }
  const bin = (existsSync(systemVersions) ? readdirSync(systemVersions) : [])
    .map((version) => join(systemVersions, version, 'bin'))
    .findLast((directory) => existsSync(join(directory, 'postgres')));
  if (bin) return bin;
  throw new Error(`cannot find a server in ${systemVersions}: install the postgresql package, or micromamba`);
}
