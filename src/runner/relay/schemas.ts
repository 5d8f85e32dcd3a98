import { randomUUID } from 'node:crypto';
import { mkdir, open, rename, rm, stat, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import { ifPresent, namesIn } from '../system/files.ts';
import type { Plugin } from './plugin.ts';
import { EMPTY_MESSAGE, isSchemaOptional, METHODS, type Protocol } from './protocol.ts';

export interface Schema {
  /** Holds the plugin's reply as it came. */
  file: string;
  protocol: Protocol;
  /** If not, each process of the plugin must be asked for it before anything else. */
  isOptional: boolean;
}

/** tofu's own limit. */
const MAX_SCHEMA_BYTES = 64 << 20;
const MAX_FILES = 1024;
const MAX_STORE_BYTES = 1024 << 20;

/** Providers' schemas on disk, by a hash of their package and its environment. A file's name says all else that is known of it. */
export class SchemaStore {
  readonly #directory: string;

  readonly #lookups = new Map<string, Promise<Schema>>();

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** `start` is called only if the schema is neither there nor being fetched. */
  get(id: string, start: () => Promise<Plugin>): Promise<Schema> {
    const lookup =
      this.#lookups.get(id) ??
      this.#find(id)
        .then((found) => found ?? this.#fetch(id, start))
        .finally(() => this.#lookups.delete(id));
    this.#lookups.set(id, lookup);
    return lookup;
  }

  async #find(id: string): Promise<Schema | undefined> {
    const name = (await namesIn(this.#directory)).find((candidate) => candidate.startsWith(id));
    if (!name) return undefined;
    const file = join(this.#directory, name);
    await utimes(file, new Date(), new Date());
    const [, protocol, need] = name.split('.');
    return { file, protocol: protocol === '6' ? 6 : 5, isOptional: need === 'optional' };
  }

  async #fetch(id: string, start: () => Promise<Plugin>): Promise<Schema> {
    await mkdir(this.#directory, { recursive: true, mode: 0o700 });
    const draft = join(this.#directory, `draft-${randomUUID()}`);
    try {
      const facts = await download(start, draft);
      const file = join(this.#directory, `${id}.${facts.protocol}.${facts.isOptional ? 'optional' : 'required'}`);
      await rename(draft, file);
      await this.#evictAround(file);
      return { file, ...facts };
    } finally {
      await rm(draft, { force: true });
    }
  }

  async #evictAround(kept: string): Promise<void> {
    const files: { path: string; size: number; usedAt: number }[] = [];
    for (const name of await namesIn(this.#directory)) {
      const path = join(this.#directory, name);
      const info = await ifPresent(stat(path));
      if (info) files.push({ path, size: info.size, usedAt: info.mtimeMs });
    }
    let bytes = 0;
    for (const [index, { path, size }] of files.sort((a, b) => b.usedAt - a.usedAt).entries()) {
      bytes += size;
      if (path !== kept && (bytes > MAX_STORE_BYTES || index >= MAX_FILES)) await rm(path, { force: true });
    }
  }
}

async function download(start: () => Promise<Plugin>, path: string): Promise<Omit<Schema, 'file'>> {
  const file = await open(path, 'wx+', 0o600);
  let plugin: Plugin | undefined;
  try {
    plugin = await start();
    let bytes = 0;
    for await (const chunk of plugin.call(METHODS[plugin.protocol].schema, EMPTY_MESSAGE)) {
      bytes += chunk.length;
      if (bytes > MAX_SCHEMA_BYTES) throw new Error(`the schema is over the limit of ${MAX_SCHEMA_BYTES >> 20} MiB`);
      await file.appendFile(chunk);
    }
    // Nothing would ever replace a file that a power cut had left half written.
    await file.sync();
    return { protocol: plugin.protocol, isOptional: await isSchemaOptional(file) };
  } finally {
    await Promise.all([file.close(), plugin?.stop()]);
  }
}
