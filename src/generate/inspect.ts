import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { execa } from 'execa';
import { wrapError } from '../common/errors.ts';
import { parseExact, stringifyExact } from '../common/json.ts';
import { CONFIGURATION_FILE } from '../runner/protocol/module.ts';
import { type Binary, findBinaries, isAtLeast, listVersions } from '../runner/tofu/binaries.ts';
import type { Settings } from './settings.ts';
import type { Type } from './types.ts';

// What `tofu show -json -module` says.
export interface Variable {
  /** Absent if it is `any`. */
  type?: Type;
  description?: string;
  default?: unknown;
  required?: boolean;
  sensitive?: boolean;
  ephemeral?: boolean;
  deprecated?: string;
}

export interface ModuleInterface {
  variables?: Record<string, Variable>;
  outputs?: Record<string, { description?: string; sensitive?: boolean }>;
  module_calls?: Record<string, { source?: string }>;
  /** The variables, other than fixed ones, that the source or version of such a call depends on. */
  choosingCode?: string[];
}

export async function findTofu(): Promise<Binary> {
  const installed = await wrapError('generate needs tofu 1.11 or later', () => findBinaries(process.env.PATH ?? ''));
  const tofu = installed.find((each) => isAtLeast(each, '1.11'));
  if (!tofu) throw new Error(`generate needs tofu 1.11 or later, and PATH has ${listVersions(installed)}`);
  return tofu;
}

export async function inspect(
  tofu: Binary,
  root: string,
  { forProvider, fix = {} }: Settings,
): Promise<ModuleInterface> {
  const entrypoint = forProvider?.entrypoint ?? '';
  const directory = join(root, entrypoint);
  const names = await readdir(directory).catch(() => undefined);
  if (!names) throw new Error(entrypoint ? `it has no directory ${entrypoint}` : 'there is no such directory');
  if (!names.some((name) => CONFIGURATION_FILE.test(name))) throw new Error('it has no .tf or .tofu file');
  const fixed = Object.entries(fix).map(([name, value]) => [
    name,
    typeof value === 'string' ? value : stringifyExact(value),
  ]);
  const showWith = (values: string[][]): Promise<ModuleInterface> => show(tofu, directory, [...fixed, ...values]);
  const found = await showWith([]);

  // tofu evaluates only the variables that it needs for the calls, so any other can have any value.
  const chooseCode = async (variables: string[]): Promise<string[]> => {
    const probed = await showWith(variables.map((name) => [name, '?'])).catch(() => undefined);
    if (isDeepStrictEqual(probed?.module_calls, found.module_calls)) return [];
    if (variables.length === 1) return variables;
    const half = variables.length / 2;
    return [...(await chooseCode(variables.slice(0, half))), ...(await chooseCode(variables.slice(half)))];
  };
  const free = Object.keys(found.variables ?? {}).filter((name) => !Object.hasOwn(fix, name));
  return { ...found, choosingCode: found.module_calls && free.length > 0 ? await chooseCode(free) : [] };
}

async function show(tofu: Binary, cwd: string, variables: string[][]): Promise<ModuleInterface> {
  const own = Object.entries(process.env).filter(([name]) => !/^TF_(VAR_|CLI_ARGS)/.test(name));
  const env = Object.fromEntries([...own, ...variables.map(([name, value]) => [`TF_VAR_${name}`, value])]);
  const args = ['show', '-json', '-no-color', '-module=.'];
  const { failed, stdout, stderr } = await execa(tofu.path, args, {
    cwd,
    env,
    extendEnv: false,
    stdin: 'ignore',
    reject: false,
  });
  if (failed) throw new Error(`tofu finds fault with it:\n${stderr.replace(/^.*?(?=^\W*Error: )/ms, '').trim()}`);
  // Warnings can come before the document.
  return (parseExact(stdout.slice(stdout.search(/^\{/m))) as { root_module: ModuleInterface }).root_module;
}
