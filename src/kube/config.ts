import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import { messageOf } from '../common/errors.ts';
import { proxyFor } from '../common/proxy.ts';

const POD_NAMESPACE_FILE = '/var/run/secrets/kubernetes.io/serviceaccount/namespace';

/** What a person says with kubectl's flags of the same names. */
export interface ClusterChoice {
  kubeconfig?: string | undefined;
  context?: string | undefined;
}

/** KUBECONFIG, else the pod's service account, else ~/.kube/config. Unlike client-node, never localhost:8080. */
export function loadKubeConfig(env: NodeJS.ProcessEnv): KubeConfig {
  return !env.KUBECONFIG && env.KUBERNETES_SERVICE_HOST ? inCluster() : fromFiles(candidatesIn(env));
}

/** As kubectl chooses: the flag, KUBECONFIG, ~/.kube/config, and only then the pod's service account. */
export function chooseKubeConfig(env: NodeJS.ProcessEnv, { kubeconfig, context }: ClusterChoice): KubeConfig {
  if (kubeconfig && !existsSync(kubeconfig)) throw new Error(`cannot read --kubeconfig ${kubeconfig}: no such file`);
  const candidates = kubeconfig ? [kubeconfig] : candidatesIn(env);
  const config = candidates.some((path) => existsSync(path)) ? fromFiles(candidates) : loadKubeConfig(env);
  if (context) config.setCurrentContext(context);
  if (config.getContextObject(config.currentContext)) return withProxy(config, env);
  const problem = config.currentContext ? `no context "${config.currentContext}"` : 'no current context';
  const known = config.contexts.map(({ name }) => name).join(', ') || 'none';
  throw new Error(`the kubeconfig has ${problem}; choose one with --context (it has: ${known})`);
}

/** Not for the provider, whose HTTPS_PROXY has always been for downloads and for tofu alone. */
function withProxy(config: KubeConfig, env: NodeJS.ProcessEnv): KubeConfig {
  config.clusters = config.clusters.map((cluster) => ({
    ...cluster,
    proxyUrl: cluster.proxyUrl ?? (URL.canParse(cluster.server) ? proxyFor(new URL(cluster.server), env) : undefined),
  }));
  return config;
}

function candidatesIn(env: NodeJS.ProcessEnv): string[] {
  return env.KUBECONFIG ? env.KUBECONFIG.split(delimiter) : [join(homedir(), '.kube', 'config')];
}

function inCluster(): KubeConfig {
  const config = new KubeConfig();
  config.loadFromCluster();
  return config;
}

/** The first file to define a name wins, as in client-go. client-node's own merge refuses a name that comes twice. */
function fromFiles(candidates: string[]): KubeConfig {
  const files = candidates.filter((path) => existsSync(path)).map(fromFile);
  if (files.length === 0)
    throw new Error(`cannot find a cluster: not in a pod, and no kubeconfig at ${candidates.join(', ')}`);
  const config = new KubeConfig();
  config.loadFromOptions({
    clusters: files.flatMap(({ clusters }) => clusters),
    users: files.flatMap(({ users }) => users),
    contexts: files.flatMap(({ contexts }) => contexts),
    currentContext: files.find(({ currentContext }) => currentContext)?.currentContext ?? '',
  });
  return config;
}

function fromFile(path: string): KubeConfig {
  const config = new KubeConfig();
  try {
    const text = readFileSync(path, 'utf8');
    if (text.trim()) config.loadFromString(text);
    config.makePathsAbsolute(dirname(resolve(path)));
  } catch (cause) {
    // The lines after the first quote the file, which has credentials.
    throw new Error(`cannot read the kubeconfig ${path}: ${messageOf(cause).split('\n')[0]}`, { cause });
  }
  return config;
}

/** The namespace that this process runs in, or stands in for when it runs outside a cluster. */
export function ownNamespace(env: NodeJS.ProcessEnv, config: KubeConfig): string {
  if (env.POD_NAMESPACE) return env.POD_NAMESPACE;
  if (existsSync(POD_NAMESPACE_FILE)) return readFileSync(POD_NAMESPACE_FILE, 'utf8').trim();
  return config.getContextObject(config.currentContext)?.namespace ?? 'default';
}
