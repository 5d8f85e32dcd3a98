import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import type { Daemon } from '../../src/dev/cluster/daemon.ts';
import { providerNamespace } from '../../src/dev/cluster/provider-identity.ts';
import { type TofuCall, TofuRecorder } from '../../src/dev/provider/tofu-recorder.ts';
import { Kubelet } from '../support/kubelet.ts';
import type { Cluster } from './cluster.ts';
import { cpuOf, descendantsOf } from './proc.ts';
import { until } from './wait.ts';

/** Longer than any pause between two commands of a reconcile, and shorter than the shortest --poll that we use. */
const IDLE_MS = 400;

/** What tofu gets in either provider's image, and in a bare run. */
export function tofuEnvironment(recorder: TofuRecorder, home: string): NodeJS.ProcessEnv {
  return {
    PATH: [recorder.binDirectory, '/usr/bin', '/bin'].join(delimiter),
    HOME: home,
    TF_IN_AUTOMATION: '1',
    AWS_EC2_METADATA_DISABLED: 'true',
  };
}

/** A provider's process, ours or the original, on an empty disk. */
export class Controller {
  readonly name: string;
  readonly cluster: Cluster;
  readonly workRoot: string;
  kubelet: Kubelet | undefined;
  readonly #home: string;
  readonly #recorder: TofuRecorder;
  readonly #daemon: Daemon;
  #lastLine = '';

  constructor(name: string, cluster: Cluster, [program, ...args]: string[], tofu: string) {
    const { sandbox } = cluster;
    this.name = name;
    this.cluster = cluster;
    this.workRoot = sandbox.makeDirectory('work');
    this.#recorder = new TofuRecorder(sandbox, { tofu });
    this.#home = sandbox.makeDirectory('home');
    const env = {
      ...tofuEnvironment(this.#recorder, this.#home),
      KUBECONFIG: cluster.providerKubeconfig,
      POD_NAMESPACE: providerNamespace,
      XP_TF_DIR: this.workRoot,
      TF_PLUGIN_CACHE_DIR: join(this.workRoot, 'plugin-cache'),
    };
    mkdirSync(env.TF_PLUGIN_CACHE_DIR);
    const onLine = (line: string) => {
      this.#lastLine = line;
    };
    this.#daemon = sandbox.start(program, args, { env, onLine });
  }

  get pid(): number {
    if (!this.#daemon.running) throw new Error(`the process of ${this.name} has ended: ${this.#lastLine}`);
    return this.#daemon.pid;
  }

  async startKubelet(node: string, executable: string): Promise<void> {
    const env = () => tofuEnvironment(this.#recorder, this.#home);
    this.kubelet = await new Kubelet(this.cluster, { executable, node: [node], env }).start();
  }

  /** The process IDs of its runner Pods. */
  get runners(): number[] {
    return this.kubelet?.running.map(({ daemon }) => daemon.pid) ?? [];
  }

  /** tofu and its plugins, also in runners. */
  children(): number[] {
    return [this.pid, ...this.runners].flatMap(descendantsOf);
  }

  /** With that of its runners. */
  cpu(): ReturnType<typeof cpuOf> {
    return [this.pid, ...this.runners]
      .map(cpuOf)
      .reduce((a, b) => ({ own: a.own + b.own, children: a.children + b.children }));
  }

  /** The tofu processes so far, or those of one command. */
  calls(command?: string): TofuCall[] {
    return this.#recorder.calls().filter((call) => !command || call.command === command);
  }

  untilPlans(count: number, meanwhile?: () => void): Promise<void> {
    const probe = () => {
      meanwhile?.();
      return this.pid && this.calls('plan').length >= count;
    };
    return until(`plan ${count} of ${this.name}`, probe, 100);
  }

  untilTofuRunsFor(uid: string): Promise<void> {
    return until(`tofu to run for ${uid}`, () => this.pid && this.calls().some(({ cwd }) => cwd.includes(uid)), 10);
  }

  untilIdle(meanwhile?: () => void): Promise<void> {
    let busyAt = Date.now();
    let calls = this.calls().length;
    const probe = () => {
      meanwhile?.();
      const before = calls;
      calls = this.calls().length;
      if (calls > before || this.children().length > 0) busyAt = Date.now();
      return Date.now() - busyAt > IDLE_MS;
    };
    return until(`${this.name} to be idle`, probe, 50);
  }

  /** In milliseconds, since the last call. It must have been started with `event-loop.mjs`. */
  async longestDelay(): Promise<number> {
    const file = join(this.#home, 'longest-delay');
    writeFileSync(file, '');
    process.kill(this.pid, 'SIGUSR2');
    await until('the delay of the event loop', () => readFileSync(file, 'utf8'));
    return Number(readFileSync(file, 'utf8'));
  }

  /** Keeps it from polling while another has its turn. */
  freeze(): void {
    for (const pid of [this.pid, ...this.runners]) process.kill(pid, 'SIGSTOP');
  }

  thaw(): void {
    for (const pid of [this.pid, ...this.runners]) process.kill(pid, 'SIGCONT');
  }

  async stop(): Promise<void> {
    this.kubelet?.stop();
    if (this.#daemon.running) this.thaw();
    await this.#daemon.stop('SIGTERM');
    // The original repeats its work root under /tmp.
    rmSync(join('/tmp', this.cluster.sandbox.directory), { recursive: true, force: true });
  }
}
