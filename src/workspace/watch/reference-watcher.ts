import type { Logger } from 'pino';
import { FAMILIES } from '../../api/kinds.ts';
import type { Config } from '../../api/model.ts';
import { fingerprint } from '../../common/digest.ts';
import { ReverseIndex } from '../../common/reverse-index.ts';
import type { KubeClient, Selection } from '../../kube/client.ts';
import { Informer } from '../../kube/informer.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { CONFIG_MAPS, type Resource, SECRETS } from '../../kube/resources.ts';
import type { Urgency } from '../../scheduler/priority-queue.ts';
import { HISTORY_LABEL, RESOURCES_LABEL, STORE_SECRET_TYPE } from '../../state/labels.ts';
import { changeOf, type Dependency, deletionOf, dependenciesOfConfig, resourceOf } from './references.ts';

interface FluxSource extends KubeObject {
  status?: { artifact?: { digest?: string; url?: string } };
}

type Wake = (workspaceKey: string, urgency: Urgency) => void;

interface Watch {
  run(signal: AbortSignal): Promise<void>;
  started: Promise<void>;
}

/** Wakes Workspaces when something that they refer to changes. Of Secrets and ConfigMaps it sees only metadata. */
export class ReferenceWatcher {
  readonly #context: { client: KubeClient; log: Logger };
  readonly #signal: AbortSignal;
  readonly #wake: Wake;
  readonly #workspaces = new ReverseIndex();
  readonly #configs = new ReverseIndex();
  readonly #watches = new Map<string, Watch>();

  constructor(context: { client: KubeClient; log: Logger }, signal: AbortSignal, wake: Wake) {
    this.#context = context;
    this.#signal = signal;
    this.#wake = wake;
  }

  /** Resolves once no change can slip between a reconcile's read and the start of these watches. */
  async start(): Promise<void> {
    const versionOf = ({ metadata }: KubeObject): string => metadata.resourceVersion;
    this.#watchVersions(
      SECRETS,
      {
        metadataOnly: true,
        fieldSelector: `type!=${STORE_SECRET_TYPE},type!=${HISTORY_LABEL},type!=${RESOURCES_LABEL}`,
      },
      versionOf,
    );
    this.#watchVersions(CONFIG_MAPS, { metadataOnly: true }, versionOf);
    for (const kind of Object.values(FAMILIES).flatMap(({ configs }) => configs)) this.#watchConfigs(kind);
    await Promise.all([...this.#watches.values()].map(({ started }) => started));
  }

  track(workspaceKey: string, now: Dependency[] | undefined, before: Dependency[] | undefined): void {
    this.#workspaces.update(workspaceKey, now, before);
    // Flux's kinds are watched only once a Workspace uses one, since that takes a role that Crossplane does not grant.
    for (const resource of (now ?? []).map(resourceOf)) {
      if (this.#watches.has(changeOf(resource, ''))) continue;
      this.#watchVersions<FluxSource>(
        resource,
        {},
        ({ status }) => `${status?.artifact?.digest} ${status?.artifact?.url}`,
      );
    }
  }

  #watchVersions<T extends KubeObject>(
    resource: Resource,
    selection: Selection,
    summarize: (object: T) => string,
  ): void {
    const onChange = (key: string, now: string | undefined, before: string | undefined): void => {
      // The first list of a watch that starts late is most likely no news.
      if (now !== before) this.#happened(changeOf(resource, key), informer.state === 'synced' ? 'change' : 'check');
      if (now === undefined) this.#happened(deletionOf(resource, key));
    };
    const informer: Informer<T, string> = new Informer({ ...this.#context, resource, selection, summarize, onChange });
    this.#launch(resource, informer);
  }

  #watchConfigs(resource: Resource): void {
    const informer = new Informer<Config, { version: string; dependencies: Dependency[] }>({
      ...this.#context,
      resource,
      summarize: (config) => ({ version: fingerprint(config.spec), dependencies: dependenciesOfConfig(config) }),
      onChange: (key, now, before) => {
        this.#configs.update(changeOf(resource, key), now?.dependencies, before?.dependencies);
        if (now?.version !== before?.version) this.#happened(changeOf(resource, key));
      },
    });
    this.#launch(resource, informer);
  }

  #launch(resource: Resource, watch: Watch): void {
    this.#watches.set(changeOf(resource, ''), watch);
    void watch.run(this.#signal);
  }

  #happened(dependency: Dependency, urgency: Urgency = 'change'): void {
    for (const config of this.#configs.of(dependency)) this.#happened(config, urgency);
    for (const key of this.#workspaces.of(dependency)) this.#wake(key, urgency);
  }
}
