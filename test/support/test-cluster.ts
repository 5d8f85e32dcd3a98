import { AsyncLocalStorage } from 'node:async_hooks';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, aroundEach, beforeAll, inject } from 'vitest';
import { ControlPlane, type ControlPlaneOptions } from '../../src/dev/cluster/control-plane.ts';
import { Provider, type ProviderOptions } from '../../src/dev/provider/provider.ts';
import { ensureTools, pins } from '../../src/dev/tools/index.ts';
import { borrowFromPool } from './control-plane-pool.ts';
import { Kubelet, type KubeletOptions, RUNNER_IMAGE, runnerNamespace } from './kubelet.ts';
import type { Scope } from './scopes.ts';
import { Tenant } from './tenant.ts';

export interface TestProviderOptions extends ProviderOptions {
  /** The pin that answers to `tofu`. */
  tofu?: 'tofu' | 'oldTofu';
  /** Further executables for PATH, by name. They replace those of the same name. */
  binaries?: Record<string, string>;
}

export interface ClusterOptions extends ControlPlaneOptions {
  /** For a file that stops the API server, installs CRDs or changes the provider's role. Others borrow one. */
  ownApiServer?: boolean;
  /** The provider that the file's tests share, or false when they start their own. */
  provider?: TestProviderOptions | false;
  /** Runs the runner Pods that providers start. */
  kubelet?: Pick<KubeletOptions, 'images' | 'node' | 'hasFaultyNetwork'>;
}

/** `npm run test:runners` gives every provider --isolation=required. */
export const isInPods = process.env.TEST_RUNNER === 'pod';

const IN_PODS = {
  CROSSPLANE_OPENTOFU_PROVIDER_ISOLATION: 'required',
  CROSSPLANE_OPENTOFU_PROVIDER_RUNNER_NAMESPACE: runnerNamespace,
  CROSSPLANE_OPENTOFU_PROVIDER_RUNNER_IMAGE: RUNNER_IMAGE,
  // The idle Pods of tests that have ended make way.
  CROSSPLANE_OPENTOFU_PROVIDER_MAX_RUNNERS: '12',
};

/** What to undo when the current test ends. It follows the async flow, so concurrent tests each have their own. */
const testCleanups = new AsyncLocalStorage<(() => Promise<unknown>)[]>();

/** Gives a test file one control plane, and a provider on it, from its first test to its last. */
export function useCluster({ provider = {}, ownApiServer, kubelet, ...options }: ClusterOptions = {}): TestCluster {
  const cluster = new TestCluster();
  let borrowed: Awaited<ReturnType<typeof borrowFromPool>> | undefined;
  beforeAll(async () => {
    if (!ownApiServer && !options.crds) borrowed = await borrowFromPool(inject('controlPlanePool'));
    await (borrowed ? cluster.join(borrowed.address, options) : cluster.start(options));
    if (kubelet || isInPods) await cluster.startKubelet(kubelet);
    if (provider) await cluster.startProvider(provider);
  });
  aroundEach(async (runTest) => {
    const cleanups: (() => Promise<unknown>)[] = [];
    await testCleanups.run(cleanups, runTest);
    await Promise.allSettled(cleanups.map((cleanup) => cleanup()));
  });
  afterAll(() => cluster.stop().finally(() => borrowed?.giveBack()));
  return cluster;
}

export class TestCluster extends ControlPlane {
  /** Every provider started so far, oldest first. */
  readonly providers: Provider[] = [];
  kubelet: Kubelet | undefined;
  #runnerEnv: NodeJS.ProcessEnv = {};

  /** The provider that was started last. */
  get provider(): Provider {
    const provider = this.providers.at(-1);
    if (!provider) throw new Error('no provider has been started');
    return provider;
  }

  /** Starts a provider and waits until it is up. One that a test starts is killed when that test ends. */
  async startProvider({ tofu = 'tofu', binaries, ...options }: TestProviderOptions = {}): Promise<Provider> {
    const tools = await ensureTools();
    const provider = new Provider(this, {
      ...options,
      executable: providerExecutable(),
      tofu: { tofu: tools[tofu], [pins.oldTofu.name]: tools.oldTofu, ...binaries },
      // Of the developer's environment only PATH gets in, so no test can reach their credentials or settings.
      inheritedEnv: {
        PATH: process.env.PATH,
        HOME: this.sandbox.makeDirectory('home'),
        TF_CLI_CONFIG_FILE: tools.cliConfig,
        // A tofu that lives for a moment spends a fifth of it collecting garbage.
        GOGC: '800',
        // With the default of 1, a test that holds a run open would hold up its neighbours.
        CROSSPLANE_OPENTOFU_PROVIDER_MAX_RECONCILE_RATE: '4',
        ...(isInPods && IN_PODS),
      },
    });
    this.providers.push(provider);
    // What a test gives to the provider for tofu's sake, a runner would have from its image.
    this.#runnerEnv = { ...provider.tofuEnvironment, ...(isInPods && options.env), KUBECONFIG: undefined };
    testCleanups.getStore()?.push(() => provider.stop('SIGKILL'));
    await provider.start();
    return provider;
  }

  async startKubelet(options: ClusterOptions['kubelet']): Promise<void> {
    this.kubelet = await new Kubelet(this, {
      ...options,
      executable: providerExecutable(),
      env: () => this.#runnerEnv,
    }).start();
  }

  override stop(): Promise<void> {
    this.kubelet?.stop();
    return super.stop();
  }

  /** Makes a namespace for a test. Its Workspaces are paused when the test ends, so their polls slow no other. */
  async tenant(scope: Scope): Promise<Tenant> {
    const tenant = new Tenant(this, scope);
    await this.createNamespace(tenant.namespace);
    const pause = { 'crossplane.io/paused': 'true' };
    testCleanups.getStore()?.push(() => Promise.allSettled(tenant.workspaces.map((each) => each.annotate(pause))));
    return tenant;
  }

  /** For PATH. The executable that TOFU_BIN names need not be called tofu. */
  async directoryWithTofu(): Promise<string> {
    const directory = this.tempDirectory();
    symlinkSync((await ensureTools(['tofu'])).tofu, join(directory, 'tofu'));
    return directory;
  }

  /** A new directory that goes away with the cluster. */
  tempDirectory(): string {
    return this.sandbox.makeDirectory('test');
  }
}

/** The path of this run's build of the provider. */
export function providerExecutable(): string {
  const build = inject('providerBuild');
  if ('error' in build) throw new Error(`cannot build the provider: ${build.error}`);
  return build.executable;
}
