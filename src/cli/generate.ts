import { existsSync } from 'node:fs';
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { wrapError } from '../common/errors.ts';
import { isJsonObject } from '../common/json.ts';
import { asPlainUtf8 } from '../common/text.ts';
import { changesBetween } from '../generate/compatibility.ts';
import type { Definition } from '../generate/definition.ts';
import { DEFINITION_FILE, documentsOf, filesOf, HEADER } from '../generate/documents.ts';
import { type Module, readAddress, readDirectory } from '../generate/module.ts';
import { type Settings, settingsOf } from '../generate/settings.ts';
import { asYaml } from '../generate/yaml.ts';
import { ifPresent } from '../runner/system/files.ts';
import { Reported, whenInterrupted } from './exit.ts';
import { nameOfInput, readInput, readManifests } from './manifests.ts';
import { styled, type Terminal } from './terminal.ts';
import { parseYaml } from './yaml.ts';

export interface GenerateOptions {
  settings?: string;
  group?: string;
  kind?: string;
  address?: string;
  out?: string;
  check?: string;
}

export async function generate(
  terminal: Terminal,
  argument: string | undefined,
  options: GenerateOptions,
): Promise<void> {
  const { settings: file, out, check, ...flags } = options;
  if (!file && /\.ya?ml$/.test(argument ?? ''))
    throw new Error(`${argument} is no module; give a settings file with -f`);
  const given = {
    ...(file && (await readSettings(file))),
    ...(argument !== undefined && { module: argument, address: undefined }),
    ...flags,
  };
  const settings = await wrapError(file ? `the settings in ${nameOfInput(file)}` : 'the settings', async () =>
    settingsOf(given),
  );
  const base = file && argument === undefined ? dirname(file) : '.';
  const module = await wrapError(`cannot read the module ${settings.module}`, () => readModule(settings, base));
  const nulls = Object.keys(settings.fix ?? {}).filter((name) => settings.fix?.[name] === null);
  terminal.note(
    ...module.notes,
    ...nulls.map((name) => `${name} is fixed as null. To keep its default, put it in hide.`),
  );
  const documents = documentsOf(module, settings);

  if (check) await compare(terminal, check, documents.definition);
  if (out) {
    await wrapError(`cannot write to ${out}`, async () => {
      await requireNoOtherKind(out, documents.definition);
      await writeAll(out, filesOf(documents));
    });
    terminal.note(`Wrote the API to ${join(out, 'apis')}, and an example to ${join(out, 'examples')}.`);
  } else if (!check)
    terminal.printFile(Buffer.from(HEADER + [documents.definition, documents.composition].map(asYaml).join('---\n')));
}

async function readSettings(file: string): Promise<object> {
  const [settings, ...more] = parseYaml(asPlainUtf8(await readInput(file)).toString(), nameOfInput(file), '1.2').filter(
    (each) => each !== null,
  );
  if (!isJsonObject(settings) || more.length > 0)
    throw new Error(`${nameOfInput(file)} must be one YAML document with settings`);
  // A key with nothing but comments under it.
  return Object.fromEntries(
    Object.entries(settings).map(([key, value]) => [key, value ?? (key === 'expose' ? [] : undefined)]),
  );
}

function readModule(settings: Settings, base: string): Promise<Module> {
  const directory = resolve(base, settings.module);
  const isPath = /^[./]|^[^/:]+$/.test(settings.module) || existsSync(directory);
  if (isPath) return readDirectory(directory, settings);
  const stop = new AbortController();
  const reading = readAddress(settings, stop.signal);
  whenInterrupted(async () => {
    stop.abort();
    await reading.catch(() => {});
  });
  return reading;
}

async function compare(terminal: Terminal, path: string, definition: Definition): Promise<void> {
  if (path !== '-' && !existsSync(path))
    throw new Error(`there is no ${path} to compare with; leave out --check the first time`);
  const all = (await readManifests([path])).filter(({ kind }) => kind === definition.kind);
  const earlier = all.length === 1 ? all[0] : all.find(({ metadata }) => metadata.name === definition.metadata.name);
  if (!earlier) throw new Error(`${nameOfInput(path)} has no XRD named ${definition.metadata.name}`);
  const changes = changesBetween(earlier as unknown as Definition, definition);
  const isBroken = changes.some(({ isBreaking }) => isBreaking);
  terminal.print([
    ...changes.map(({ isBreaking, text }) => [isBreaking ? styled('red', 'Breaks: ') : 'Keeps:  ', text]),
    isBroken ? 'This breaks the API.' : 'This keeps the API.',
  ]);
  if (isBroken) throw new Reported();
}

/** Under GitOps, an XRD that is overwritten by another could be pruned. */
async function requireNoOtherKind(directory: string, { metadata }: Definition): Promise<void> {
  const path = join(directory, DEFINITION_FILE);
  const [earlier] = existsSync(path) ? await readManifests([path]) : [];
  if (earlier && earlier.metadata.name !== metadata.name)
    throw new Error(`it has the API ${earlier.metadata.name}; give each kind a directory of its own`);
}

/** All of the files or none. */
async function writeAll(directory: string, files: Record<string, string>): Promise<void> {
  const entries = Object.entries(files).map(([name, text]) => ({ path: join(directory, name), text }));
  for (const { path } of entries) {
    const present = await ifPresent(readFile(path));
    if (present && !asPlainUtf8(present).toString().startsWith(HEADER.trim()))
      throw new Error(`${path} is there, and was not generated`);
  }
  const made: string[] = [];
  try {
    for (const { path, text } of entries) {
      made.push((await mkdir(dirname(path), { recursive: true })) ?? `${path}.new`);
      await writeFile(`${path}.new`, text);
    }
  } catch (error) {
    for (const path of made) await rm(path, { recursive: true, force: true });
    throw error;
  }
  for (const { path } of entries) await rename(`${path}.new`, path);
}
