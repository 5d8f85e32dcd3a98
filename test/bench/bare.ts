import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { TofuRecorder } from '../../src/dev/provider/tofu-recorder.ts';
import type { Cluster } from './cluster.ts';
import { tofuEnvironment } from './controller.ts';
import { cpuOf, descendantsOf, PeakMemory } from './proc.ts';

const PLAN = ['plan', '-no-color', '-input=false', '-detailed-exitcode', '-lock=false'];

/** tofu with no controller, with the `kubernetes` backend. */
export class BareTofu {
  readonly memory = new PeakMemory();
  readonly #cwd: string;
  readonly #env: NodeJS.ProcessEnv;
  readonly #select: string[];

  constructor({ sandbox, backend, cliConfig }: Cluster, tofu: string, module: string, workspace: string) {
    this.#cwd = sandbox.makeDirectory('bare');
    writeFileSync(join(this.#cwd, 'main.tf'), module + backend);
    writeFileSync(join(this.#cwd, '.tofurc'), cliConfig);
    this.#env = tofuEnvironment(new TofuRecorder(sandbox, { tofu }), this.#cwd);
    this.#select = ['workspace', 'select', '-no-color', '-or-create', workspace];
  }

  async init(): Promise<void> {
    await this.#cpuOf([['init', '-input=false', '-no-color'], this.#select]);
  }

  /** CPU seconds. It fails if there are changes. */
  plan(): Promise<number> {
    return this.#cpuOf([PLAN]);
  }

  /** CPU seconds. */
  apply(revision: number): Promise<number> {
    return this.#cpuOf([['apply', '-no-color', '-input=false', '-auto-approve', `-var=revision=${revision}`]]);
  }

  /** CPU seconds of what the original runs on each poll. */
  originalSequence(): Promise<number> {
    return this.#cpuOf([this.#select, PLAN, ['state', 'list'], ['output', '-json']]);
  }

  async #cpuOf(commands: string[][]): Promise<number> {
    const before = cpuOf(process.pid).children;
    for (const args of commands) {
      const child = execa('tofu', args, { cwd: this.#cwd, env: this.#env, extendEnv: false, timeout: 15 * 60_000 });
      const pid = Number(child.pid);
      const sampler = args === PLAN ? setInterval(() => this.memory.sample([pid, ...descendantsOf(pid)]), 50) : 0;
      await child.finally(() => clearInterval(sampler));
    }
    return cpuOf(process.pid).children - before;
  }
}
