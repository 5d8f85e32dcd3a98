import { randomUUID } from 'node:crypto';
import { lstat, lutimes, mkdir, open, rename, rm, symlink, utimes } from 'node:fs/promises';
import { join } from 'node:path';
import { hasCode } from '../../common/errors.ts';
import { ifPresent, namesIn } from '../system/files.ts';
import type { Plugin } from './plugin.ts';
import { EMPTY_MESSAGE, type Protocol, SCHEMA_METHODS, UNIMPLEMENTED } from './protocol.ts';
import { type CutSchema, cutSchema, digestOfSchema } from './schema-file.ts';

export interface Schema extends CutSchema {
  protocol: Protocol;
}

const PROTOCOLS: Protocol[] = [5, 6];
/** tofu's own limit. */
const MAX_SCHEMA_BYTES = 64 << 20;
const MAX_FILES = 16_384;
const MAX_STORE_BYTES = 256 << 20;

/**
 * Providers' schemas on disk. Each is a file named by its content. Each package and environment has a link to one,
 * named by its `id` and protocol, since a thousand Workspaces can have as many environments and the same schema.
 */
export class SchemaStore {
  readonly #directory: string;

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** The schema, cut to `types`. `start` is called only if it is not there. */
  async get(id: string, types: ReadonlySet<string>, start: () => Promise<Plugin>): Promise<Schema> {
    const protocol = (await this.#find(id)) ?? (await this.#fetch(id, start));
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
      const [path, now] = [this.#pathOf(id, protocol), new Date()];
      const touching = Promise.all([utimes(path, now, now), lutimes(path, now, now)]);
      if (await ifPresent(touching)) return protocol;
    }
    return undefined;
  }

  async #fetch(id: string, start: () => Promise<Plugin>): Promise<Protocol> {
    await mkdir(this.#directory, { recursive: true, mode: 0o700 });
    const draft = join(this.#directory, `draft-${randomUUID()}`);
    try {
      const { protocol, digest } = await download(start, draft);
      const [file, link] = [join(this.#directory, digest), this.#pathOf(id, protocol)];
      await rename(draft, file);
      await symlink(digest, draft);
      await rename(draft, link);
      await this.#evictAround([file, link]);
      return protocol;
    } finally {
      await rm(draft, { force: true });
    }
  }

  async #evictAround(kept: string[]): Promise<void> {
    const files: { path: string; size: number; usedAt: number }[] = [];
    for (const name of await namesIn(this.#directory)) {
      const path = join(this.#directory, name);
      const info = await ifPresent(lstat(path));
      if (info) files.push({ path, size: info.size, usedAt: info.mtimeMs });
    }
    let bytes = 0;
    for (const [index, { path, size }] of files.sort((a, b) => b.usedAt - a.usedAt).entries()) {
      bytes += size;
      if (!kept.includes(path) && (bytes > MAX_STORE_BYTES || index >= MAX_FILES)) await rm(path, { force: true });
    }
  }
}

async function download(start: () => Promise<Plugin>, path: string): Promise<{ protocol: Protocol; digest: string }> {
  const file = await open(path, 'wx+', 0o600);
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
    return { protocol: plugin.protocol, digest: await digestOfSchema(file) };
  } finally {
    await Promise.all([file.close(), plugin?.stop()]);
  }
}
