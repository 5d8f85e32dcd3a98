import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { namesIn } from '../system/files.ts';

/** The text of every CLI configuration file that tofu might read in that directory. */
export async function readCliConfigs(directory: string, env: Readonly<Record<string, string>>): Promise<string[]> {
  const texts: string[] = [];
  for (const path of await cliConfigFiles(env))
    texts.push(await readFile(resolve(directory, path), 'utf8').catch(() => ''));
  return texts;
}

/** Whether tofu may have been told to run other providers than those of the lock file. */
export async function mayOverrideProviders(directory: string, env: Readonly<Record<string, string>>): Promise<boolean> {
  if (env.TF_REATTACH_PROVIDERS) return true;
  return (await readCliConfigs(directory, env)).some((text) => text.includes('dev_overrides'));
}

/** Every file that tofu might read, whichever of them it prefers. */
async function cliConfigFiles(env: Readonly<Record<string, string>>): Promise<string[]> {
  const chosen = env.TF_CLI_CONFIG_FILE || env.TERRAFORM_CONFIG;
  if (chosen) return [chosen];
  const home = env.HOME || homedir();
  const files = [join(home, '.tofurc'), join(home, '.terraformrc')];
  for (const folder of [join(home, '.terraform.d'), join(env.XDG_CONFIG_HOME || join(home, '.config'), 'opentofu')]) {
    const names = await namesIn(folder).catch(() => []);
    files.push(...names.filter((name) => /^tofurc$|\.tfrc(\.json)?$/.test(name)).map((name) => join(folder, name)));
  }
  return files;
}
