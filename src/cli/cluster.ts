import { quote } from 'shlex';
import type { Scope } from '../api/common.ts';
import { FAMILIES, groupOf } from '../api/kinds.ts';
import type { Workspace } from '../api/model.ts';
import { findCause, hasCode, messageOf } from '../common/errors.ts';
import { ApiError, KubeClient } from '../kube/client.ts';
import { type ClusterChoice, chooseKubeConfig } from '../kube/config.ts';
import type { KubeObject, ObjectName } from '../kube/objects.ts';
import { Store } from '../state/store.ts';
import type { Terminal } from './terminal.ts';

export const DEFAULT_STATE_NAMESPACE = 'crossplane-system';
/** Flux undoes what any manager whose name starts with "kubectl" wrote. */
const FIELD_MANAGER = 'tofu-plugin';
const SELF_REVIEWS = {
  apiVersion: 'authentication.k8s.io/v1',
  kind: 'SelfSubjectReview',
  plural: 'selfsubjectreviews',
};
const SCOPES: Scope[] = ['Namespaced', 'Cluster'];

export interface GlobalOptions extends ClusterChoice {
  namespace?: string | undefined;
  scope?: 'namespaced' | 'cluster' | undefined;
  stateNamespace: string;
}

export class NotFound extends Error {}

/** The API server that the flags lead to, and the Workspaces of both scopes on it. */
export class Cluster {
  readonly client: KubeClient;
  readonly store: Store;
  readonly options: GlobalOptions;
  readonly terminal: Terminal;
  readonly namespace: string;
  #username: Promise<string | undefined> | undefined;

  constructor(options: GlobalOptions, env: NodeJS.ProcessEnv, terminal: Terminal) {
    const config = chooseKubeConfig(env, options);
    this.client = new KubeClient(config, { userAgent: 'kubectl-tofu', fieldManager: FIELD_MANAGER });
    this.store = new Store(this.client, options.stateNamespace);
    this.options = options;
    this.terminal = terminal;
    this.namespace = options.namespace || config.getContextObject(config.currentContext)?.namespace || 'default';
  }

  /** Looks in the namespace, and then among the cluster-scoped Workspaces. */
  async find(argument: string): Promise<Workspace> {
    const { name, namespace, scopes } = this.#parseName(argument);
    const { found, refusals } = await inEach(scopes, async (scope) => {
      const where = scope === 'Namespaced' ? { namespace, name } : { name };
      const workspace = await this.client.get<Workspace>(FAMILIES[scope].workspace, where);
      return workspace ? [workspace] : [];
    });
    const [workspace, namesake] = found;
    if (namesake && !this.options.namespace)
      this.terminal.note(`Using ${namespace}/${name}. For the cluster-scoped ${name}, add --scope cluster.`);
    if (workspace) return workspace;
    const searched = scopes.filter((scope) => !refusals.has(scope));
    if (searched.length === 0) throw [...refusals.values()][0];
    const places = searched.map((scope) => (scope === 'Cluster' ? 'at cluster scope' : `in namespace ${namespace}`));
    const unseen = [...refusals.values()].map((refusal) => `\nNot searched: ${messageOf(refusal)}`).join('');
    throw new NotFound(`no Workspace "${name}" ${places.join(' or ')}; "kubectl tofu list -A" shows them all${unseen}`);
  }

  /** The names that an argument may mean, in the order in which they are looked for. */
  namesFor(argument: string): ObjectName[] {
    const { name, namespace, scopes } = this.#parseName(argument);
    return scopes.map((scope) => (scope === 'Namespaced' ? { namespace, name } : { name }));
  }

  /** A command line that reaches this very Workspace when it is pasted. */
  command({ name, namespace }: ObjectName, verb: string, ...args: string[]): string {
    const { context, kubeconfig, scope, stateNamespace } = this.options;
    const flags = Object.entries({
      '-n': namespace,
      '--scope': namespace ? scope : 'cluster',
      '--context': context,
      '--kubeconfig': kubeconfig,
      '--state-namespace': stateNamespace === DEFAULT_STATE_NAMESPACE ? undefined : stateNamespace,
    }).flatMap(([flag, value]) => (value ? [flag, value] : []));
    return `kubectl tofu ${verb} ${[name, ...args, ...flags].map(quote).join(' ')}`;
  }

  async list(allNamespaces: boolean, labelSelector: string | undefined): Promise<Workspace[]> {
    const scopes = this.#scopes;
    const { found, refusals } = await inEach(scopes, (scope) => {
      const namespace = scope === 'Cluster' || allNamespaces ? undefined : this.namespace;
      return this.client.list<Workspace>(FAMILIES[scope].workspace, { namespace, labelSelector });
    });
    if (refusals.size === scopes.length) {
      const denial = [...refusals.values()].find(isForbidden);
      throw denial ?? new Error('this cluster has no Workspace kind; install the provider, or check --context');
    }
    // A tenant is not expected to see the cluster scope, but an incomplete namespace would mislead.
    const refusal = refusals.get('Namespaced');
    if (isForbidden(refusal)) this.terminal.note(`Showing only cluster-scoped Workspaces: ${messageOf(refusal)}`);
    return found;
  }

  /** Undefined if the API server does not say. */
  async username(): Promise<string | undefined> {
    type Review = KubeObject & { status?: { userInfo?: { username?: string } } };
    this.#username ??= this.client.create<Review>(SELF_REVIEWS, { metadata: { name: '' } }).then(
      ({ status }) => status?.userInfo?.username,
      (error: unknown) => {
        if (!hasCode(error, 403, 404)) throw error;
        return undefined;
      },
    );
    return this.#username;
  }

  get #scopes(): Scope[] {
    return SCOPES.filter((scope) => scope.toLowerCase() === (this.options.scope ?? scope.toLowerCase()));
  }

  /** Takes what `kubectl get -o name` prints, and the NAMESPACE/NAME and /NAME of the provider's messages. */
  #parseName(argument: string): { name: string; namespace: string; scopes: Scope[] } {
    const [, prefix, name = ''] = argument.match(/^(?:([^/]*)\/)?(.*)$/s) ?? [];
    const { namespace } = this;
    if (prefix === '') return { name, namespace, scopes: ['Cluster'] };
    if (!prefix || /^workspaces?$/i.test(prefix)) return { name, namespace, scopes: this.#scopes };
    const scope = SCOPES.find((each) => prefix.replace(/^workspaces?\./i, '') === groupOf(FAMILIES[each].workspace));
    return scope ? { name, namespace, scopes: [scope] } : { name, namespace: prefix, scopes: ['Namespaced'] };
  }
}

export function isForbidden(error: unknown): boolean {
  return findCause(error, ApiError)?.code === 403;
}

/** For a `catch` where the user can do without what they may not read. */
export function unlessForbidden(error: unknown): undefined {
  if (isForbidden(error)) return undefined;
  throw error;
}

/** A scope may be closed to the user, or not be installed. */
async function inEach(
  scopes: Scope[],
  read: (scope: Scope) => Promise<Workspace[]>,
): Promise<{ found: Workspace[]; refusals: Map<Scope, unknown> }> {
  const refusals = new Map<Scope, unknown>();
  let found: Workspace[] = [];
  for (const scope of scopes) {
    try {
      found = found.concat(await read(scope));
    } catch (error) {
      if (!hasCode(error, 403, 404)) throw error;
      refusals.set(scope, error);
    }
  }
  return { found, refusals };
}
