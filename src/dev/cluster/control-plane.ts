import { execa } from 'execa';
import { ensureTools } from '../tools/index.ts';
import type { ApiClient } from './api-client.ts';
import { type ApiAddress, ApiEndpoint } from './api-endpoint.ts';
import { ApiServer } from './api-server.ts';
import { type AuditedRequest, isWrite, readAuditLog } from './audit.ts';
import { startControllerManager } from './controller-manager.ts';
import { installCrds, readCrds } from './crds.ts';
import { startEtcd } from './etcd.ts';
import { type PortBlock, reservePorts } from './ports.ts';
import { grantProviderRole, providerNamespace } from './provider-identity.ts';
import { Sandbox } from './sandbox.ts';

export interface ControlPlaneOptions {
  /** Picks CRDs by name, such as `workspaces.opentofu.upbound.io`. All are installed by default. */
  crds?: (name: string) => boolean;
  /** Runs the garbage collector and the namespace controller. */
  controllerManager?: boolean;
  apiServerArgs?: string[];
}

export interface KubectlResult {
  stdout: string;
  stderr: string;
  exitCode: number | undefined;
}

interface Running {
  sandbox: Sandbox;
  apiServer: ApiEndpoint;
  api: ApiClient;
  kubeconfig: string;
  providerKubeconfig: string;
}

/** A private etcd and kube-apiserver on loopback, with our CRDs and an identity for the provider. */
export class ControlPlane {
  #sandbox: Sandbox | undefined;
  #ports: PortBlock | undefined;
  #process: ApiServer | undefined;
  #running: Running | undefined;

  /** Call `stop()` afterwards, also when this fails. */
  async start(options: ControlPlaneOptions = {}): Promise<void> {
    const tools = await ensureTools(['etcd', 'kubeApiserver']);
    this.#ports = await reservePorts();
    const sandbox = new Sandbox();
    this.#sandbox = sandbox;
    this.#process = new ApiServer(sandbox, {
      executable: tools.kubeApiserver,
      port: this.#ports.first,
      etcdUrl: await startEtcd(sandbox, tools.etcd, this.#ports.first + 1),
      extraArgs: options.apiServerArgs ?? [],
    });
    await this.#process.start();
    this.#connect(this.#process.address, sandbox);

    await this.createNamespace(providerNamespace);
    await grantProviderRole(this.api, readCrds());
    await this.installCrds(options.crds);
    if (options.controllerManager) await startControllerManager(sandbox, this.api, this.kubeconfig);
  }

  /** In place of `start()`, uses the API server of a control plane that another process has started. */
  async join(address: ApiAddress, options: Pick<ControlPlaneOptions, 'controllerManager'>): Promise<void> {
    this.#sandbox = new Sandbox();
    this.#connect(address, this.#sandbox);
    if (options.controllerManager) await startControllerManager(this.#sandbox, this.api, this.kubeconfig);
  }

  async stop(): Promise<void> {
    this.#running?.api.closeConnections();
    await this.#sandbox?.dispose();
    this.#ports?.release();
  }

  /** A client with every permission. */
  get api(): ApiClient {
    return this.#parts.api;
  }

  get apiServer(): ApiEndpoint {
    return this.#parts.apiServer;
  }

  get sandbox(): Sandbox {
    return this.#parts.sandbox;
  }

  /** The path of the admin's kubeconfig. */
  get kubeconfig(): string {
    return this.#parts.kubeconfig;
  }

  /** The path of a kubeconfig that holds only what Crossplane grants to a provider. */
  get providerKubeconfig(): string {
    return this.#parts.providerKubeconfig;
  }

  async stopApiServer(): Promise<void> {
    await this.#ownProcess.stop();
    this.api.closeConnections();
  }

  startApiServer(): Promise<void> {
    return this.#ownProcess.start();
  }

  installCrds(pick: (name: string) => boolean = () => true): Promise<void> {
    const crds = readCrds().filter((crd) => pick(crd.metadata.name));
    return installCrds(this.api, crds);
  }

  async createNamespace(name: string): Promise<void> {
    await this.api.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
  }

  /** Runs kubectl as the admin. It throws on failure, unless `reject` is false. */
  async kubectl(args: string[], options: { input?: string; reject?: boolean } = {}): Promise<KubectlResult> {
    const { kubectl } = await ensureTools(['kubectl']);
    // Its own HOME keeps it away from the user's kubeconfig, preferences and cache.
    const env = { KUBECONFIG: this.kubeconfig, HOME: this.sandbox.directory, PATH: process.env.PATH };
    const { stdout, stderr, exitCode } = await execa(kubectl, args, { input: '', ...options, env, extendEnv: false });
    return { stdout, stderr, exitCode };
  }

  /** Every request made with the provider's identity so far, oldest first. */
  providerRequests(): AuditedRequest[] {
    return readAuditLog(this.apiServer.auditLog);
  }

  providerWrites(): AuditedRequest[] {
    return this.providerRequests().filter(isWrite);
  }

  #connect(address: ApiAddress, sandbox: Sandbox): void {
    const apiServer = new ApiEndpoint(address, sandbox);
    const [kubeconfig, providerKubeconfig] = [
      apiServer.writeKubeconfig('admin'),
      apiServer.writeKubeconfig('provider'),
    ];
    this.#running = { sandbox, apiServer, api: apiServer.client('admin'), kubeconfig, providerKubeconfig };
  }

  get #ownProcess(): ApiServer {
    if (!this.#process) throw new Error('another process runs this API server, so it cannot be stopped from here');
    return this.#process;
  }

  get #parts(): Running {
    if (!this.#running) throw new Error('the control plane has not started: use it inside a test or a hook');
    return this.#running;
  }
}
