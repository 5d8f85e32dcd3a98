import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { fingerprint } from '../common/digest.ts';
import { hasCode, messageOf } from '../common/errors.ts';
import { truncate } from '../common/text.ts';
import { isDenied, type KubeClient } from './client.ts';
import { type KubeObject, kubeTime } from './objects.ts';
import { EVENTS } from './resources.ts';

export interface Event {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

export interface EventSubject extends KubeObject {
  apiVersion: string;
  kind: string;
}

export interface EventSource {
  component: string;
  annotations?: Record<string, string>;
}

const MAX_MESSAGE_LENGTH = 1024;
const MAX_REMEMBERED = 4096;
/** As in client-go. */
const BURST = 25;
const REFILL_MS = 5 * 60_000;

/** Writes core/v1 events. One that repeats raises the count of the first. */
export class EventRecorder {
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #recent = new LRUCache<string, { namespace: string; name: string; count: number }>({ max: MAX_REMEMBERED });
  /** For each object and reason, when its allowance of new warnings is whole again. */
  readonly #refilledAt = new LRUCache<string, number>({ max: MAX_REMEMBERED });
  readonly #fallbackNamespace: string;

  /** A namespace that is being deleted takes no events, so those of its objects go to `fallbackNamespace`. */
  constructor(client: KubeClient, log: Logger, fallbackNamespace: string) {
    this.#fallbackNamespace = fallbackNamespace;
    this.#client = client;
    this.#log = log;
  }

  /** Never fails: an event is not worth failing the work that it describes. */
  async record(subject: EventSubject, source: EventSource, event: Event): Promise<void> {
    try {
      await this.#write(subject, source, { ...event, message: truncate(event.message, MAX_MESSAGE_LENGTH) });
    } catch (error) {
      this.#log.debug({ reason: event.reason, problem: messageOf(error) }, 'cannot record an event');
    }
  }

  /** An error whose words differ at each retry would otherwise make a new event every minute. */
  #mayAdd(key: string): boolean {
    const now = performance.now();
    const refilledAt = Math.max(this.#refilledAt.get(key) ?? now, now) + REFILL_MS;
    if (refilledAt - now > BURST * REFILL_MS + 1) return false;
    this.#refilledAt.set(key, refilledAt);
    return true;
  }

  async #write({ apiVersion, kind, metadata }: EventSubject, source: EventSource, event: Event): Promise<void> {
    const namespace = metadata.namespace ?? 'default';
    const identity = fingerprint(metadata.uid, event);
    const now = kubeTime();
    const earlier = this.#recent.get(identity);
    if (earlier) {
      try {
        earlier.count++;
        await this.#client.merge(EVENTS, earlier, { count: earlier.count, lastTimestamp: now });
        return;
      } catch (error) {
        if (!hasCode(error, 404)) throw error;
      }
    }
    if (event.type === 'Warning' && !this.#mayAdd(`${metadata.uid} ${event.reason}`)) return;
    const name = `${metadata.name.slice(0, 200).replace(/[-.]+$/, '')}.${randomBytes(8).toString('hex')}`;
    const { uid, resourceVersion } = metadata;
    const object = {
      ...event,
      metadata: { namespace, name, ...(source.annotations && { annotations: source.annotations }) },
      involvedObject: { apiVersion, kind, namespace: metadata.namespace, name: metadata.name, uid, resourceVersion },
      source: { component: source.component },
      reportingComponent: source.component,
      count: 1,
      firstTimestamp: now,
      lastTimestamp: now,
    };
    const created = await this.#client.create(EVENTS, object).catch((error: unknown) => {
      if (!metadata.deletionTimestamp || !isDenied(error)) throw error;
      // Only an event with these further fields may be in another namespace than its object.
      const more = {
        eventTime: now.replace('Z', '.000000Z'),
        action: event.reason,
        reportingInstance: source.component,
      };
      const elsewhere = { ...object.metadata, namespace: this.#fallbackNamespace };
      return this.#client.create(EVENTS, { ...object, ...more, metadata: elsewhere });
    });
    this.#recent.set(identity, { namespace: created.metadata.namespace ?? namespace, name, count: 1 });
  }
}
