import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { ControlPlane } from '../../src/dev/cluster/control-plane.ts';
import { buildProvider } from '../../src/dev/provider/build.ts';
import type { TofuCall } from '../../src/dev/provider/tofu-recorder.ts';
import { ensureTools } from '../../src/dev/tools/index.ts';
import { Kubelet } from '../support/kubelet.ts';
import type { Detachment } from './audit.ts';
import { Pod, type PodSetup } from './pod.ts';
import { OWN_HOST_NAME, Tofus } from './tofus.ts';
import { firstNameOf } from './users.ts';

/** A control plane with pods on it. */
export class Stage extends ControlPlane {
  readonly pods: Pod[] = [];
  /** For `Tenant`, which would look here for logs. */
  readonly providers = [];
  readonly detachments: Detachment[] = [];
  kubelet: Kubelet | undefined;
  #inRunners: Tofus | undefined;
  readonly #ended = new AbortController();
  #executable: string | undefined;

  /** Builds the provider unless it is given. */
  constructor(executable?: string) {
    super();
    this.#executable = executable;
  }

  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  async addPod(setup: Pick<PodSetup, 'args' | 'isolated' | 'logDirectory'>): Promise<Pod> {
    const { tofu, cliConfig } = await ensureTools(['tofu', 'random', 'time']);
    const pod = new Pod(this, `pod-${this.pods.length}`, {
      ...setup,
      executable: await this.#build(),
      tofu,
      cliConfig,
    });
    this.pods.push(pod);
    await pod.start();
    return pod;
  }

  async startKubelet({ isolated, logDirectory }: Pick<PodSetup, 'isolated' | 'logDirectory'>): Promise<void> {
    const tofus = new Tofus(this.sandbox, await ensureTools(['tofu']));
    this.#inRunners = tofus;
    this.kubelet = await new Kubelet(this, {
      executable: await this.#build(),
      env: (pod) => tofus.environmentFor(pod),
      node: [...(isolated ? OWN_HOST_NAME : []), process.execPath],
      hasFaultyNetwork: true,
      onLine: (pod, line) => {
        appendFileSync(join(logDirectory, 'runners.log'), `${pod} ${line}\n`);
        if (!line.includes('keeping a run until a provider attaches')) return;
        const { name, time } = JSON.parse(line);
        this.detachments.push({ pod, workspace: firstNameOf(name), at: Date.parse(time) });
      },
    }).start();
  }

  /** Those that still run in a runner Pod. */
  tofusInRunners(): TofuCall[] {
    return this.#inRunners?.running() ?? [];
  }

  calls(): TofuCall[] {
    return [...this.pods.flatMap((pod) => pod.calls()), ...(this.#inRunners?.calls() ?? [])];
  }

  tofus(): TofuCall[] {
    return [...this.pods.flatMap((pod) => pod.tofus()), ...this.tofusInRunners()];
  }

  async #build(): Promise<string> {
    this.#executable ??= await buildProvider(this.sandbox.makeDirectory('dist'));
    return this.#executable;
  }

  override async stop(): Promise<void> {
    this.#ended.abort();
    this.kubelet?.stop();
    for (const pod of this.pods.splice(0)) pod.dispose();
    await super.stop();
  }
}
