import { delimiter } from 'node:path';
import type { ControlPlane } from '../cluster/control-plane.ts';
import type { Daemon, Exit } from '../cluster/daemon.ts';
import { providerNamespace } from '../cluster/provider-identity.ts';
import { type TofuCall, TofuRecorder } from './tofu-recorder.ts';

export interface ProviderOptions {
  args?: string[];
  /** Goes on top of the defaults. `undefined` removes one. */
  env?: NodeJS.ProcessEnv;
  /** XP_TF_DIR. A new temporary directory by default. */
  workRoot?: string;
}

export interface ProviderSetup extends ProviderOptions {
  executable: string;
  /** The tofu commands to put on PATH, by name. */
  tofu: Record<string, string>;
  /** Goes underneath the defaults. */
  inheritedEnv: NodeJS.ProcessEnv;
  onLine?: (line: string) => void;
}

/** A pino line. Output that is not JSON becomes a `msg` alone. */
export interface LogLine {
  msg?: string;
  [field: string]: unknown;
}

/** The built provider as a process, with only Crossplane's RBAC. Logs and calls accumulate across restarts. */
export class Provider {
  readonly workRoot: string;
  readonly #controlPlane: ControlPlane;
  readonly #setup: ProviderSetup;
  readonly #recorder: TofuRecorder;
  readonly #lines: string[] = [];
  #daemon: Daemon | undefined;

  constructor(controlPlane: ControlPlane, setup: ProviderSetup) {
    this.#controlPlane = controlPlane;
    this.#setup = setup;
    this.#recorder = new TofuRecorder(controlPlane.sandbox, setup.tofu);
    this.workRoot = setup.workRoot ?? controlPlane.sandbox.makeDirectory('work');
  }

  get pid(): number {
    return this.#started.pid;
  }

  get running(): boolean {
    return this.#daemon?.running ?? false;
  }

  get exited(): Promise<Exit> {
    return this.#started.exited;
  }

  /** Starts it, or starts it again after `stop()` on the same work root, and waits until it is up. */
  async start(args = this.#setup.args ?? []): Promise<void> {
    if (this.running) throw new Error('the provider is already running');
    let isUp = false;
    this.#daemon = this.#controlPlane.sandbox.start(process.execPath, [this.#setup.executable, ...args], {
      name: 'the provider',
      env: this.#environment(),
      onLine: (line) => {
        this.#lines.push(line);
        this.#setup.onLine?.(line);
        isUp ||= line.includes('"msg":"provider started"');
      },
    });
    await this.#daemon.waitUntilUp(() => isUp);
  }

  /** Signals the provider alone, as the kubelet does, and waits for it to end. */
  stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<Exit> {
    return this.#started.stop(signal);
  }

  /** Standard output and error as written, or only the lines that contain one of `mentions`. */
  lines(...mentions: string[]): string[] {
    return this.#lines.filter((line) => mentions.length === 0 || mentions.some((text) => line.includes(text)));
  }

  logs(...mentions: string[]): LogLine[] {
    return this.lines(...mentions).map(parseLogLine);
  }

  /** The tofu commands started so far, or only those of the Workspace with this UID. */
  calls(uid = ''): TofuCall[] {
    return this.#recorder.calls().filter((call) => call.cwd.includes(uid));
  }

  /** What a runner needs in order to run the same tofu, and to have its calls recorded here. */
  get tofuEnvironment(): NodeJS.ProcessEnv {
    const { inheritedEnv } = this.#setup;
    const PATH = [this.#recorder.binDirectory, inheritedEnv.PATH].join(delimiter);
    return { AWS_EC2_METADATA_DISABLED: 'true', ...inheritedEnv, PATH };
  }

  #environment(): NodeJS.ProcessEnv {
    return {
      CROSSPLANE_OPENTOFU_PROVIDER_METRICS_BIND_ADDRESS: '0',
      CROSSPLANE_OPENTOFU_PROVIDER_HEALTH_PROBE_BIND_ADDRESS: '0',
      ...this.tofuEnvironment,
      KUBECONFIG: this.#controlPlane.providerKubeconfig,
      XP_TF_DIR: this.workRoot,
      POD_NAMESPACE: providerNamespace,
      ...this.#setup.env,
    };
  }

  get #started(): Daemon {
    if (!this.#daemon) throw new Error('the provider has not been started');
    return this.#daemon;
  }
}

function parseLogLine(line: string): LogLine {
  try {
    return line.startsWith('{') ? JSON.parse(line) : { msg: line };
  } catch {
    return { msg: line };
  }
}
