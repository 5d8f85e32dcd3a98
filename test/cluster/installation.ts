import { ApiClient, collectionPath } from '../../src/dev/cluster/api-client.ts';
import { poll } from '../../src/dev/cluster/poll.ts';
import { providerNamespace } from '../../src/dev/cluster/provider-identity.ts';
import { firstOf, readExample } from '../examples/manifests.ts';
import { runnerNamespace } from '../support/kubelet.ts';
import { namespacedScope } from '../support/scopes.ts';
import { Tenant } from '../support/tenant.ts';
import { IMAGES } from './images.ts';

export const api = new ApiClient(JSON.parse(process.env.TEST_CLUSTER ?? '{}'));
export const cluster = { api, providers: [], providerKubeconfig: '' };
export const DEPLOYMENT = `/apis/apps/v1/namespaces/${providerNamespace}/deployments/provider-opentofu`;
export const CONTROLLER_CANARY = 'canary-of-the-controller';

const RESTRICTED = { 'pod-security.kubernetes.io/enforce': 'restricted' };
const RBAC = 'rbac.authorization.k8s.io';
const TOKEN_DIRECTORY = '/var/run/secrets/kubernetes.io/serviceaccount';
/** A shell command that calls the API server as its Pod's account. The path follows directly. */
export const CURL = `curl -s --cacert ${TOKEN_DIRECTORY}/ca.crt -H "Authorization: Bearer $(cat ${TOKEN_DIRECTORY}/token)" -H Content-Type:application/json https://$KUBERNETES_SERVICE_HOST`;

/** Deploys the provider as Crossplane would with the example's runtime config, and applies the runners' example. */
export async function install(): Promise<void> {
  await api.patch(`/api/v1/namespaces/${providerNamespace}`, { metadata: { labels: RESTRICTED } });
  for (const manifest of ['runners/namespace.yaml', 'runners/rbac.yaml'].flatMap(readExample))
    await api.create(manifest);
  const metadata = { name: 'provider-opentofu', namespace: providerNamespace };
  await api.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata });
  const { spec } = firstOf('install/runtime-config.yaml').spec.deploymentTemplate;
  const labels = { 'pkg.crossplane.io/provider': 'provider-opentofu' };
  const [container] = spec.template.spec.containers;
  container.image = IMAGES.first;
  container.args.push(`--runner-namespace=${runnerNamespace}`, '--isolation=required', '--shutdown-grace=5s');
  container.env = [{ name: 'CANARY', value: CONTROLLER_CANARY }];
  // A small machine has no room for what a real installation asks for.
  container.resources.requests = { cpu: '100m', memory: '256Mi' };
  const template = { metadata: { labels }, spec: { ...spec.template.spec, serviceAccountName: metadata.name } };
  await api.create({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata,
    spec: { ...spec, selector: { matchLabels: labels }, template },
  });
  await poll('the provider to be ready', async () => (await api.get(DEPLOYMENT)).status.readyReplicas, {
    explain: describePods,
  });
}

async function describePods(): Promise<string> {
  const events = await api.list('/api/v1/events?fieldSelector=type=Warning');
  return JSON.stringify([
    (await api.list('/api/v1/pods')).map(({ status }) => status),
    events.map(({ message }) => message),
  ]);
}

/**
 * A namespace with a config whose runners have an account of their own. Its cloud is another namespace, in which only
 * that account may act, and where each resource that is made or destroyed leaves a ConfigMap.
 */
export class Team {
  readonly tenant = new Tenant(cluster, namespacedScope);
  readonly name = this.tenant.namespace;
  readonly cloud = `${this.name}-cloud`;
  config;

  static async create(runner = {}, spec: (team: Team) => Promise<object> = async () => ({})): Promise<Team> {
    const team = new Team();
    const { name, cloud, tenant } = team;
    for (const namespace of [name, cloud])
      await api.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
    await api.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, namespace: runnerNamespace } });
    const [apiVersion, metadata] = [`${RBAC}/v1`, { name, namespace: cloud }];
    const [, , backendRole] = readExample('runners/kubernetes-backend.yaml');
    const rules = [...backendRole.rules, { apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'create'] }];
    await api.create({ apiVersion, kind: 'Role', metadata, rules });
    const subjects = [{ kind: 'ServiceAccount', name, namespace: runnerNamespace }];
    await api.create({
      apiVersion,
      kind: 'RoleBinding',
      metadata,
      roleRef: { apiGroup: RBAC, kind: 'Role', name },
      subjects,
    });
    const own = { allowedNamespaces: [name], runner: { serviceAccountName: name, idleTimeout: '30s', ...runner } };
    team.config = await tenant.config({ ...own, ...(await spec(team)) }, { kind: 'ClusterProviderConfig' });
    return team;
  }

  workspace(module: string, forProvider = {}) {
    return this.tenant.workspace({ module, ...forProvider }, { config: this.config });
  }

  pods() {
    return api.list(
      `${collectionPath('v1', 'Pod', runnerNamespace)}?labelSelector=opentofu.upbound.io/namespace=${this.name}`,
    );
  }

  /** HCL for a resource. `first` is a shell script that runs before it is made. */
  resource(name: string, first = 'true', body = ''): string {
    return `resource "terraform_data" "${name}" {
  ${body}
  ${provisioner(`${first}\n${this.#note(`made-${name}`)}`)}
  ${provisioner(this.#note(`destroyed-${name}`), 'when = destroy')}
}
`;
  }

  /** A script that lasts until `release`. */
  get wait(): string {
    return `${this.#note('waiting')}\nuntil ${CURL}${this.#path}/released -f -o /dev/null; do sleep 0.5; done`;
  }

  untilWaiting() {
    return poll('the apply to be under way', async () => (await this.ledger()).includes('waiting'), {
      explain: describePods,
    });
  }

  release() {
    return api.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'released', namespace: this.cloud } });
  }

  async ledger(): Promise<string[]> {
    return (await api.list(this.#path)).flatMap(({ data }) => data?.entry ?? []).sort();
  }

  get #path(): string {
    return collectionPath('v1', 'ConfigMap', this.cloud);
  }

  #note(entry: string): string {
    return `${CURL}${this.#path} -f -o /dev/null -d '${JSON.stringify({ metadata: { generateName: 'entry-' }, data: { entry } })}'`;
  }
}

export function provisioner(script: string, body = ''): string {
  return `provisioner "local-exec" {\n ${body}\n interpreter = ["bash", "-c"]\n command = ${JSON.stringify(script).replaceAll('%{', '%%{')}\n}`;
}
