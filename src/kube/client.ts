import type { IncomingMessage } from 'node:http';
import { setTimeout as delay } from 'node:timers/promises';
import type { KubeConfig } from '@kubernetes/client-node';
import { findCause, hasCode, messageOf } from '../common/errors.ts';
import { parseExact, stringifyExact } from '../common/json.ts';
import { type KubeObject, keyOf, type Metadata, type ObjectName } from './objects.ts';
import { type Resource, SECRETS } from './resources.ts';
import { type Request, Transport } from './transport.ts';

/** A request that failed. `code` is the HTTP status, or 0 if there was no answer. */
export class ApiError extends Error {
  readonly code: number;

  constructor(code: number, message: string) {
    super(message);
    this.code = code;
  }
}

export interface Selection {
  namespace?: string | undefined;
  labelSelector?: string | undefined;
  fieldSelector?: string | undefined;
  /** Leaves the content of the objects on the server. */
  metadataOnly?: boolean;
}

export interface Page<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

export type Draft<T> = Omit<T, 'metadata'> & { metadata: ObjectName & Partial<Metadata> };

interface WriteOptions {
  /** A field that the kind does not have is an error, and is not dropped. */
  strict?: boolean;
  /** The API server validates and admits the write, and stores nothing. */
  dryRun?: boolean;
}

export interface ClientOptions {
  userAgent: string;
  /** Who is recorded as the owner of written fields. By default the API server takes it from the user agent. */
  fieldManager?: string;
  timeoutMs?: number;
  /** Told of each response, or of its absence with code 0. */
  onResponse?: (method: string, code: number) => void;
}

const JSON_TYPE = 'application/json';
const PAGE_SIZE = 250;
/** Anyone can fill a page with objects of a megabyte each. It is then asked for again with fewer. */
const MAX_PAGE_BYTES = 8 << 20;
const MAX_ATTEMPTS = 6;

/** Plain objects in and out: client-node's models would drop unknown fields and round large numbers. */
export class KubeClient {
  readonly #transport: Transport;
  readonly #options: ClientOptions;

  constructor(config: KubeConfig, options: ClientOptions) {
    this.#transport = new Transport(config);
    this.#options = options;
  }

  get fieldManager(): string {
    return this.#options.fieldManager ?? this.#options.userAgent.replace(/\/.*/, '');
  }

  /** Undefined only when the API server says that there is no such object. */
  async get<T>(
    resource: Resource,
    name: ObjectName,
    part: Pick<Selection, 'metadataOnly'> = {},
  ): Promise<T | undefined> {
    try {
      const headers = { accept: accepted(part, 'PartialObjectMetadata') };
      return await this.#call<T>('GET', objectPath(resource, name), undefined, headers);
    } catch (error) {
      if (hasCode(error, 404)) return undefined;
      throw error;
    }
  }

  /** Whether the kind is installed. Anyone may ask this. */
  async serves({ apiVersion, plural }: Resource): Promise<boolean> {
    try {
      const { resources } = await this.#call<{ resources: { name: string }[] }>('GET', groupPath(apiVersion));
      return resources.some(({ name }) => name === plural);
    } catch (error) {
      if (hasCode(error, 404)) return false;
      throw error;
    }
  }

  async *pages<T>(resource: Resource, selection: Selection): AsyncGenerator<Page<T>> {
    const headers = { accept: accepted(selection, 'PartialObjectMetadataList') };
    let next: string | undefined;
    let limit = PAGE_SIZE;
    for (;;) {
      const path = selectionPath(resource, selection, { limit: String(limit), continue: next });
      const page = await this.#call<Page<T>>(
        'GET',
        path,
        undefined,
        headers,
        limit > 1 ? MAX_PAGE_BYTES : undefined,
      ).catch(unlessTooLarge);
      if (!page) {
        limit = Math.ceil(limit / 4);
        continue;
      }
      yield { ...page, items: page.items ?? [] };
      next = page.metadata.continue;
      if (!next) return;
      limit = Math.min(Math.ceil(limit * 1.25), PAGE_SIZE);
    }
  }

  async list<T>(resource: Resource, selection: Selection = {}): Promise<T[]> {
    const items: T[] = [];
    for await (const page of this.pages<T>(resource, selection)) items.push(...page.items);
    return items;
  }

  create<T extends KubeObject>(resource: Resource, object: Draft<T>, options: WriteOptions = {}): Promise<T> {
    const path = collectionPath(resource, object.metadata.namespace) + queryOf(options);
    return this.#call('POST', path, typed(resource, object));
  }

  /** Fails with 409 if the object has changed since its resourceVersion. */
  replace<T extends KubeObject>(resource: Resource, object: T): Promise<T> {
    return this.#call('PUT', objectPath(resource, object.metadata), typed(resource, object));
  }

  /** Sets the whole status, or fails with 409 if the object has changed since its resourceVersion. */
  replaceStatus<T extends KubeObject>(resource: Resource, { metadata }: T, status: unknown): Promise<T> {
    // A merge patch would read a null inside the status as "remove".
    const operations = [
      { op: 'replace', path: '/metadata/resourceVersion', value: metadata.resourceVersion },
      { op: 'add', path: '/status', value: status },
    ];
    const headers = { 'content-type': 'application/json-patch+json' };
    return this.#call('PATCH', `${objectPath(resource, metadata)}/status`, operations, headers);
  }

  merge<T>(resource: Resource, name: ObjectName, patch: object, options: WriteOptions = {}): Promise<T> {
    return this.#call('PATCH', objectPath(resource, name) + queryOf(options), patch, {
      'content-type': 'application/merge-patch+json',
    });
  }

  /** Succeeds if the object is already gone. With a resourceVersion, fails with 409 if it has changed. */
  async delete(resource: Resource, object: ObjectName & { resourceVersion?: string | undefined }): Promise<void> {
    try {
      const preconditions = { resourceVersion: object.resourceVersion };
      await this.#call('DELETE', objectPath(resource, object), { preconditions });
    } catch (error) {
      if (!hasCode(error, 404)) throw error;
    }
  }

  /** The stream of a watch, one JSON event a line. */
  watch(
    resource: Resource,
    selection: Selection,
    from: { resourceVersion: string; timeoutSeconds: string },
    signal: AbortSignal,
  ): Promise<IncomingMessage> {
    const path = selectionPath(resource, selection, { ...from, watch: 'true', allowWatchBookmarks: 'true' });
    const headers = { accept: accepted(selection, 'PartialObjectMetadata') };
    return this.#open({ method: 'GET', path, headers, signal });
  }

  async #call<T>(
    method: string,
    path: string,
    body?: unknown,
    headers?: Record<string, string>,
    maxBytes?: number,
  ): Promise<T> {
    const timeoutMs = this.#options.timeoutMs ?? 30_000;
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), timeoutMs);
    try {
      const content = body === undefined ? undefined : stringifyExact(body);
      const request = { method, path: this.#withFieldManager(method, path), body: content, signal: deadline.signal };
      const length = { 'content-length': String(Buffer.byteLength(content ?? '')) };
      const response = await this.#open({ ...request, headers: { 'content-type': JSON_TYPE, ...length, ...headers } });
      return parseExact(await textOf(response, maxBytes)) as T;
    } catch (cause) {
      if (cause instanceof ApiError || cause instanceof TooLarge) throw cause;
      const reason = deadline.signal.aborted ? `no answer in ${timeoutMs / 1000}s` : messageOf(cause);
      throw new ApiError(0, `cannot reach the API server: ${reason}`);
    } finally {
      clearTimeout(timer);
    }
  }

  #withFieldManager(method: string, path: string): string {
    const { fieldManager } = this.#options;
    if (!fieldManager || !['POST', 'PUT', 'PATCH'].includes(method)) return path;
    return `${path}${path.includes('?') ? '&' : '?'}${new URLSearchParams({ fieldManager })}`;
  }

  async #open(request: Request): Promise<IncomingMessage> {
    const headers = { accept: JSON_TYPE, 'user-agent': this.#options.userAgent, ...request.headers };
    for (let attempt = 1; ; attempt++) {
      const response = await this.#transport.send({ ...request, headers }).catch((error: unknown) => {
        if (!request.signal.aborted) this.#options.onResponse?.(request.method, 0);
        throw error;
      });
      const code = response.statusCode ?? 0;
      this.#options.onResponse?.(request.method, code);
      if (code >= 200 && code < 300) return response;
      const body = await textOf(response);
      if (code !== 429 || attempt === MAX_ATTEMPTS) throw new ApiError(code, refusalMessage(code, body));
      const seconds = Math.min(Number(response.headers['retry-after']) || 1, 5);
      await delay(seconds * 1000, undefined, { signal: request.signal });
    }
  }
}

/** The metadata of the Secrets with those labels. */
export function listSecrets(client: KubeClient, namespace: string, labelSelector: string): Promise<KubeObject[]> {
  return client.list(SECRETS, { namespace, labelSelector, metadataOnly: true });
}

/** Whether trying again may help. A server that has just started refuses everyone until it has loaded its roles. */
export function isOutage(error: unknown): boolean {
  const refusal = findCause(error, ApiError);
  if (!refusal) return false;
  return (
    [0, 401, 409, 429].includes(refusal.code) ||
    refusal.code >= 500 ||
    (refusal.code === 403 && /cannot \w+ resource/.test(refusal.message))
  );
}

/** For a `catch` where the caller can do without the result, unless trying again may give it. */
export function ignoreUnlessOutage(error: unknown): undefined {
  if (isOutage(error)) throw error;
  return undefined;
}

/** A quota, an admission rule or a namespace that is being deleted forbids the request, although our role allows it. */
export function isDenied(error: unknown): boolean {
  return findCause(error, ApiError)?.code === 403 && !isOutage(error);
}

/** Repeats a read-then-write for as long as another writer comes between the two. */
export async function retryOnConflict<T>(work: (attempt: number) => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work(attempt);
    } catch (error) {
      if (!hasCode(error, 409) || attempt === MAX_ATTEMPTS) throw error;
      await delay(Math.random() * 20 * attempt);
    }
  }
}

class TooLarge extends Error {}

function unlessTooLarge(error: unknown): undefined {
  if (!(error instanceof TooLarge)) throw error;
}

async function textOf(response: IncomingMessage, maxBytes = Number.POSITIVE_INFINITY): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > maxBytes) throw new TooLarge();
  }
  return Buffer.concat(chunks).toString();
}

function refusalMessage(code: number, body: string): string {
  try {
    const { message } = JSON.parse(body) as { message?: string };
    if (message) return message;
  } catch {
    // A proxy in front of the API server answers in plain text.
  }
  return `the API server answered ${code}: ${body.trim().slice(0, 200)}`;
}

function typed({ apiVersion, kind }: Resource, object: object): object {
  return { apiVersion, kind, ...object };
}

function queryOf({ strict, dryRun }: WriteOptions): string {
  const query = [strict && 'fieldValidation=Strict', dryRun && 'dryRun=All'].filter(Boolean).join('&');
  return query && `?${query}`;
}

function accepted({ metadataOnly }: Selection, as: string): string {
  return metadataOnly ? `${JSON_TYPE};as=${as};g=meta.k8s.io;v=v1` : JSON_TYPE;
}

function groupPath(apiVersion: string): string {
  return apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
}

function collectionPath({ apiVersion, plural }: Resource, namespace: string | undefined): string {
  const root = groupPath(apiVersion);
  return namespace === undefined ? `${root}/${plural}` : `${root}/namespaces/${segment(namespace)}/${plural}`;
}

function objectPath(resource: Resource, name: ObjectName): string {
  try {
    return `${collectionPath(resource, name.namespace)}/${segment(name.name)}`;
  } catch (cause) {
    throw new Error(`${resource.kind} "${keyOf(name)}": ${messageOf(cause)}`, { cause });
  }
}

/** Names come from users, and these would lead to another path. */
function segment(name: string): string {
  if (/^\.{0,2}$|[/%]/.test(name)) throw new Error(`"${name}" is not a valid name or namespace`);
  return encodeURIComponent(name);
}

function selectionPath(resource: Resource, selection: Selection, more: Record<string, string | undefined>): string {
  const { namespace, labelSelector, fieldSelector } = selection;
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries({ labelSelector, fieldSelector, ...more })) {
    if (value) query.set(name, value);
  }
  return `${collectionPath(resource, namespace)}?${query}`;
}
