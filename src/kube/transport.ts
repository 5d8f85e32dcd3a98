import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node';
import { hasCode } from '../common/errors.ts';

export interface Request {
  method: string;
  path: string;
  headers: Record<string, string>;
  body?: string | undefined;
  signal: AbortSignal;
}

const CREDENTIALS_TTL_MS = 10_000;

/**
 * HTTP to the API server. client-node supplies address, certificates and tokens, but on its own it would open a
 * new TLS connection and reread the CA file for every request.
 */
export class Transport {
  readonly #config: KubeConfig;
  readonly #server: URL;
  readonly #protocol: typeof http | typeof https;
  readonly #agent: http.Agent | undefined;
  #credentials: { options: RequestOptions; expiresAt: number } | undefined;

  constructor(config: KubeConfig) {
    const cluster = config.getCurrentCluster();
    if (!cluster) throw new Error('the kubeconfig has no current cluster');
    this.#config = config;
    this.#server = new URL(cluster.server);
    this.#protocol = this.#server.protocol === 'http:' ? http : https;
    // With proxy-url, client-node's own agent does the tunnelling.
    this.#agent = cluster.proxyUrl ? undefined : new this.#protocol.Agent({ keepAlive: true, timeout: 30_000 });
  }

  async send(request: Request): Promise<IncomingMessage> {
    const credentials = await this.#currentCredentials();
    const response = await this.#exchange(request, credentials);
    if (response.statusCode === 401) this.#credentials = undefined;
    return response;
  }

  async #currentCredentials(): Promise<RequestOptions> {
    if (this.#credentials && this.#credentials.expiresAt > performance.now()) return this.#credentials.options;
    // client-go trusts any certificate of the bundle, and Node by default only one that is self-signed.
    const options: RequestOptions = { allowPartialTrustChain: true };
    await this.#config.applyToHTTPSOptions(options);
    if (this.#agent) options.agent = this.#agent;
    this.#credentials = { options, expiresAt: performance.now() + CREDENTIALS_TTL_MS };
    return options;
  }

  #exchange(request: Request, credentials: RequestOptions): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      let answered = false;
      const outgoing = this.#protocol.request(this.#server, {
        ...credentials,
        method: request.method,
        path: this.#server.pathname.replace(/\/$/, '') + request.path,
        headers: { ...credentials.headers, ...request.headers },
        signal: request.signal,
      });
      outgoing.on('response', (response) => {
        answered = true;
        resolve(response);
      });
      outgoing.on('error', (error) => {
        // The server may close an idle connection just as we reuse it.
        const stale = !answered && outgoing.reusedSocket && hasCode(error, 'ECONNRESET', 'EPIPE');
        if (stale) resolve(this.#exchange(request, credentials));
        else reject(error);
      });
      outgoing.end(request.body);
    });
  }
}
