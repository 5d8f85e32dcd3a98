import { appendFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';
import type { ControlPlane } from '../../src/dev/cluster/control-plane.ts';
import type { Daemon, Exit } from '../../src/dev/cluster/daemon.ts';
import { providerNamespace } from '../../src/dev/cluster/provider-identity.ts';
import type { TofuCall } from '../../src/dev/provider/tofu-recorder.ts';
import { allPids, commandLineOf, directoryOf, send } from './processes.ts';
import { OWN_HOST_NAME, Tofus } from './tofus.ts';

export interface PodSetup {
  executable: string;
  tofu: string;
  cliConfig: string;
  args: string[];
  /** Gives it a small disk and a host name of its own, so that other pods cannot see whether it lives. */
  isolated: boolean;
  logDirectory: string;
}

const DISK_BYTES = 48 << 20;

/** It takes root. */
export function canIsolate(): boolean {
  return execaSync('unshare', ['--uts', '--mount', 'true'], { reject: false }).exitCode === 0;
}

/** A replica: the controller, its tofu processes and its disk. */
export class Pod {
  readonly name: string;
  readonly disk: string;
  /** How many replicas it last said that there are. */
  replicas = 0;
  /** What it has logged on finishing the deletion of each Workspace. */
  readonly deleted = new Map<string, { recordKeptIn?: string }>();
  readonly #cluster: ControlPlane;
  readonly #setup: PodSetup;
  readonly #tofus: Tofus;
  #daemon: Daemon | undefined;
  #metricsPort = 0;

  constructor(cluster: ControlPlane, name: string, setup: PodSetup) {
    this.name = name;
    this.#cluster = cluster;
    this.#setup = setup;
    this.#tofus = new Tofus(cluster.sandbox, setup);
    this.disk = cluster.sandbox.makeDirectory(name);
    if (setup.isolated) execaSync('mount', ['-t', 'tmpfs', '-o', `size=${DISK_BYTES}`, 'tmpfs', this.disk]);
  }

  get running(): boolean {
    return this.#daemon?.running ?? false;
  }

  async start(): Promise<void> {
    const { executable, args, isolated, logDirectory } = this.#setup;
    const addresses = ['--metrics-bind-address=127.0.0.1:0', '--health-probe-bind-address=0'];
    const [command, ...rest] = [
      ...(isolated ? OWN_HOST_NAME : []),
      process.execPath,
      executable,
      ...addresses,
      ...args,
    ];
    let isUp = false;
    this.#daemon = this.#cluster.sandbox.start(command, rest, {
      name: this.name,
      env: {
        ...this.#tofus.environmentFor(this.name),
        KUBECONFIG: this.#cluster.providerKubeconfig,
        XP_TF_DIR: this.disk,
        POD_NAMESPACE: providerNamespace,
      },
      onLine: (line) => {
        appendFileSync(join(logDirectory, `${this.name}.log`), `${line}\n`);
        if (line.includes('"msg":"serving metrics"')) this.#metricsPort = JSON.parse(line).port;
        if (line.includes('"msg":"the replicas have changed"')) this.replicas = JSON.parse(line).replicas;
        if (line.includes('"msg":"deleted"')) this.deleted.set(JSON.parse(line).workspace, JSON.parse(line));
        isUp ||= line.includes('"msg":"provider started"');
      },
    });
    await this.#daemon.waitUntilUp(() => isUp);
  }

  /** Signals the controller alone. */
  async stop(signal: NodeJS.Signals): Promise<Exit | undefined> {
    return this.#daemon?.stop(signal);
  }

  /** Signals the controller, then each tofu with its provisioners. */
  signalAll(signal: NodeJS.Signals): void {
    if (this.#daemon?.running) send(this.#daemon.pid, signal);
    for (const { pid } of this.tofus()) send(-pid, signal);
  }

  calls(): TofuCall[] {
    return this.#tofus.calls();
  }

  /** Those that still run. */
  tofus(): TofuCall[] {
    return this.#tofus.running();
  }

  plugins(): number[] {
    const isPlugin = (pid: number) => commandLineOf(pid).includes('/terraform-provider-');
    return allPids().filter((pid) => directoryOf(pid).startsWith(this.disk) && isPlugin(pid));
  }

  /** The sum of each metric's series, by name. */
  async metrics(): Promise<Record<string, number>> {
    const response = await fetch(`http://127.0.0.1:${this.#metricsPort}/metrics`, {
      signal: AbortSignal.timeout(10_000),
    });
    const sums: Record<string, number> = {};
    for (const [, name, value] of (await response.text()).matchAll(/^(\w+)(?:\{.*\})? (\S+)$/gm))
      sums[name] = (sums[name] ?? 0) + Number(value);
    return sums;
  }

  wipeDisk(): void {
    for (const name of readdirSync(this.disk)) rmSync(join(this.disk, name), { recursive: true, maxRetries: 5 });
  }

  /** Takes whatever is free now. */
  fillDisk(): void {
    if (!this.#setup.isolated) throw new Error('only a disk of its own may be filled');
    try {
      writeFileSync(join(this.disk, 'filler'), Buffer.alloc(DISK_BYTES), { flag: 'a' });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOSPC') throw error;
    }
  }

  freeDisk(): void {
    rmSync(join(this.disk, 'filler'), { force: true });
  }

  dispose(): void {
    this.signalAll('SIGKILL');
    if (this.#setup.isolated) execaSync('umount', ['--lazy', this.disk]);
  }
}
