import './process/small-heap.ts';
import { CommanderError } from 'commander';
import type { Logger } from 'pino';
import { collectDefaultMetrics, Registry } from 'prom-client';
import { familyOf } from './api/kinds.ts';
import { messageOf } from './common/errors.ts';
import { ChangeLog } from './crossplane/change-log.ts';
import { ConfigController } from './crossplane/config-controller.ts';
import { KubeClient } from './kube/client.ts';
import { loadKubeConfig, ownNamespace } from './kube/config.ts';
import { EventRecorder } from './kube/events.ts';
import { countRequests } from './kube/metrics.ts';
import type { ObjectName } from './kube/objects.ts';
import { addRunnerGauges } from './pods/metrics.ts';
import { ownImage } from './pods/own-image.ts';
import { RunnerPods } from './pods/pool.ts';
import { Policies } from './policy/policies.ts';
import { reportOnPolicies } from './policy/status-controller.ts';
import { healthRoutes, metricsRoutes, serve } from './process/endpoints.ts';
import { type Flags, PROGRAM, parseFlags } from './process/flags.ts';
import { startHousekeeping } from './process/housekeeping.ts';
import { createLogger } from './process/log.ts';
import { Shutdown } from './process/shutdown.ts';
import { LocalRunner } from './runner/local-runner.ts';
import { defaultConcurrency, readCapacity } from './runner/memory/capacity.ts';
import type { ProcessIdentity } from './runner/protocol/run.ts';
import { hasEnded, identifyProcess } from './runner/system/liveness.ts';
import { findBinaries, listVersions, warningAbout } from './runner/tofu/binaries.ts';
import { QueueMetrics } from './scheduler/metrics.ts';
import { Shard } from './scheduler/shard.ts';
import { processIdentity } from './state/record/schema.ts';
import { Store } from './state/store.ts';
import type { Services } from './workspace/context.ts';
import { WorkspaceController } from './workspace/controller.ts';
import { WorkspaceMetrics } from './workspace/report/metrics.ts';
import type { RunHost } from './workspace/run/host.ts';
import { addGauges } from './workspace/watch/gauges.ts';

/** Set by the bundler. */
declare const PROVIDER_VERSION: string;

const { env } = process;

interface Surroundings {
  client: KubeClient;
  /** The provider's own. */
  namespace: string;
  log: Logger;
  self: ProcessIdentity;
  stop: AbortSignal;
}

async function main(): Promise<void> {
  const flags = parseFlags(process.argv.slice(2), env, PROVIDER_VERSION);
  const log = await createLogger(flags);
  const shutdown = new Shutdown();
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) {
    process.on(signal, () => {
      log.info({ signal }, 'shutting down');
      shutdown.begin('the provider is shutting down', flags.shutdownGrace);
    });
  }
  const { errorFormat, fastDriftChecks, fastApplies, claimTtl: claimTtlMs } = flags;
  const controller = await identifyProcess();
  const binaries = flags.isolation === 'required' ? undefined : await findBinaries(env.PATH ?? '');
  const settings = { errorFormat, fastDriftChecks, fastApplies, claimTtlMs };
  const runner = await LocalRunner.start({ ...settings, controller, binaries }, log);
  const registry = new Registry();
  // The default precision would wake an idle process a hundred times a second.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 1000 });
  const surroundings = { ...connect(registry), log, self: controller, stop: shutdown.plans };
  const shard = await createShard(flags, surroundings);
  const pods = createPods(flags, surroundings, shard, runner.workRoot);
  const host: RunHost = { runner, pods, process: controller, claimTtlMs, shutdown: shutdown.plans, log };
  const services = createServices(flags, surroundings, host, registry);

  const queueMetrics = new QueueMetrics(registry);
  let configs: ConfigController | undefined;
  const onGone = (name: ObjectName, uid: string): void => configs?.workspaceGone(name, uid);
  const workspaces = new WorkspaceController({ services, queueMetrics, shard, stop: shutdown, onGone });
  addGauges(registry, () => workspaces.servedSummaries());
  addRunnerGauges(registry, pods);
  const isReady = (): boolean => shard.isReady(workspaces.isWatching);
  await serve('metrics', flags.metricsBindAddress, metricsRoutes(registry), log);
  await serve('health probes', flags.healthProbeBindAddress, healthRoutes(isReady), log);
  const { concurrency } = services.settings;
  log.info({ version: PROVIDER_VERSION, tofu: binaries && listVersions(binaries), concurrency }, 'provider started');
  for (const warning of binaries?.flatMap((binary) => warningAbout(binary) ?? []) ?? []) log.warn(warning);
  if (fastApplies && !fastDriftChecks) log.warn('--fast-applies has no effect with --no-fast-drift-checks');
  if (flags.enableExternalSecretStores)
    log.warn('external secret stores are not supported, so publishConnectionDetailsTo has no effect');

  const housekeeping = { intervalMs: flags.gcInterval, log };
  await shard.run({
    serveWorkspaces: () => {
      startHousekeeping('garbage collection', { ...housekeeping, signal: shutdown.plans }, () =>
        workspaces.collectGarbage(),
      );
      return workspaces.run();
    },
    lead: async (signal) => {
      const isGone = async (name: ObjectName): Promise<boolean> =>
        !(await services.client.get(familyOf(name).workspace, name));
      startHousekeeping('sweep of stray Secrets', { ...housekeeping, signal }, () => services.store.sweep(isGone));
      configs = new ConfigController({ ...services, queueMetrics });
      await Promise.all([configs.run(signal), reportOnPolicies(services.client, log, signal)]);
    },
    onLeaseLost: (why) => {
      log.error(why);
      process.exitCode = 1;
      shutdown.begin(why, 0);
    },
  });
  await services.changeLog?.flush();
  log.info('provider stopped');
}

function createShard(flags: Flags, { client, log, namespace, self, stop }: Surroundings): Promise<Shard> {
  return Shard.create({
    client,
    log,
    namespace,
    mode: flags.sharding ? 'replicas' : flags.leaderElection ? 'leader' : 'alone',
    labelSelector: flags.watchLabelSelector.trim(),
    self: {
      id: self.podUid ?? self.instance,
      host: self.host,
      description: JSON.stringify(self),
      hasEnded: async (other) => hasEnded(processIdentity.parse(JSON.parse(other)), self),
    },
    claimTtlMs: flags.claimTtl,
    stop,
  });
}

function createPods(flags: Flags, surroundings: Surroundings, { group }: Shard, workRoot: string): RunnerPods {
  const { client, namespace, self } = surroundings;
  const { debug, logEncoding, errorFormat, fastDriftChecks, fastApplies, isolation, maxRunners, runnerImage } = flags;
  const times = { claimTtlMs: flags.claimTtl, shutdownGraceMs: flags.shutdownGrace };
  return new RunnerPods({
    ...surroundings,
    namespace: flags.runnerNamespace,
    group,
    workRoot,
    isolation,
    maxRunners,
    settings: { debug, logEncoding, errorFormat, fastDriftChecks, fastApplies, ...times },
    defaultImage: runnerImage
      ? async () => runnerImage
      : ownImage(client, { namespace, name: env.POD_NAME || self.host }),
  });
}

function connect(registry: Registry): Pick<Surroundings, 'client' | 'namespace'> {
  const kubeConfig = loadKubeConfig(env);
  const client = new KubeClient(kubeConfig, {
    userAgent: `${PROGRAM}/${PROVIDER_VERSION}`,
    onResponse: countRequests(registry),
  });
  return { client, namespace: ownNamespace(env, kubeConfig) };
}

function createServices(
  flags: Flags,
  { client, namespace, log }: Surroundings,
  host: RunHost,
  registry: Registry,
): Services {
  const stateNamespace = flags.stateNamespace || namespace;
  const changeLogOptions = {
    socketPath: flags.changelogsSocketPath,
    provider: `provider-opentofu:v${PROVIDER_VERSION}`,
    log,
  };
  return {
    settings: {
      pollMs: flags.poll,
      pollJitterMs: flags.pollJitter,
      timeoutMs: flags.timeout,
      concurrency: flags.maxReconcileRate ?? defaultConcurrency(readCapacity()),
      managementPolicies: flags.enableManagementPolicies,
      planOnly: flags.planOnly,
    },
    client,
    log,
    host,
    policies: new Policies(client, log),
    store: new Store(client, stateNamespace),
    events: new EventRecorder(client, log, stateNamespace),
    metrics: new WorkspaceMetrics(registry),
    changeLog: flags.enableChangelogs ? new ChangeLog(changeLogOptions) : undefined,
  };
}

try {
  await main();
  process.exit();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode);
  process.stderr.write(`${PROGRAM}: ${messageOf(error)}\n`);
  process.exit(1);
}
