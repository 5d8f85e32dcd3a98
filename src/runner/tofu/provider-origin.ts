import { lstat } from 'node:fs/promises';
import { isAbsolute, join } from 'node:path';
import { fingerprint } from '../../common/digest.ts';
import { ifPresent, isWithin } from '../system/files.ts';
import { readCliConfigs } from './cli-config.ts';
import { meaningsOf } from './variable-files.ts';

/** Variables that say where init looks for providers, and as whom. */
const VARIABLES =
  /^(?:HOME|XDG_\w+_(?:HOME|DIRS?)|SSL_CERT_(?:FILE|DIR)|NETRC|DOCKER_CONFIG|(?:https?|all|no)_proxy|TF_TOKEN_.+|OPENTOFU_ENFORCE_GPG_\w+)$/i;
/** These differ for each Workspace, and mean nothing to a program that supplies credentials. */
const TOFUS_OWN = /^(TF_VAR_|TF_WORKSPACE$|TF_CLI_CONFIG_FILE$|PWD$)/;
const PATH_SETTING = /\bpath"?\s*[=:]\s*"([^"\n]*)"/g;
/** tofu takes providers from here without being told to. */
const IMPLIED_MIRROR = 'terraform.d/plugins';

export interface Installer {
  /** Where tofu runs. */
  directory: string;
  /** The Workspace's whole directory. */
  root: string;
  env: Readonly<Record<string, string>>;
  pluginDirectories: string[];
}

/**
 * Hash of where an init gets its providers. Two with the same origin get the same package for the same version.
 * Undefined if that depends on the Workspace's own files, as it does for a provider that comes with the module.
 */
export async function providerOriginOf({
  directory,
  root,
  env,
  pluginDirectories,
}: Installer): Promise<string | undefined> {
  const configs = await readCliConfigs(directory, env);
  const mirrors = configs.flatMap((text) => [...text.matchAll(PATH_SETTING)].map(([, path = '']) => path));
  if ([...pluginDirectories, ...mirrors].some((path) => !isAbsolute(path) || isWithin(root, path))) return undefined;
  if (await ifPresent(lstat(join(directory, IMPLIED_MIRROR)))) return undefined;
  const hasHelper = configs.some((text) => /credentials_helper|oci_mirror/.test(text));
  const variables = await meaningsOf(env, directory, (name) =>
    hasHelper ? !TOFUS_OWN.test(name) : VARIABLES.test(name),
  );
  return fingerprint(pluginDirectories, configs, variables);
}
