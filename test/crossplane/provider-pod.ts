// There is no kubelet. These do its part: they run a process as the Deployment that Crossplane made describes it.
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isListening } from '../servers/listening.ts';
import {
  ensureTools,
  type KubeObject,
  type ObjectHandle,
  objectPath,
  type Provider,
  poll,
  providerNamespace,
} from '../support/index.ts';
import type { ObjectWithStatus } from '../support/object-handle.ts';
import type { Installation } from './installation.ts';
import { findPrograms } from './programs.ts';

interface Probe {
  httpGet: { path: string; port: number };
}

interface Deployment extends KubeObject {
  spec: {
    replicas: number;
    template: {
      spec: {
        serviceAccountName: string;
        containers: [{ args?: string[]; livenessProbe?: Probe; readinessProbe?: Probe }];
      };
    };
  };
}

interface ProviderObject extends ObjectWithStatus {
  spec: { package: string };
  status?: ObjectWithStatus['status'] & { currentRevision?: string; currentIdentifier?: string };
}

export function providerObject(installation: Installation): Promise<ObjectHandle<ProviderObject>> {
  return installation.handle<ProviderObject>('pkg.crossplane.io/v1', 'Provider', 'provider-opentofu');
}

/** Runs our provider until the test ends. */
export async function runOurs(installation: Installation): Promise<Provider> {
  const { deployment, env } = await schedule(installation);
  const [{ args, livenessProbe, readinessProbe }] = deployment.spec.template.spec.containers;
  const defaultProbeAddress = { CROSSPLANE_OPENTOFU_PROVIDER_HEALTH_PROBE_BIND_ADDRESS: undefined };
  const provider = await installation.cluster.startProvider({ args, env: { ...env, ...defaultProbeAddress } });
  for (const { httpGet } of [livenessProbe, readinessProbe].filter((probe) => probe !== undefined)) {
    const url = `http://127.0.0.1:${httpGet.port}${httpGet.path}`;
    await poll(`${url} to pass`, async () => (await fetch(url)).ok);
  }
  await reportAvailable(installation, deployment);
  return provider;
}

/** Runs the original provider during `work`. The RBAC manager rests meanwhile, since both insist on port 8080. */
export async function withOriginal(installation: Installation, work: () => Promise<void>): Promise<void> {
  const { cluster, crossplane } = installation;
  const { deployment, env } = await schedule(installation);
  const { tofu, cliConfig } = await ensureTools(['tofu']);
  await crossplane.stopRbacManager();
  const original = cluster.sandbox.start(
    findPrograms('original').original,
    deployment.spec.template.spec.containers[0].args ?? [],
    {
      env: {
        ...env,
        PATH: `${dirname(tofu)}:${process.env.PATH}`,
        HOME: cluster.sandbox.makeDirectory('home'),
        XP_TF_DIR: cluster.sandbox.makeDirectory('work'),
        TF_CLI_CONFIG_FILE: cliConfig,
        AWS_EC2_METADATA_DISABLED: 'true',
      },
    },
  );
  await original.waitUntilUp(() => isListening(8080));
  await reportAvailable(installation, deployment);
  await work();
  await original.stop('SIGTERM');
  await crossplane.startRbacManager();
}

/** Waits for the current revision's Deployment and role, and gets a token of its service account. */
async function schedule(installation: Installation): Promise<{ deployment: Deployment; env: NodeJS.ProcessEnv }> {
  const { cluster } = installation;
  const provider = await providerObject(installation);
  const { status } = await provider.until(({ spec, status }) => status?.currentIdentifier === spec.package);
  const revision = status?.currentRevision ?? '';
  const handle = await installation.handle<Deployment>('apps/v1', 'Deployment', revision, providerNamespace);
  const deployment = await handle.until(({ spec }) => spec.replicas === 1);
  const account = deployment.spec.template.spec.serviceAccountName;

  const role = `crossplane:provider:${revision}:system`;
  await installation.handle('rbac.authorization.k8s.io/v1', 'ClusterRole', role);
  const binding = await installation.handle<KubeObject & { subjects?: { name: string }[] }>(
    'rbac.authorization.k8s.io/v1',
    'ClusterRoleBinding',
    role,
  );
  await binding.until(({ subjects }) => subjects?.some(({ name }) => name === account));

  const { stdout: token } = await cluster.kubectl(['create', 'token', account, `--namespace=${providerNamespace}`]);
  const kubeconfig = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
  kubeconfig.users[0].user = { token };
  const path = join(cluster.tempDirectory(), 'kubeconfig');
  writeFileSync(path, JSON.stringify(kubeconfig));
  // The second is for tofu's kubernetes backend.
  return { deployment, env: { KUBECONFIG: path, KUBE_CONFIG_PATH: path } };
}

async function reportAvailable(installation: Installation, deployment: Deployment): Promise<void> {
  const status = { conditions: [{ type: 'Available', status: 'True' }] };
  await installation.cluster.api.patch(`${objectPath(deployment)}/status`, { status });
  await (await providerObject(installation)).untilCondition('Healthy', 'True');
}
