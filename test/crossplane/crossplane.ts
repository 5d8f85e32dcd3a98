import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import type { Daemon } from '../../src/dev/cluster/daemon.ts';
import { isListening } from '../servers/listening.ts';
import { decodeSecret, eventually, providerNamespace, type TestCluster } from '../support/index.ts';
import { findPrograms } from './programs.ts';

const { crossplane, crossplaneManifests } = findPrograms('crossplane', 'crossplaneManifests');
const WEBHOOK_PORT = 9443;
/** The RBAC manager's, and the original provider's. Neither can be moved. */
const FIXED_METRICS_PORT = 8080;

/** Crossplane's core and RBAC manager as plain processes. Both act as the cluster's admin. */
export class Crossplane {
  readonly #cluster: TestCluster;
  #core: Daemon | undefined;
  #rbacManager: Daemon | undefined;

  constructor(cluster: TestCluster) {
    this.#cluster = cluster;
  }

  /** Valid for `localhost`, so the functions can serve with it too. */
  get serverCertificates(): string {
    return this.#cluster.sandbox.path('tls-server');
  }

  /** Does what the chart's init container does, with no managed resource activated. */
  async install(): Promise<void> {
    const { api, sandbox } = this.#cluster;
    const env = {
      ...this.#env,
      CRDS_PATH: join(crossplaneManifests, 'crds'),
      WEBHOOK_CONFIGS_PATH: join(crossplaneManifests, 'webhookconfigurations'),
      WEBHOOK_SERVICE_NAME: 'localhost',
      WEBHOOK_SERVICE_NAMESPACE: providerNamespace,
      WEBHOOK_SERVICE_PORT: String(WEBHOOK_PORT),
      TLS_CA_SECRET_NAME: 'crossplane-root-ca',
      TLS_SERVER_SECRET_NAME: 'tls-server',
      TLS_CLIENT_SECRET_NAME: 'tls-client',
    };
    // It can outrun its own CRDs, and counts on being restarted.
    await eventually(() => execa(crossplane, ['core', 'init'], { env, extendEnv: false }));
    await api.create({
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: { name: 'crossplane', namespace: providerNamespace },
    });
    for (const name of ['tls-server', 'tls-client']) {
      mkdirSync(sandbox.path(name));
      const files = decodeSecret(await api.get(`/api/v1/namespaces/${providerNamespace}/secrets/${name}`));
      for (const [file, content] of Object.entries(files)) writeFileSync(sandbox.path(name, file), content);
    }

    // There is no Service network, so the API server gets the webhook's own address.
    const url = `https://localhost:${WEBHOOK_PORT}/validate-no-usages`;
    const patch = [
      { op: 'remove', path: '/webhooks/0/clientConfig/service' },
      { op: 'add', path: '/webhooks/0/clientConfig/url', value: url },
    ];
    const webhook = 'validatingwebhookconfiguration/crossplane-no-usages';
    await this.#cluster.kubectl(['patch', webhook, '--type=json', `--patch=${JSON.stringify(patch)}`]);
  }

  /** Starts the core, or starts it again with other flags. */
  async startCore(...flags: string[]): Promise<void> {
    await this.#core?.stop('SIGKILL');
    const { sandbox } = this.#cluster;
    const args = [
      '--package-runtime=Provider=Deployment;Function=External',
      `--xpkg-cache-dir=${sandbox.makeDirectory('xpkg-cache')}`,
      `--tls-server-certs-dir=${this.serverCertificates}`,
      `--tls-client-certs-dir=${sandbox.path('tls-client')}`,
      `--webhook-port=${WEBHOOK_PORT}`,
      '--metrics-port=9080',
      '--health-probe-port=9081',
    ];
    this.#core = sandbox.start(crossplane, ['core', 'start', ...args, ...flags], { env: this.#env });
    await this.#core.waitUntilUp(() => isListening(WEBHOOK_PORT));
  }

  async startRbacManager(): Promise<void> {
    this.#rbacManager = this.#cluster.sandbox.start(crossplane, ['rbac', 'start'], { env: this.#env });
    await this.#rbacManager.waitUntilUp(() => isListening(FIXED_METRICS_PORT));
  }

  async stopRbacManager(): Promise<void> {
    await this.#rbacManager?.stop('SIGKILL');
  }

  get #env(): NodeJS.ProcessEnv {
    const { kubeconfig, sandbox } = this.#cluster;
    return { KUBECONFIG: kubeconfig, HOME: sandbox.directory, AWS_EC2_METADATA_DISABLED: 'true' };
  }
}
