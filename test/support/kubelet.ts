import { randomInt } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { every } from '../../src/common/timers.ts';
import type { ControlPlane } from '../../src/dev/cluster/control-plane.ts';
import type { Daemon } from '../../src/dev/cluster/daemon.ts';
import { RUNNER_PORT } from '../../src/runner/remote/transport.ts';
import { readExample } from '../examples/manifests.ts';
import { FaultyRelay } from './relay.ts';

export const runnerNamespace = 'opentofu-runners';
export const PODS_PATH = `/api/v1/namespaces/${runnerNamespace}/pods`;
export const RUNNER_IMAGE = 'localhost/runner:1';
export const runnerFlags = [`--runner-namespace=${runnerNamespace}`, `--runner-image=${RUNNER_IMAGE}`];

const SYNC_MS = 100;

export const loopbackAddress = () => `127.${randomInt(1, 255)}.${randomInt(256)}.${randomInt(1, 255)}`;

export interface KubeletOptions {
  /** The provider's, beside which the runner's is. */
  executable: string;
  /** What an image and its volumes would give a runner, asked for at each start. */
  env: (pod: string) => NodeJS.ProcessEnv;
  /** The command that runs a script. */
  node?: string[];
  hasFaultyNetwork?: boolean;
  /** In place of keeping the lines. */
  onLine?: (pod: string, line: string) => void;
  /** Other programs in place of the runner, by image. */
  images?: Record<string, string>;
}

/** A runner Pod's container, as a process with a loopback address and a work root of its own. */
export class RunnerProcess {
  readonly name: string;
  readonly uid: string;
  readonly labels: Record<string, string>;
  readonly address = loopbackAddress();
  readonly workRoot: string;
  readonly lines: string[] = [];
  readonly daemon: Daemon;
  /** What the kubelet would say of its end. */
  reason = 'Error';
  deleteBy: number | undefined;

  /** Carries its connections, if the kubelet's options ask for that. */
  readonly network: FaultyRelay | undefined;

  constructor({ sandbox }: ControlPlane, { metadata, spec }, key: Buffer, program: string, options: KubeletOptions) {
    ({ name: this.name, uid: this.uid, labels: this.labels } = metadata);
    this.workRoot = sandbox.makeDirectory('pod');
    const keyFile = join(sandbox.makeDirectory('key'), 'key');
    writeFileSync(keyFile, key);
    const listensAt = options.hasFaultyNetwork ? loopbackAddress() : this.address;
    this.network = options.hasFaultyNetwork ? new FaultyRelay(RUNNER_PORT, listensAt) : undefined;
    void this.network?.listen(this.address, RUNNER_PORT);
    const [command, ...args] = [
      ...(options.node ?? [process.execPath]),
      program,
      spec.containers[0].command[1],
      keyFile,
      listensAt,
    ];
    this.daemon = sandbox.start(command, args, {
      name: 'a runner',
      env: { ...options.env(this.name), XP_TF_DIR: this.workRoot, POD_IP: this.address },
      onLine: (line) => (options.onLine ? options.onLine(this.name, line) : this.lines.push(line)),
    });
    void this.daemon.exited.then(() => this.network?.close());
  }

  /** Signals all of its processes, which are those that have inherited its address. */
  signal(signal: NodeJS.Signals): void {
    for (const pid of readdirSync('/proc').filter((entry) => /^\d+$/.test(entry))) {
      try {
        if (readFileSync(`/proc/${pid}/environ`, 'utf8').includes(`POD_IP=${this.address}\0`))
          process.kill(Number(pid), signal);
      } catch {
        // It has ended meanwhile.
      }
    }
  }

  kill(reason = 'Error'): Promise<unknown> {
    this.reason = reason;
    this.signal('SIGKILL');
    return this.daemon.exited;
  }
}

/** Stands in for the scheduler and the kubelet. The API server, its admission and the Role are the real ones. */
export class Kubelet {
  /** Every container so far, oldest first. */
  readonly containers: RunnerProcess[] = [];
  readonly #cluster: ControlPlane;
  readonly #options: KubeletOptions;
  readonly #stopped = new AbortController();

  constructor(cluster: ControlPlane, options: KubeletOptions) {
    this.#cluster = cluster;
    this.#options = options;
  }

  /** Makes the namespace and the Roles of the example, and runs until `stop`. */
  async start(): Promise<this> {
    const { api } = this.#cluster;
    const [namespace] = readExample('runners/namespace.yaml');
    await api.create(namespace);
    await this.addAccount('default');
    for (const manifest of readExample('runners/rbac.yaml')) await api.create(manifest);
    void every(SYNC_MS, this.#stopped.signal, async () => {
      await Promise.allSettled((await this.pods()).map((pod) => this.#sync(pod)));
    });
    return this;
  }

  stop(): void {
    this.#stopped.abort();
  }

  addAccount(name: string): Promise<unknown> {
    const metadata = { name, namespace: runnerNamespace };
    return this.#cluster.api.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata });
  }

  /** All, or those for the Workspaces of one namespace. */
  pods(namespace?: string) {
    return this.#cluster.api.list(
      PODS_PATH + (namespace ? `?labelSelector=opentofu.upbound.io/namespace=${namespace}` : ''),
    );
  }

  get running(): RunnerProcess[] {
    return this.containers.filter(({ daemon }) => daemon.running);
  }

  runningFor(namespace: string): RunnerProcess[] {
    return this.running.filter(({ labels }) => labels['opentofu.upbound.io/namespace'] === namespace);
  }

  async #sync(pod): Promise<void> {
    const { api } = this.#cluster;
    const { name, uid, deletionTimestamp } = pod.metadata;
    const container = this.containers.find((each) => each.uid === uid);
    if (!pod.spec.nodeName) return this.#schedule(pod);
    if (container?.daemon.running) {
      if (pod.status.phase === 'Pending') await this.#report(pod, 'Running', { running: {} }, container.address);
      if (deletionTimestamp && !container.deleteBy) void container.daemon.stop('SIGTERM');
      container.deleteBy = deletionTimestamp && Date.parse(deletionTimestamp);
      if (Date.now() > container.deleteBy) await container.kill();
    } else if (container && !pod.status.containerStatuses?.[0].state.terminated) {
      container.signal('SIGKILL');
      const { code } = await container.daemon.exited;
      const ending = { exitCode: code ?? 137, reason: code === 0 ? 'Completed' : container.reason };
      const terminated = { ...ending, message: code === 0 ? undefined : container.lines.at(-1) };
      await this.#report(pod, code === 0 ? 'Succeeded' : 'Failed', { terminated });
    } else if (deletionTimestamp) {
      await api.text('DELETE', `${PODS_PATH}/${name}`, { gracePeriodSeconds: 0, preconditions: { uid } });
    } else if (!container) {
      await this.#run(pod);
    }
  }

  async #schedule({ metadata: { name }, spec, status }): Promise<void> {
    const { api } = this.#cluster;
    const message = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.";
    const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }];
    if (!spec.nodeSelector)
      await api.text('POST', `${PODS_PATH}/${name}/binding`, { metadata: { name }, target: { name: 'node' } });
    else if (!status.conditions) await api.patch(`${PODS_PATH}/${name}/status`, { status: { conditions } });
  }

  async #run(pod): Promise<void> {
    const { executable, images } = this.#options;
    const [{ image }] = pod.spec.containers;
    const isOurs = image.startsWith('localhost/runner:');
    const program = isOurs ? join(dirname(executable), 'crossplane-opentofu-runner.js') : images?.[image];
    if (!program) {
      const waiting = { reason: 'ImagePullBackOff', message: `Back-off pulling image "${image}"` };
      if (!pod.status.containerStatuses) await this.#report(pod, 'Pending', { waiting });
      return;
    }
    const { secretName, items } = pod.spec.volumes.find(({ name }) => name === 'opentofu-key').secret;
    const secret = await this.#cluster.api.find(`/api/v1/namespaces/${runnerNamespace}/secrets/${secretName}`);
    if (!secret) return;
    const key = Buffer.from(secret.data[items[0].key], 'base64');
    this.containers.push(new RunnerProcess(this.#cluster, pod, key, program, this.#options));
  }

  async #report({ metadata: { name, uid }, spec }, phase: string, state: object, podIP?: string): Promise<void> {
    const [{ name: container, image }] = spec.containers;
    const containerStatuses = [
      { name: container, image, imageID: '', ready: phase === 'Running', restartCount: 0, state },
    ];
    await this.#cluster.api.patch(`${PODS_PATH}/${name}/status`, {
      metadata: { uid },
      status: { phase, podIP, containerStatuses },
    });
  }
}
