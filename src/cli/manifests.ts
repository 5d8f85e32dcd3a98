import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { FAMILIES, PLAN_POLICY } from '../api/kinds.ts';
import { wrapError } from '../common/errors.ts';
import { isJsonObject, type Json } from '../common/json.ts';
import { asPlainUtf8 } from '../common/text.ts';
import { parseYaml } from './yaml.ts';

const KINDS = [
  PLAN_POLICY,
  ...Object.values(FAMILIES).flatMap(({ workspace, usage, configs }) => [workspace, usage, ...configs]),
];

/** An object in a file. Only the API server knows whether the rest of it is valid. */
export interface Manifest {
  /** The file, for messages. */
  source: string;
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; labels?: Record<string, string>; annotations?: Record<string, string> };
  spec?: Json;
}

/** Each path is a file, a directory with all that is under it, or - for standard input. */
export async function readManifests(paths: string[]): Promise<Manifest[]> {
  const manifests: Manifest[] = [];
  for (const path of paths)
    for (const file of await wrapError(`cannot read ${path}`, () => filesAt(path)))
      manifests.push(...parseManifests(asPlainUtf8(await readInput(file)).toString(), nameOfInput(file)));
  // A pipe from a command that has failed must not pass for "no changes".
  if (manifests.length === 0) throw new Error(`${paths.map(nameOfInput).join(' and ')} has no objects`);
  return manifests;
}

export function readInput(path: string): Promise<Buffer> {
  return wrapError(`cannot read ${nameOfInput(path)}`, () => (path === '-' ? buffer(process.stdin) : readFile(path)));
}

export function nameOfInput(path: string): string {
  return path === '-' ? 'standard input' : path;
}

async function filesAt(path: string): Promise<string[]> {
  if (path === '-' || !(await stat(path)).isDirectory()) return [path];
  const names = (await readdir(path, { recursive: true })).filter(
    (name) => /\.(ya?ml|json)$/.test(name) && !/(^|\/)(\.|kustomization\.)/.test(name),
  );
  return names.sort().map((name) => join(path, name));
}

export function parseManifests(text: string, source: string): Manifest[] {
  return parseYaml(text, source, '1.1').flatMap((value, index) =>
    value === null ? [] : objectsIn(value, source, `document ${index + 1} of ${source}`),
  );
}

function objectsIn(value: Json, source: string, place: string): Manifest[] {
  const { apiVersion, kind, metadata, spec, items } = isJsonObject(value) ? value : ({} as Record<string, Json>);
  if (typeof apiVersion !== 'string' || typeof kind !== 'string')
    throw new Error(`${place} is no Kubernetes object: it needs apiVersion and kind`);
  if (kind.endsWith('List') && Array.isArray(items))
    return items.flatMap((item) => objectsIn(item, source, `an item in ${place}`));
  // Or a mistyped object would be passed over like one of another project.
  if (
    /^opentofu\.(m\.)?upbound\./.test(apiVersion) &&
    !KINDS.some((each) => each.apiVersion === apiVersion && each.kind === kind)
  )
    throw new Error(`${place} is a ${kind} of ${apiVersion}, and there is no such kind`);
  const named = {
    ...(isJsonObject(metadata) && metadata),
    name: isJsonObject(metadata) && typeof metadata.name === 'string' ? metadata.name : '',
  };
  return [{ source, apiVersion, kind, metadata: named, spec }];
}
