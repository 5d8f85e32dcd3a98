import { delimiter } from 'node:path';
import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { type TofuCall, TofuRecorder } from '../../src/dev/provider/tofu-recorder.ts';
import { commandLineOf } from './processes.ts';

/** Gives a program the host name in SOAK_POD. It takes root. */
export const OWN_HOST_NAME = ['unshare', '--uts', 'sh', '-c', 'hostname "$SOAK_POD" && exec "$@"', 'sh'];

/** The tofu processes of a replica, or of all runners. */
export class Tofus {
  readonly #sandbox: Sandbox;
  readonly #recorder: TofuRecorder;
  readonly #cliConfig: string;
  #running: TofuCall[] = [];
  #callsSeen = 0;

  constructor(sandbox: Sandbox, { tofu, cliConfig }: { tofu: string; cliConfig: string }) {
    this.#sandbox = sandbox;
    this.#recorder = new TofuRecorder(sandbox, { tofu });
    this.#cliConfig = cliConfig;
  }

  environmentFor(pod: string): NodeJS.ProcessEnv {
    return {
      PATH: [this.#recorder.binDirectory, process.env.PATH].join(delimiter),
      HOME: this.#sandbox.makeDirectory('home'),
      TF_CLI_CONFIG_FILE: this.#cliConfig,
      SOAK_POD: pod,
    };
  }

  calls(): TofuCall[] {
    return this.#recorder.calls();
  }

  /** The command line tells ours from a stranger that was given the same ID. */
  running(): TofuCall[] {
    const fresh = this.calls().slice(this.#callsSeen);
    this.#callsSeen += fresh.length;
    const isOurs = ({ pid }: TofuCall) => commandLineOf(pid).includes(`${this.#sandbox.directory}/`);
    this.#running = [...this.#running, ...fresh].filter(isOurs);
    return this.#running;
  }
}
