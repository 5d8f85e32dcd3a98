import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { type ApiAddress, ApiEndpoint } from './api-endpoint.ts';
import { auditPolicy } from './audit.ts';
import type { Daemon } from './daemon.ts';
import { providerUser } from './provider-identity.ts';
import type { Sandbox } from './sandbox.ts';

interface ApiServerOptions {
  executable: string;
  port: number;
  etcdUrl: string;
  extraArgs: string[];
}

/** A kube-apiserver that keeps its port, certificate and tokens across restarts. */
export class ApiServer {
  readonly #url: string;
  readonly #auditLog: string;
  readonly #tokens = { admin: randomUUID(), provider: randomUUID() };
  readonly #sandbox: Sandbox;
  readonly #options: ApiServerOptions;
  #daemon: Daemon | undefined;

  constructor(sandbox: Sandbox, options: ApiServerOptions) {
    this.#sandbox = sandbox;
    this.#options = options;
    this.#url = `https://127.0.0.1:${options.port}`;
    this.#auditLog = sandbox.path('audit.log');

    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const users = [
      `${this.#tokens.admin},admin,admin,system:masters`,
      `${this.#tokens.provider},${providerUser},provider`,
    ];
    writeFileSync(sandbox.path('service-accounts.key'), privateKey.export({ type: 'sec1', format: 'pem' }));
    writeFileSync(sandbox.path('tokens.csv'), `${users.join('\n')}\n`);
    writeFileSync(sandbox.path('audit-policy.json'), JSON.stringify(auditPolicy));
    writeFileSync(this.#auditLog, '');
  }

  /** The server signs its own certificate on its first start, and appends the authority to it. */
  get address(): ApiAddress {
    const ca = readFileSync(this.#sandbox.path('certs/apiserver.crt'), 'utf8');
    return { url: this.#url, ca, tokens: this.#tokens, auditLog: this.#auditLog };
  }

  async start(): Promise<void> {
    if (this.#daemon?.running) return;
    // Collecting garbage less often saves much of the start's CPU time.
    this.#daemon = this.#sandbox.start(this.#options.executable, this.#args(), { env: { GOGC: '300' } });
    await this.#daemon.waitUntilUp(() => this.#isReady().catch(() => false));
  }

  /** Kills it: asked politely, it would wait a minute for open watches. */
  async stop(): Promise<void> {
    await this.#daemon?.stop('SIGKILL');
  }

  async #isReady(): Promise<boolean> {
    const client = new ApiEndpoint(this.address, this.#sandbox).client('admin');
    try {
      await client.text('GET', '/readyz');
      await client.get('/api/v1/namespaces/default');
      return true;
    } finally {
      client.closeConnections();
    }
  }

  /** Relative paths are in the sandbox, which is the working directory. */
  #args(): string[] {
    return [
      `--etcd-servers=${this.#options.etcdUrl}`,
      `--secure-port=${this.#options.port}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      '--endpoint-reconciler-type=none',
      '--service-cluster-ip-range=10.0.0.0/24',
      '--cert-dir=certs',
      '--token-auth-file=tokens.csv',
      '--anonymous-auth=false',
      '--authorization-mode=RBAC',
      '--enable-admission-plugins=OwnerReferencesPermissionEnforcement',
      `--service-account-issuer=${this.#url}`,
      '--service-account-key-file=service-accounts.key',
      '--service-account-signing-key-file=service-accounts.key',
      '--audit-policy-file=audit-policy.json',
      `--audit-log-path=${this.#auditLog}`,
      '--audit-log-maxsize=10000',
      '--profiling=false',
      // With two clients there is nothing to share out, and it costs a fifth of each request.
      '--enable-priority-and-fairness=false',
      ...this.#options.extraArgs,
    ];
  }
}
