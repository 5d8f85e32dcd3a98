import { writeFileSync } from 'node:fs';
import { ApiClient } from './api-client.ts';
import type { Sandbox } from './sandbox.ts';

export type Identity = 'admin' | 'provider';

/** All that another process needs in order to use an API server. */
export interface ApiAddress {
  url: string;
  ca: string;
  tokens: Record<Identity, string>;
  auditLog: string;
}

/** Gives clients and kubeconfigs for a running API server. */
export class ApiEndpoint implements ApiAddress {
  readonly url: string;
  readonly ca: string;
  readonly tokens: Record<Identity, string>;
  readonly auditLog: string;
  readonly #sandbox: Sandbox;

  constructor({ url, ca, tokens, auditLog }: ApiAddress, sandbox: Sandbox) {
    this.url = url;
    this.ca = ca;
    this.tokens = tokens;
    this.auditLog = auditLog;
    this.#sandbox = sandbox;
  }

  client(identity: Identity): ApiClient {
    return new ApiClient({ url: this.url, ca: this.ca, token: this.tokens[identity] });
  }

  /** Writes a kubeconfig and returns its path. Another `url` leads through a test's own proxy. */
  writeKubeconfig(identity: Identity, url = this.url): string {
    const path = this.#sandbox.path(`${identity}-${new URL(url).port}.kubeconfig`);
    const cluster = { server: url, 'certificate-authority-data': Buffer.from(this.ca).toString('base64') };
    const kubeconfig = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'local',
      clusters: [{ name: 'local', cluster }],
      users: [{ name: identity, user: { token: this.tokens[identity] } }],
      contexts: [{ name: 'local', context: { cluster: 'local', user: identity } }],
    };
    writeFileSync(path, JSON.stringify(kubeconfig, null, 2), { mode: 0o600 });
    return path;
  }
}
