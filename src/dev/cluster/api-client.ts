import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';

export interface Metadata {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  deletionTimestamp?: string;
  finalizers?: string[];
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: { apiVersion: string; kind: string; name: string; uid: string; controller?: boolean }[];
}

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: Partial<Metadata> & { name: string };
  [field: string]: unknown;
}

export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** The path of a kind's objects, in one namespace or in all. */
export function collectionPath(apiVersion: string, kind: string, namespace?: string): string {
  const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return `${root}${namespace ? `/namespaces/${namespace}` : ''}/${kind.toLowerCase().replace(/y$/, 'ie')}s`;
}

export function objectPath({ apiVersion, kind, metadata }: Pick<Manifest, 'apiVersion' | 'kind' | 'metadata'>): string {
  return `${collectionPath(apiVersion, kind, metadata.namespace)}/${metadata.name}`;
}

/** A small client that shares no code with the provider's, so that their bugs cannot cancel out. */
export class ApiClient {
  readonly #url: string;
  readonly #token: string;
  readonly #agent: Agent;

  constructor({ url, ca, token }: { url: string; ca: string; token: string }) {
    this.#url = url;
    this.#token = token;
    // With a timeout, the agent drops idle connections before the server does.
    this.#agent = new Agent({ ca, keepAlive: true, timeout: 30_000 });
  }

  async get<T = KubeObject>(path: string): Promise<T> {
    return JSON.parse(await this.text('GET', path));
  }

  /** Like `get`, but a missing object is `undefined`. */
  find<T = KubeObject>(path: string): Promise<T | undefined> {
    return this.get<T>(path).catch(ignoreNotFound);
  }

  async list<T = KubeObject>(path: string): Promise<T[]> {
    return (await this.get<{ items: T[] }>(path)).items;
  }

  async create<T = KubeObject>(manifest: Manifest): Promise<T> {
    const path = collectionPath(manifest.apiVersion, manifest.kind, manifest.metadata.namespace);
    // Strict, so that a misspelt field fails the test instead of being dropped.
    return JSON.parse(await this.text('POST', `${path}?fieldValidation=Strict`, manifest));
  }

  /** A JSON merge patch: `null` removes a field, and a list is replaced whole. */
  async patch<T = KubeObject>(path: string, patch: object | string): Promise<T> {
    return JSON.parse(await this.text('PATCH', `${path}?fieldValidation=Strict`, patch));
  }

  async delete(path: string): Promise<void> {
    await this.text('DELETE', path).catch(ignoreNotFound);
  }

  /** Sends a string body as it is and returns the answer unparsed, for numbers that JSON.parse would round. */
  text(method: string, path: string, body?: object | string): Promise<string> {
    const content = typeof body === 'object' ? JSON.stringify(body) : (body ?? '');
    const headers = {
      // Node sends the body of a DELETE without saying how long it is.
      'content-length': Buffer.byteLength(content),
      authorization: `Bearer ${this.#token}`,
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
    };
    return new Promise((resolve, reject) => {
      request(this.#url + path, { method, headers, agent: this.#agent }, (response) => {
        const status = response.statusCode ?? 0;
        text(response).then((answer) => {
          if (status < 300) resolve(answer);
          else reject(new ApiError(status, `${method} ${path}: ${status} ${answer}`));
        }, reject);
      })
        .on('error', reject)
        .end(content);
    });
  }

  closeConnections(): void {
    this.#agent.destroy();
  }
}

function ignoreNotFound(error: unknown): undefined {
  if (error instanceof ApiError && error.status === 404) return undefined;
  throw error;
}
