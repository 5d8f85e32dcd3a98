import { basename, dirname, join } from 'node:path';
import { fingerprint, sha256 } from '../../common/digest.ts';
import { CONFIGURATION_FILE, type ModuleInfo } from '../protocol/module.ts';
import {
  type ConfigurationDigest,
  digestConfiguration,
  moduleDirectories,
  VARIABLES_FILE,
} from '../tofu/configuration.ts';
import type { RootModule } from './root-module.ts';

/** Reads the module and the children that init has installed. The hash is stored in records, so it must not change. */
export async function inspectConfiguration(
  module: RootModule,
): Promise<Pick<ModuleInfo, 'configurationHash' | 'isEncrypted'>> {
  const { configuration, variables, encrypts } = await digestOnce(module);
  const { tofu, spec } = module;
  const { TF_ENCRYPTION: encryption } = tofu.env;
  const isEncrypted = encrypts || Boolean(encryption);
  // Any input can be a key, or lead to one.
  const keys = isEncrypted && [
    variables,
    spec.files.map(([name, content]) => [name, sha256(content)]),
    spec.variables,
    spec.env,
    Object.entries(tofu.env)
      .filter(([name]) => /^TF_(VAR_|CLI_ARGS)/.test(name))
      .sort(),
    spec.args.plan,
  ];
  return { isEncrypted, configurationHash: fingerprint(configuration, encryption, keys) };
}

/** The files change only along with something that calls for another init, which drops the digest. */
async function digestOnce({ spec, workdir, tofu }: RootModule): Promise<ConfigurationDigest> {
  const { initialized, tree, path } = workdir;
  if (initialized?.digest) return initialized.digest;
  const modules = await moduleDirectories(tofu.directory, tofu.dataDirectory);
  const used = new Set(modules.values());
  // Without such a file, tofu would plan to destroy what it declares.
  const needed = tree?.outsideLinks?.find(
    (link) =>
      used.has(dirname(join(path, link))) &&
      [CONFIGURATION_FILE, VARIABLES_FILE].some((name) => name.test(basename(link))),
  );
  if (needed) throw new Error(`the link "${needed}" leads outside the module, and tofu would read it`);
  const digest = await digestConfiguration(
    modules,
    spec.files.map(([name]) => name),
  );
  if (initialized) await workdir.markInitialized({ ...initialized, digest });
  return digest;
}
