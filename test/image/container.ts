import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { execa } from 'execa';
import type { ControlPlane } from '../../src/dev/cluster/control-plane.ts';
import type { Daemon, Exit } from '../../src/dev/cluster/daemon.ts';
import { providerNamespace } from '../../src/dev/cluster/provider-identity.ts';
import type { UnpackedImage } from './build-image.ts';

/** The parts of a pod's spec that matter to the image. */
export interface ContainerOptions {
  uid: number;
  gid: number;
  readOnlyRoot?: boolean;
  command?: string[];
  args?: string[];
  env?: Record<string, string>;
  /** Host paths by their path in the container. */
  volumes?: Record<string, string>;
  readOnlyVolumes?: Record<string, string>;
}

/** The image under runc, with its own PID 1 and a service account. buildah's `run` has no read-only root. */
export class Container {
  readonly lines: string[] = [];
  readonly #id: string;
  readonly #state: string;
  readonly #daemon: Daemon;

  constructor(cluster: ControlPlane, image: UnpackedImage, options: ContainerOptions) {
    const bundle = cluster.sandbox.makeDirectory('container');
    writeFileSync(join(bundle, 'config.json'), JSON.stringify(runtimeSpec(cluster, image, options)));
    this.#id = basename(bundle);
    this.#state = `--root=${cluster.sandbox.path('runc')}`;
    this.#daemon = cluster.sandbox.start('runc', [this.#state, 'run', `--bundle=${bundle}`, this.#id], {
      name: 'the container',
      env: { PATH: process.env.PATH },
      onLine: (line) => this.lines.push(line),
    });
  }

  get exited(): Promise<Exit> {
    return this.#daemon.exited;
  }

  logged(text: string): Promise<void> {
    return this.#daemon.waitUntilUp(() => this.lines.some((line) => line.includes(text)));
  }

  async shell(script: string): Promise<string> {
    return (await execa('runc', [this.#state, 'exec', this.#id, 'sh', '-ec', script], { stdin: 'ignore' })).stdout;
  }

  /** Signals PID 1 alone, as the kubelet does. */
  async stop(signal: 'TERM' | 'KILL'): Promise<Exit> {
    await execa('runc', [this.#state, 'kill', this.#id, signal], { reject: false });
    return this.exited;
  }
}

function runtimeSpec(cluster: ControlPlane, { root, config }: UnpackedImage, options: ContainerOptions): object {
  const { uid, gid, command = config.Entrypoint, args = config.Cmd ?? [] } = options;
  const { hostname, port } = new URL(cluster.apiServer.url);
  const env = {
    KUBERNETES_SERVICE_HOST: hostname,
    KUBERNETES_SERVICE_PORT: port,
    POD_NAMESPACE: providerNamespace,
    AWS_EC2_METADATA_DISABLED: 'true',
    // The network is the host's.
    CROSSPLANE_OPENTOFU_PROVIDER_METRICS_BIND_ADDRESS: '0',
    CROSSPLANE_OPENTOFU_PROVIDER_HEALTH_PROBE_BIND_ADDRESS: '0',
    ...options.env,
  };
  const bind = (volumes: Record<string, string> | undefined, mode: string) =>
    Object.entries(volumes ?? {}).map(([destination, source]) => ({ destination, source, options: ['bind', mode] }));
  return {
    ociVersion: '1.0.2',
    root: { path: root, readonly: options.readOnlyRoot },
    process: {
      user: { uid, gid },
      args: [...command, ...args],
      env: [...config.Env, ...Object.entries(env).map(([name, value]) => `${name}=${value}`)],
      cwd: '/',
      capabilities: {},
      noNewPrivileges: true,
    },
    mounts: [
      { destination: '/proc', type: 'proc', source: 'proc' },
      { destination: '/dev', type: 'tmpfs', source: 'tmpfs', options: ['nosuid', 'mode=755'] },
      ...bind({ '/var/run/secrets/kubernetes.io/serviceaccount': serviceAccount(cluster) }, 'ro'),
      ...bind(options.volumes, 'rw'),
      ...bind(options.readOnlyVolumes, 'ro'),
    ],
    linux: { namespaces: [{ type: 'pid' }, { type: 'mount' }] },
  };
}

function serviceAccount({ sandbox, apiServer }: ControlPlane): string {
  const files = { token: apiServer.tokens.provider, 'ca.crt': apiServer.ca, namespace: providerNamespace };
  return volumeWith(sandbox.makeDirectory('account'), files);
}

/** Open to every uid, like an emptyDir. */
export function volumeWith(directory: string, files: Record<string, string> = {}): string {
  mkdirSync(directory, { recursive: true });
  chmodSync(directory, 0o777);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
  return directory;
}
