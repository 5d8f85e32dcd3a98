import { mkdtemp, readFile, symlink } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { findCause } from '../../common/errors.ts';
import { CONFIGURATION_FILE } from '../protocol/module.ts';
import { namesIn, replaceFile } from '../system/files.ts';
import { type Diagnostic, matchesDiagnostic, TofuError } from './diagnostics.ts';

// A module's say in which tofu runs it.

const REFUSAL = /^(Unsupported \w+ Core version|Incompatible module)/;
/** The `language` block came with 1.12. */
const UNKNOWN_LANGUAGE = /^(Unsupported block type|Extraneous JSON object property): .*"language"/;
const COMMENT = /\/\*.*?(?:\*\/|$)|(?:#|\/\/)[^\n]*/gs;
export const VERSION_OVERRIDE_FILE = 'zzz-crossplane-version_override.tf.json';

/** One `required_version` that a tofu does not meet. */
export interface Requirement {
  file: string;
  constraint: string;
}

export function refusesVersion(error: unknown): boolean {
  return matchesDiagnostic(error, REFUSAL) || matchesDiagnostic(error, UNKNOWN_LANGUAGE);
}

/** `directory` is where the command ran. */
export function unmetRequirements(error: unknown, directory: string): Requirement[] {
  const refusals = findCause(error, TofuError)?.diagnostics.filter(({ summary }) => REFUSAL.test(summary)) ?? [];
  return refusals.map(({ range, snippet }: Diagnostic) => ({
    file: resolve(directory, range?.filename ?? ''),
    constraint: snippet?.code?.match(/required_version"?\s*[=:]\s*"([^"]*)"/)?.[1] ?? '',
  }));
}

/** Replaces the requirements of the module that has this one. Returns the file that does so. */
export async function overrideRequirement({ file }: Requirement, version: string): Promise<string> {
  const path = join(dirname(file), VERSION_OVERRIDE_FILE);
  await replaceFile(path, JSON.stringify({ terraform: { required_version: version } }));
  return path;
}

/**
 * From 1.12 on, tofu heeds `required_version` only in .tofu files. So the .tf files that have one are linked under such
 * names into one directory, which `load` has tofu read. An unmet requirement is then the only error that it reports.
 */
export async function ignoredRequirements(
  modules: Iterable<string>,
  scratch: string,
  load: (directory: string) => Promise<unknown>,
): Promise<Requirement[]> {
  const files: string[] = [];
  for (const module of new Set(modules)) files.push(...(await filesWithRequirement(module)));
  if (files.length === 0) return [];
  const directory = await mkdtemp(join(scratch, 'versions-'));
  const links = new Map(
    files.map((file, n) => [join(directory, `${n}.tofu${file.endsWith('.json') ? '.json' : ''}`), file]),
  );
  for (const [link, file] of links) await symlink(file, link);
  // A syntax error ends the command before it could fetch a module or look for a provider.
  await replaceFile(join(directory, 'stop.tofu'), '}');
  try {
    await load(directory);
    return [];
  } catch (error) {
    if (!(error instanceof TofuError)) throw error;
    return unmetRequirements(error, directory).map(({ file, constraint }) => ({
      file: links.get(file) ?? file,
      constraint,
    }));
  }
}

async function filesWithRequirement(module: string): Promise<string[]> {
  const names = new Set((await namesIn(module)).filter((name) => CONFIGURATION_FILE.test(name)).sort());
  const files: string[] = [];
  /** Its requirement replaces those of all other files. */
  let override: string | undefined;
  for (const name of names) {
    const twin = name.replace(/\.tf(\.json)?$/, '.tofu$1');
    // tofu has checked a .tofu file itself, and does not read the .tf file of the same name.
    if (names.has(twin)) continue;
    const path = join(module, name);
    const text = await readFile(path, 'utf8').catch(() => '');
    if (text.includes('required_version')) files.push(path);
    if (/(^|_)override\.tf(\.json)?$/.test(name) && /required_version"?\s*[=:]/.test(text.replace(COMMENT, '')))
      override = path;
  }
  return override ? [override] : files;
}
