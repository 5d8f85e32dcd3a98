import { join } from 'node:path';
import { CommanderError } from 'commander';
import type { Logger } from 'pino';
import { Counter, collectDefaultMetrics, Registry } from 'prom-client';
import { familyOf } from './api/kinds.ts';
import { ChangeLog } from './crossplane/change-log.ts';
import { ConfigController } from './crossplane/config-controller.ts';
import { hasCode, messageOf } from './errors.ts';
import { KubeClient } from './kube/client.ts';
import { loadKubeConfig, ownNamespace } from './kube/config.ts';
import { EventRecorder } from './kube/events.ts';
import { LEASES } from './kube/resources.ts';
import type { ObjectName } from './objects.ts';
import { healthRoutes, metricsRoutes, serve } from './process/endpoints.ts';
import { type Flags, PROGRAM, parseFlags } from './process/flags.ts';
import { keepHeapSmall } from './process/heap.ts';
import { startHousekeeping } from './process/housekeeping.ts';
import { electionFor, performDuties, replicaGroupOf } from './process/leadership.ts';
import { createLogger } from './process/log.ts';
import { Shutdown } from './process/shutdown.ts';
import { Relay } from './relay/relay.ts';
import { defaultConcurrency, readCapacity } from './scheduler/capacity.ts';
import { findMemoryCgroup } from './scheduler/cgroup.ts';
import { MemoryGuard } from './scheduler/memory-guard.ts';
import { QueueMetrics } from './scheduler/metrics.ts';
import { EVERYTHING, Replicas } from './scheduler/replicas.ts';
import { Sources } from './source/sources.ts';
import { hasEnded, identifyProcess } from './state/liveness.ts';
import { processIdentity } from './state/record-schema.ts';
import { Store } from './state/store.ts';
import { findBinaries, listVersions, warningAbout } from './tofu/binaries.ts';
import { collect } from './workdir/collector.ts';
import { Layout } from './workdir/layout.ts';
import { ProviderStore } from './workdir/provider-store.ts';
import { WorkspaceController } from './workspace/controller.ts';
import type { Services } from './workspace/pass.ts';
import { WorkspaceMetrics } from './workspace/report/metrics.ts';
import { addGauges } from './workspace/watch/gauges.ts';

/** Set by the bundler. */
declare const PROVIDER_VERSION: string;

/** A lost replica is noticed after five of these. */
const MAX_BEAT_MS = 5000;

const { env } = process;

async function main(): Promise<void> {
  keepHeapSmall();
  const flags = parseFlags(process.argv.slice(2), env, PROVIDER_VERSION);
  const log = await createLogger(flags);
  const shutdown = new Shutdown();
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) {
    process.on(signal, () => {
      log.info({ signal }, 'shutting down');
      shutdown.begin('the provider is shutting down', flags.shutdownGrace);
    });
  }
  const registry = new Registry();
  const { services, namespace } = await createServices(flags, log, registry);
  const { client, settings, binaries } = services;
  await checkSelector(client, namespace, settings.labelSelector);

  const queueMetrics = new QueueMetrics(registry);
  let configs: ConfigController | undefined;
  const workspaces = new WorkspaceController({
    services,
    queueMetrics,
    share: flags.sharding ? replicasFor(services, namespace) : EVERYTHING,
    stop: shutdown,
    onGone: (name, uid) => configs?.workspaceGone(name, uid),
  });
  addGauges(registry, () => workspaces.servedSummaries());

  // A standby counts as ready, or a rolling update would wait for a Lease that the old pod never gives up.
  let isStandby = flags.leaderElection && !flags.sharding;
  const isReady = (): boolean => isStandby || workspaces.isServing;
  await serve('metrics', flags.metricsBindAddress, metricsRoutes(registry), log);
  await serve('health probes', flags.healthProbeBindAddress, healthRoutes(isReady), log);
  log.info(
    { version: PROVIDER_VERSION, tofu: listVersions(binaries), concurrency: settings.concurrency },
    'provider started',
  );

  for (const warning of binaries.flatMap((binary) => warningAbout(binary) ?? [])) log.warn(warning);
  if (flags.enableExternalSecretStores)
    log.warn('external secret stores are not supported, so publishConnectionDetailsTo has no effect');

  const housekeeping = { intervalMs: flags.gcInterval, log };
  const election = electionFor(services, namespace, settings.labelSelector, {
    description: JSON.stringify(services.process),
    hasEnded: async (other) => hasEnded(processIdentity.parse(JSON.parse(other)), services.process),
  });
  await performDuties(flags, election, shutdown, log, {
    serveWorkspaces: (signal) => {
      isStandby = false;
      startHousekeeping('garbage collection', { ...housekeeping, signal }, () =>
        collect({
          ...services,
          liveUids: () => workspaces.liveUids(),
          collectTrees: (inUse) => services.sources.collect(inUse),
        }),
      );
      return workspaces.run();
    },
    keepAccounts: (signal) => {
      const isGone = async (name: ObjectName): Promise<boolean> => !(await client.get(familyOf(name).workspace, name));
      startHousekeeping('sweep of stray Secrets', { ...housekeeping, signal }, () => services.store.sweep(isGone));
      configs = new ConfigController({ ...services, queueMetrics });
      return configs.run(signal);
    },
  });
  await services.changeLog?.flush();
  log.info('provider stopped');
}

function replicasFor({ client, log, settings, process: self }: Services, namespace: string): Replicas {
  return new Replicas({
    client,
    log,
    namespace,
    group: replicaGroupOf(settings.labelSelector),
    // A restarted container keeps its pod's share.
    id: self.podUid ?? self.instance,
    host: self.host,
    beatMs: Math.min(MAX_BEAT_MS, settings.claimTtlMs / 6),
  });
}

/** Only the API server knows the syntax. Any other trouble with it is for the watches to wait out. */
async function checkSelector(client: KubeClient, namespace: string, labelSelector: string): Promise<void> {
  if (!labelSelector) return;
  await client.list(LEASES, { namespace, labelSelector, metadataOnly: true }).catch((cause: unknown) => {
    if (hasCode(cause, 400)) throw new Error(`--watch-label-selector is invalid: ${messageOf(cause)}`, { cause });
  });
}

async function createServices(
  flags: Flags,
  log: Logger,
  registry: Registry,
): Promise<{ services: Services; namespace: string }> {
  const layout = new Layout(env.XP_TF_DIR || '/tofu');
  await layout.checkWritable();
  // The default precision would wake an idle process a hundred times a second.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 1000 });
  const requests = new Counter({
    name: 'rest_client_requests_total',
    help: 'Requests to the API server.',
    labelNames: ['code', 'method'],
    registers: [registry],
  });
  const kubeConfig = loadKubeConfig(env);
  const client = new KubeClient(kubeConfig, {
    userAgent: `${PROGRAM}/${PROVIDER_VERSION}`,
    onResponse: (method, code) => requests.inc({ method, code: code || '<error>' }),
  });
  const namespace = ownNamespace(env, kubeConfig);
  const stateNamespace = flags.stateNamespace || namespace;
  const changeLogOptions = {
    socketPath: flags.changelogsSocketPath,
    provider: `provider-opentofu:v${PROVIDER_VERSION}`,
    log,
  };
  const services: Services = {
    settings: {
      pollMs: flags.poll,
      pollJitterMs: flags.pollJitter,
      timeoutMs: flags.timeout,
      concurrency: flags.maxReconcileRate ?? defaultConcurrency(readCapacity()),
      managementPolicies: flags.enableManagementPolicies,
      errorFormat: flags.errorFormat,
      planOnly: flags.planOnly,
      claimTtlMs: flags.claimTtl,
      labelSelector: flags.watchLabelSelector.trim(),
    },
    client,
    log,
    layout,
    events: new EventRecorder(client, log, stateNamespace),
    providers: new ProviderStore(env.TF_PLUGIN_CACHE_DIR || join(layout.root, 'plugin-cache')),
    relay: flags.fastDriftChecks ? new Relay({ directory: join(layout.root, 'schemas') }) : undefined,
    sources: new Sources({ directory: join(layout.root, 'sources'), client }),
    binaries: await findBinaries(env.PATH ?? ''),
    memoryGuard: new MemoryGuard(findMemoryCgroup(), log),
    metrics: new WorkspaceMetrics(registry),
    store: new Store(client, stateNamespace),
    process: await identifyProcess(),
    changeLog: flags.enableChangelogs ? new ChangeLog(changeLogOptions) : undefined,
  };
  return { services, namespace };
}

try {
  await main();
  process.exit();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode);
  process.stderr.write(`${PROGRAM}: ${messageOf(error)}\n`);
  process.exit(1);
}
