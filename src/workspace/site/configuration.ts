import { basename, dirname, join } from 'node:path';
import { fingerprint, sha256 } from '../../digest.ts';
import { canonicalJson } from '../../json.ts';
import { listSome } from '../../text.ts';
import {
  CONFIGURATION_FILE,
  type ConfigurationDigest,
  digestConfiguration,
  moduleDirectories,
  VARIABLES_FILE,
} from '../../tofu/configuration.ts';
import type { BareSite, Pass, Site } from '../pass.ts';

/** Call after init, which tells which child modules there are. */
export async function inspectConfiguration(pass: Pass, site: BareSite): Promise<Site> {
  const { configuration, variables, encrypts } = await digestOnce(pass, site);
  const { tofu, inputs } = site;
  const { TF_ENCRYPTION: encryption } = tofu.env;
  const isEncrypted = encrypts || Boolean(encryption);
  // Any input can be a key, or lead to one.
  const keys = isEncrypted && [
    variables,
    [...inputs.files].map(([name, content]) => [name, sha256(content)]),
    inputs.variables,
    inputs.env,
    Object.entries(tofu.env)
      .filter(([name]) => /^TF_(VAR_|CLI_ARGS)/.test(name))
      .sort(),
    pass.workspace.spec.forProvider.planArgs,
  ];
  const links = pass.workdir.tree?.outsideLinks ?? [];
  if (links.length > 0)
    pass.findings.notices.push(`These links lead outside the module, and are left out: ${listSome(links)}`);
  return {
    ...site,
    isEncrypted,
    desired: desiredOf(pass, site),
    written: fingerprint(configuration, encryption, keys),
  };
}

function desiredOf({ workspace, workdir }: Pass, { inputs }: BareSite): string {
  const { module, inlineFormat, entrypoint, vars, varmap, varFiles, varsFrom, env, planArgs, applyArgs } =
    workspace.spec.forProvider;
  const spec = { module, inlineFormat, entrypoint, vars, varmap, varFiles, varsFrom, env, planArgs, applyArgs };
  return sha256(canonicalJson({ spec, read: inputs.recollection, revision: workdir.tree?.revision }));
}

/** The files change only along with something that calls for another init, which drops the digest. */
async function digestOnce({ workdir }: Pass, { tofu, directory, inputs }: BareSite): Promise<ConfigurationDigest> {
  const { initialized, tree, path } = workdir;
  if (initialized?.digest) return initialized.digest;
  const modules = await moduleDirectories(directory, tofu.dataDirectory);
  const used = new Set(modules.values());
  // Without such a file, tofu would plan to destroy what it declares.
  const needed = tree?.outsideLinks?.find(
    (link) =>
      used.has(dirname(join(path, link))) &&
      [CONFIGURATION_FILE, VARIABLES_FILE].some((name) => name.test(basename(link))),
  );
  if (needed) throw new Error(`the link "${needed}" leads outside the module, and tofu would read it`);
  const digest = await digestConfiguration(modules, [...inputs.files.keys()]);
  if (initialized) await workdir.markInitialized({ ...initialized, digest });
  return digest;
}
