import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { buildProvider } from '../../src/dev/provider/build.ts';
import { startMoto } from '../servers/moto.ts';
import { Cluster } from './cluster.ts';
import { Controller } from './controller.ts';
import { Fleet } from './fleet.ts';
import { awsModule, builtinModule, smallModule, wideModule } from './modules.ts';
import { isOnAws, type ModuleName, type Options } from './options.ts';
import type { BenchTools } from './tools.ts';

/** Starts what the scenarios need, and ends it. */
export class Rig {
  readonly options: Options;
  readonly tools: BenchTools;
  readonly sandbox = new Sandbox();
  readonly #controllers: Controller[] = [];
  readonly #clusters: Cluster[] = [];
  #bundle: Promise<string> | undefined;
  #moto: Promise<string> | undefined;
  #fleet: Fleet | undefined;

  constructor(options: Options, tools: BenchTools) {
    this.options = options;
    this.tools = tools;
  }

  /** Each controller needs a cluster of its own, since it takes on every Workspace that it sees. */
  async cluster(mirrors = this.tools.mirrors): Promise<Cluster> {
    const cluster = new Cluster(mirrors);
    this.#clusters.push(cluster);
    await cluster.start();
    return cluster;
  }

  bundle(): Promise<string> {
    this.#bundle ??= buildProvider(this.sandbox.makeDirectory('dist'));
    return this.#bundle;
  }

  async ours(cluster: Cluster, poll: string, nodeArgs: string[] = [], flags: string[] = []): Promise<Controller> {
    const { profile, providerArgs } = this.options;
    const profiling = profile ? ['--cpu-prof', `--cpu-prof-dir=${profile}`] : [];
    const args = ['--metrics-bind-address=0', '--health-probe-bind-address=0', '--shutdown-grace=0s', ...providerArgs];
    return this.#start(
      'ours',
      cluster,
      [this.tools.node, ...nodeArgs, ...profiling, await this.bundle(), ...args, ...flags],
      poll,
    );
  }

  /** Ours and, if there is one, the original, each in a new cluster. `poll` is only for ours. */
  async rivals(poll: string): Promise<Controller[]> {
    const { peer } = this.options;
    const ours = await this.ours(await this.cluster(), poll);
    return peer ? [ours, this.#start('the original', await this.cluster(), [peer], '10m')] : [ours];
  }

  /** One fleet serves several scenarios, as it takes long to make. */
  async fleetOf(size: number): Promise<Fleet> {
    if (!this.#fleet || this.#fleet.size > size) {
      this.#fleet = await Fleet.create(this);
      await this.#fleet.addUnrelatedSecrets(this.options.secrets);
    }
    await this.#fleet.growTo(size);
    return this.#fleet;
  }

  async module(name: ModuleName): Promise<string> {
    if (!isOnAws(name)) return name === 'small' ? smallModule : builtinModule;
    this.#moto ??= startMoto(this.sandbox, this.tools.moto);
    return (name === 'wide' ? wideModule : awsModule)(await this.#moto, `bench-${crypto.randomUUID().slice(0, 8)}`);
  }

  /** Ends all but the shared fleet's cluster and moto. */
  async stopProcesses(): Promise<void> {
    await Promise.all(this.#controllers.splice(0).map((controller) => controller.stop()));
    for (const cluster of this.#clusters.splice(0)) {
      if (cluster === this.#fleet?.cluster) this.#clusters.push(cluster);
      else await cluster.stop();
    }
  }

  async dispose(): Promise<void> {
    this.#fleet = undefined;
    await this.stopProcesses();
    await this.sandbox.dispose();
  }

  #start(name: string, cluster: Cluster, command: string[], poll: string): Controller {
    const args = [`--poll=${poll}`, `--max-reconcile-rate=${this.options.concurrency}`];
    const controller = new Controller(name, cluster, [...command, ...args], this.tools.tofu);
    this.#controllers.push(controller);
    return controller;
  }
}
