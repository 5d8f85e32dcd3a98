import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { isValid, type Validation } from './protocol.ts';

const MAX_BYTES = 8 << 20;
/** About what an entry takes beside its reply. */
const ENTRY_BYTES = 160;

export interface ValidationCall {
  /** Hash of all that the reply can depend on, other than the call. */
  scope: string;
  kind: Validation;
  method: string;
  request: Buffer;
}

/** What unconfigured plugins have found valid. Replies can hold credentials, so they stay in memory. */
export class Validations {
  /** As text, since a small Buffer pins a whole slab. */
  readonly #replies = new LRUCache<string, string>({ maxSize: MAX_BYTES });

  async get({ scope, kind, method, request }: ValidationCall, ask: () => Promise<Buffer>): Promise<Buffer> {
    const key = createHash('sha256').update(`${scope} ${method} `).update(request).digest('base64');
    const known = this.#replies.get(key);
    if (known !== undefined) return Buffer.from(known, 'latin1');
    const reply = await ask();
    if (isValid(kind, reply)) this.#replies.set(key, reply.toString('latin1'), { size: reply.length + ENTRY_BYTES });
    return reply;
  }
}
