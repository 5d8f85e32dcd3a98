import { symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { namesIn, removeAll } from '../system/files.ts';
import { valuesOf } from './arguments.ts';

// tofu loads these files in order of name, and the last one wins.
const LINK_PREFIX = 'zzz-crossplane-saved-plan-';

/**
 * Before 1.11, tofu refuses -var and -var-file next to a saved plan, yet needs them to decrypt it. This hands them
 * over by the ways that it does accept, and returns the environment to run with.
 */
export async function passVariablesViaEnv(directory: string, variables: string[]): Promise<Record<string, string>> {
  for (const [index, file] of valuesOf(variables, 'var-file').entries()) {
    const name = `${LINK_PREFIX}${String(index).padStart(4, '0')}.auto.tfvars${file.endsWith('.json') ? '.json' : ''}`;
    await symlink(file, join(directory, name));
  }
  const assignments = valuesOf(variables, 'var').map((assignment) => assignment.split(/=(.*)/s));
  return Object.fromEntries(assignments.map(([name, value = '']) => [`TF_VAR_${name}`, value]));
}

export async function removeVariableLinks(directory: string): Promise<void> {
  const links = (await namesIn(directory)).filter((name) => name.startsWith(LINK_PREFIX));
  await Promise.all(links.map((name) => removeAll(join(directory, name))));
}
