import { ControlPlane } from '../../src/dev/cluster/control-plane.ts';
import { buildProvider } from '../../src/dev/provider/build.ts';
import { ensureTools } from '../../src/dev/tools/index.ts';
import { Pod, type PodSetup } from './pod.ts';

/** A control plane with pods on it. */
export class Stage extends ControlPlane {
  readonly pods: Pod[] = [];
  /** For `Tenant`, which would look here for logs. */
  readonly providers = [];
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
    const { tofu, cliConfig } = await ensureTools(['tofu']);
    this.#executable ??= await buildProvider(this.sandbox.makeDirectory('dist'));
    const pod = new Pod(this, `pod-${this.pods.length}`, { ...setup, executable: this.#executable, tofu, cliConfig });
    this.pods.push(pod);
    await pod.start();
    return pod;
  }

  override async stop(): Promise<void> {
    this.#ended.abort();
    for (const pod of this.pods.splice(0)) pod.dispose();
    await super.stop();
  }
}
