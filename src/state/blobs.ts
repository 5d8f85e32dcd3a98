import { randomBytes } from 'node:crypto';
import { pipeline, type Transform } from 'node:stream';
import { createGunzip, createGzip } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { Checksum, type Content } from '../common/content.ts';
import { sha256 } from '../common/digest.ts';
import { hasCode } from '../common/errors.ts';
import { ignoreUnlessOutage, isDenied, type KubeClient } from '../kube/client.ts';
import { type KubeObject, keyOf, type ObjectName } from '../kube/objects.ts';
import { SECRETS, type Secret } from '../kube/resources.ts';
import type { StateFile } from '../runner/protocol/state-files.ts';
import {
  BLOB_LABEL,
  RECORD_LABEL,
  recordId,
  recordSecretName,
  STORE_SECRET_TYPE,
  WORKSPACE_ANNOTATION,
} from './labels.ts';
import type { Blob, NewVersion, Reserve } from './record/record.ts';

const PART_BYTES = 900 * 1024;
const MAX_BLOB_BYTES = 64 * 1024 * 1024;

type Part = Pick<Secret, 'immutable' | 'data'>;

interface PutOptions {
  reserve?: Reserve | undefined;
  sha256?: string;
}

const newId = (): string => randomBytes(6).toString('hex');

/** The UIDs of parts that this process has written, or has read and found right. A part never changes. */
const soundParts = new LRUCache<string, true>({ max: 50_000 });

/** Content of any size for one Workspace, in Secrets that never change. It counts only once the record names it. */
export class Blobs {
  readonly #client: KubeClient;
  readonly #namespace: string;
  readonly #workspace: ObjectName;

  constructor(client: KubeClient, namespace: string, workspace: ObjectName) {
    this.#client = client;
    this.#namespace = namespace;
    this.#workspace = workspace;
  }

  /**
   * If the API server allows no more Secrets, the content goes into `reserve`. With `sha256`, nothing is stored if a
   * file has changed since that was taken.
   */
  async put(content: Content, { reserve, sha256: expected }: PutOptions = {}): Promise<Blob> {
    const checksum = new Checksum();
    const packed = await compress(checksum.through(content));
    if (expected && expected !== checksum.hex) throw new Error('it changed while it was being read');
    const parts = Math.ceil(packed.length / PART_BYTES);
    const blob = { id: newId(), parts, bytes: packed.length, sha256: checksum.hex };
    const partAt = (index: number): Part => ({
      immutable: true,
      data: { part: packed.toString('base64', index * PART_BYTES, (index + 1) * PART_BYTES) },
    });
    try {
      await this.#create(blob, partAt);
      return blob;
    } catch (error) {
      if (!reserve || reserve.parts < parts || !isDenied(error)) throw error;
    }
    for (const [index, name] of this.#namesOf(reserve).entries()) {
      if (index < parts) await this.#client.merge(SECRETS, name, partAt(index));
      else await this.#client.delete(SECRETS, name);
    }
    return { ...blob, id: reserve.id };
  }

  /** Stores a state, and gives the entry that the record needs in order to name it. */
  async putState(tofuWorkspace: string, file: StateFile, reserve?: Reserve): Promise<NewVersion> {
    const { lineage, serial, content, sha256 } = file;
    const savedAt = new Date().toISOString();
    return { tofuWorkspace, lineage, serial, savedAt, blob: await this.put(content, { reserve, sha256 }) };
  }

  /** Stores the content, unless `known` has it already. */
  async keep(content: Buffer, known: Blob | undefined): Promise<Blob> {
    return known?.sha256 === sha256(content) && (await this.isIntact(known)) ? known : this.put(content);
  }

  /** Makes empty Secrets for content that may come to be about twice this size. Filling them counts against no quota. */
  async reserve(bytes: number): Promise<Reserve> {
    const reserve = { id: newId(), parts: Math.floor((2 * bytes) / PART_BYTES) + 1 };
    await this.#create(reserve, () => ({}));
    return reserve;
  }

  async get(blob: Blob): Promise<Buffer> {
    const chunks: Buffer[] = [];
    for await (const chunk of this.read(blob)) chunks.push(chunk);
    return Buffer.concat(chunks);
  }

  /** Damage may show only at the end, so nothing that it gives may be used before then. */
  async *read(blob: Blob): AsyncGenerator<Buffer> {
    const uids: string[] = [];
    const checksum = new Checksum();
    try {
      yield* checksum.through(through(this.#download(blob, uids), createGunzip()));
    } catch (error) {
      if (!hasCode(error, 'Z_DATA_ERROR', 'Z_BUF_ERROR')) throw error;
    }
    if (checksum.hex !== blob.sha256) {
      throw new Error(
        `the Secrets labelled ${BLOB_LABEL}=${blob.id} do not match their checksum; restore them from a backup`,
      );
    }
    for (const uid of uids) soundParts.set(uid, true);
  }

  async *#download(blob: Blob, uids: string[]): AsyncGenerator<Buffer> {
    for (const name of this.#namesOf(blob)) {
      const part = await this.#client.get<Secret>(SECRETS, name);
      if (!part?.data?.part) throw new Error(`Secret ${keyOf(name)} is missing; restore it from a backup`);
      uids.push(part.metadata.uid);
      yield Buffer.from(part.data.part, 'base64');
    }
  }

  /** Whether `get` would succeed. It reads the content only if a part is new to this process. */
  async isIntact(blob: Blob): Promise<boolean> {
    for (const name of this.#namesOf(blob)) {
      const part = await this.#client.get<KubeObject>(SECRETS, name, { metadataOnly: true });
      if (!part) return false;
      if (!soundParts.get(part.metadata.uid))
        return (await Checksum.of(this.read(blob)).catch(ignoreUnlessOutage)) !== undefined;
    }
    return true;
  }

  /** Never fails. What it cannot delete, the collector will. */
  async discard(blob: Reserve): Promise<void> {
    try {
      for (const name of this.#namesOf(blob)) await this.#client.delete(SECRETS, name);
    } catch {
      // The API server is away.
    }
  }

  async #create(blob: Reserve, partAt: (index: number) => Part): Promise<void> {
    const labels = { [RECORD_LABEL]: recordId(this.#workspace), [BLOB_LABEL]: blob.id };
    const annotations = { [WORKSPACE_ANNOTATION]: keyOf(this.#workspace) };
    try {
      for (const [index, name] of this.#namesOf(blob).entries()) {
        const part = { metadata: { ...name, labels, annotations }, type: STORE_SECRET_TYPE, ...partAt(index) };
        const created = await this.#client.create<Secret>(SECRETS, part).catch((error: unknown) => {
          // The name is random, so this is our own request, sent twice over a connection that broke.
          if (!hasCode(error, 409)) throw error;
        });
        if (created?.immutable) soundParts.set(created.metadata.uid, true);
      }
    } catch (error) {
      await this.discard(blob);
      throw error;
    }
  }

  #namesOf({ id, parts }: Reserve): ObjectName[] {
    const prefix = `${recordSecretName(this.#workspace)}-${id}`;
    return Array.from({ length: parts }, (_, index) => ({ namespace: this.#namespace, name: `${prefix}-${index}` }));
  }
}

async function compress(content: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of through(content, createGzip())) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > MAX_BLOB_BYTES)
      throw new Error(
        `it is larger than the limit of ${MAX_BLOB_BYTES >> 20} MiB compressed; give the Workspace a backend`,
      );
  }
  return Buffer.concat(chunks);
}

/** An error of the content ends the transform with it, and so reaches whoever reads that. */
function through(content: AsyncIterable<Buffer>, transform: Transform): AsyncIterable<Buffer> {
  return pipeline(content, transform, () => {});
}
