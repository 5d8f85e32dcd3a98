import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type Json, leavesOf } from '../common/json.ts';
import { asPlainUtf8 } from '../common/text.ts';
import { CONFIGURATION_FILE } from '../runner/protocol/module.ts';
import { LOCK_FILE } from '../runner/tofu/lock-file.ts';
import type { ModuleInterface } from './inspect.ts';

/** With the rest of the Composition, it has to fit into the annotation in which `kubectl apply` keeps a copy. */
const MAX_BYTES = 150_000;
const READS_FILES = /\b(templatefile|file[a-z0-9]*)\(\s*("|\w+[.(]).*|\bpath\.(module|root)\b/;
/** tofu reads these too, and not as a part of one file. */
const SPECIAL_FILE =
  /\.(tofu|tf\.json|tofu\.json|auto\.tfvars(\.json)?)$|^terraform\.tfvars(\.json)?$|(^|_)override\.tf$/;

/** The .tf files of a directory as one text, if that is the same module. */
export async function asInline(
  directory: string,
  { variables = {}, module_calls = {} }: ModuleInterface,
): Promise<{ location: { source: 'Inline'; module: string }; notes: string[] }> {
  const names = (await readdir(directory)).sort();
  const special = names.find((name) => SPECIAL_FILE.test(name));
  if (special) throw needsAddress(`it has the file ${special}`);
  const child = Object.values(module_calls).find(({ source = '' }) => source.startsWith('.'));
  if (child) throw needsAddress(`it calls the module ${child.source}`);
  for (const [name, { sensitive, default: value = null }] of Object.entries(variables))
    if (sensitive && leavesOf(value as Json).some(Boolean))
      throw needsAddress(`its sensitive variable ${name} has a default`);

  const files = names.filter((name) => CONFIGURATION_FILE.test(name)).map((name) => readFile(join(directory, name)));
  const module = (await Promise.all(files))
    .map((content) => `${asPlainUtf8(content).toString().replaceAll('\r\n', '\n').trimEnd()}\n`)
    .join('\n');
  const reading = module.match(READS_FILES)?.[0];
  if (reading) throw needsAddress(`it may read other files, by ${reading}`);
  if (Buffer.byteLength(module) > MAX_BYTES) throw needsAddress(`it has more than ${MAX_BYTES / 1000} kB`);
  const notes = names.includes(LOCK_FILE)
    ? [`Only the .tf files are copied. For ${LOCK_FILE} to count, give --address.`]
    : [];
  return { location: { source: 'Inline', module }, notes };
}

export function needsAddress(why: string): Error {
  return new Error(
    `${why}, so it cannot be copied into the Composition. Say where the cluster gets it, with --address`,
  );
}
