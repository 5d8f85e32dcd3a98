import { randomUUID } from 'node:crypto';
import { mkdir, open, rename, rm, stat, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import { hasCode } from '../../common/errors.ts';
import { ifPresent, namesIn } from '../system/files.ts';
import type { Plugin } from './plugin.ts';
import { EMPTY_MESSAGE, type Protocol, SCHEMA_METHODS, UNIMPLEMENTED } from './protocol.ts';
import { type CutSchema, cutSchema } from './schema-file.ts';

export interface Schema extends CutSchema {
  protocol: Protocol;
}

const PROTOCOLS: Protocol[] = [5, 6];
/** tofu's own limit. */
const MAX_SCHEMA_BYTES = 64 << 20;
const MAX_FILES = 1024;
const MAX_STORE_BYTES = 1024 << 20;

/** Providers' schemas on disk, by a hash of their package and its environment. A file's name ends in its protocol. */
export class SchemaStore {
  readonly #directory: string;
  readonly #lookups = new Map<string, Promise<Protocol>>();

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** The schema, cut to `types`. `start` is called only if it is neither there nor being fetched. */
  async get(id: string, types: ReadonlySet<string>, start: () => Promise<Plugin>): Promise<Schema> {
    const lookup =
      this.#lookups.get(id) ??
      this.#find(id)
        .then((found) => found ?? this.#fetch(id, start))
        .finally(() => this.#lookups.delete(id));
    this.#lookups.set(id, lookup);
    const protocol = await lookup;
    const path = this.#pathOf(id, protocol);
    const file = await open(path);
    try {
      return { protocol, ...(await cutSchema(file, types)) };
    } catch (error) {
      // It is damaged or came with an error, so the next command fetches it again.
      await rm(path, { force: true });
      throw error;
    } finally {
      await file.close();
    }
  }

  #pathOf(id: string, protocol: Protocol): string {
    return join(this.#directory, `${id}.${protocol}`);
  }

  async #find(id: string): Promise<Protocol | undefined> {
    for (const protocol of PROTOCOLS) {
      const touching = utimes(this.#pathOf(id, protocol), new Date(), new Date());
      if (await ifPresent(touching.then(() => true))) return protocol;
    }
    return undefined;
  }

  async #fetch(id: string, start: () => Promise<Plugin>): Promise<Protocol> {
    await mkdir(this.#directory, { recursive: true, mode: 0o700 });
    const draft = join(this.#directory, `draft-${randomUUID()}`);
    try {
      const protocol = await download(start, draft);
      await rename(draft, this.#pathOf(id, protocol));
      await this.#evictAround(this.#pathOf(id, protocol));
      return protocol;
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

async function download(start: () => Promise<Plugin>, path: string): Promise<Protocol> {
  const file = await open(path, 'wx', 0o600);
  const append = async (reply: AsyncIterable<Buffer>): Promise<void> => {
    let bytes = 0;
    for await (const chunk of reply) {
      bytes += chunk.length;
      if (bytes > MAX_SCHEMA_BYTES) throw new Error(`the schema is over the limit of ${MAX_SCHEMA_BYTES >> 20} MiB`);
      await file.appendFile(chunk);
    }
  };
  let plugin: Plugin | undefined;
  try {
    plugin = await start();
    const { schema, identities } = SCHEMA_METHODS[plugin.protocol];
    await append(plugin.call(schema, EMPTY_MESSAGE));
    await append(plugin.call(identities, EMPTY_MESSAGE)).catch((error: unknown) => {
      if (!hasCode(error, UNIMPLEMENTED)) throw error;
      // To tofu, a provider from before identities is the same as one that has none.
      return file.appendFile(EMPTY_MESSAGE);
    });
    // A power cut could otherwise leave a file of the right length with the wrong content.
    await file.sync();
    return plugin.protocol;
  } finally {
    await Promise.all([file.close(), plugin?.stop()]);
  }
}
