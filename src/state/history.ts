import { isDeepStrictEqual } from 'node:util';
import type { Workspace } from '../api/model.ts';
import type { LastApply } from '../api/steering-schema.ts';
import { hasCode } from '../common/errors.ts';
import { isJsonObject } from '../common/json.ts';
import { readJson } from '../common/json-stream.ts';
import { isDenied, type KubeClient, listSecrets, retryOnConflict } from '../kube/client.ts';
import { type KubeObject, keyOf, nameOf, type ObjectName } from '../kube/objects.ts';
import { SECRETS, type Secret } from '../kube/resources.ts';
import { HISTORY_LABEL, RESOURCES_LABEL, recordId, WORKSPACE_ANNOTATION } from './labels.ts';
import type { Unrecorded } from './record/record.ts';
import { decodeResources, encodeResources, type ResourceList } from './resource-list.ts';

export const HISTORY_VERSION = 1;
export const RUNS_KEPT = 5;
/** The sequence number of the plan that waits. Runs count from 1. */
export const PENDING_PLAN = 0;
const RESOURCES = 'resources';
const PLAN_JSON = 'plan.json.gz';
const SEQUENCE_ANNOTATION = 'opentofu.upbound.io/sequence';
const SERIES_ANNOTATION = 'opentofu.upbound.io/series';
/** Takes the place of the owner reference, which cannot lead to another namespace. */
const OWNER_ANNOTATION = 'opentofu.upbound.io/owner-uid';

/** A run that changed something or failed, or the plan that waits. This is a stored format. */
export interface RunSummary extends Partial<LastApply> {
  version: number;
  sequence: number;
  /** The ID of its claim. */
  run?: string | undefined;
  /** apply, destroy or forget; plan for a reconcile that failed before any of those. */
  operation: string;
  /** Running, Succeeded, Failed, Interrupted; Pending for the waiting plan. */
  result: string;
  startedAt: string;
  error?: string | undefined;
  /** Runs in a row with the same value share one entry, so that retries do not push everything else out. */
  series?: string | undefined;
  /** How many lines are missing from the start of the log. */
  droppedLines?: number | undefined;
  unrecorded?: Unrecorded[] | undefined;
  hasPlanJson?: boolean | undefined;
}

export interface HistoryEntry {
  summary: RunSummary;
  plan: string;
  log: string;
  /** tofu's JSON plan, masked and gzipped. Only the plan that waits has it. */
  planJson?: Buffer | undefined;
}

/** One Secret of a history. */
interface Item {
  suffix: string;
  /** Also its type. */
  label: string;
  /** In base64. */
  data: Record<string, string>;
  annotations: Record<string, string>;
  /** Whether the Secret that is there has to stay as it is. */
  isCurrent(secret: Secret): Promise<boolean>;
}

/**
 * What people may read of a Workspace's plans, runs and resources, in Secrets beside it. Losing them loses no state. A namespace
 * that is being deleted takes no new Secrets, so the entries of a destroy there go to the state namespace.
 */
export class History {
  readonly #client: KubeClient;
  readonly #workspace: Workspace;
  /** Where entries may be, the usual place first. */
  readonly #namespaces: string[];
  readonly #id: string;

  constructor(client: KubeClient, stateNamespace: string, workspace: Workspace) {
    this.#client = client;
    this.#workspace = workspace;
    const { namespace = stateNamespace, deletionTimestamp } = workspace.metadata;
    this.#namespaces = deletionTimestamp ? [...new Set([namespace, stateNamespace])] : [namespace];
    this.#id = recordId(workspace.metadata);
  }

  /** Newest first. It reads by name, so it takes no right to list Secrets. */
  async runs(): Promise<HistoryEntry[]> {
    const entries = await Promise.all(Array.from({ length: RUNS_KEPT }, (_, slot) => this.read(slot + 1)));
    return entries.filter((entry) => entry !== undefined).sort((a, b) => b.summary.sequence - a.summary.sequence);
  }

  /** Whatever is in the place of that sequence number, which may be a later run. */
  async read(sequence: number): Promise<HistoryEntry | undefined> {
    const secret = await this.#find(suffixOf(sequence));
    if (!secret) return undefined;
    const summary = JSON.parse(textIn(secret, 'run.json')) as RunSummary;
    if (summary.version !== HISTORY_VERSION)
      throw new Error(`Secret ${keyOf(secret.metadata)} has format version ${summary.version}; upgrade`);
    const planJson = summary.hasPlanJson && Buffer.from(secret.data?.[PLAN_JSON] ?? '', 'base64');
    return { summary, plan: textIn(secret, 'plan.txt'), log: textIn(secret, 'log.txt'), ...(planJson && { planJson }) };
  }

  /** The number for a new entry, which is that of the last one if both are of the same series. */
  async nextSequence(series?: string): Promise<number> {
    const entries = (await this.#list())
      .filter((secret) => this.#isOurs(secret))
      .map(({ metadata: { annotations } }) => ({
        sequence: Number(annotations?.[SEQUENCE_ANNOTATION]) || 0,
        series: annotations?.[SERIES_ANNOTATION],
      }));
    const [last] = entries.sort((a, b) => b.sequence - a.sequence);
    // An earlier release keeps the annotation when it writes over an entry, so the annotation has the number too.
    return (last?.sequence ?? 0) + (series && last?.series === `${last?.sequence} ${series}` ? 0 : 1);
  }

  async write({ summary, plan, log, planJson }: HistoryEntry): Promise<void> {
    const { sequence, series } = summary;
    const texts = Object.entries({ 'run.json': JSON.stringify(summary), 'plan.txt': plan, 'log.txt': log });
    const data = Object.fromEntries(texts.map(([key, text]) => [key, Buffer.from(text).toString('base64')]));
    await this.#put({
      suffix: suffixOf(sequence),
      label: HISTORY_LABEL,
      // An earlier release leaves this key as it is when it writes over an entry, so the summary says if it counts.
      data: { ...data, ...(summary.hasPlanJson && { [PLAN_JSON]: planJson?.toString('base64') ?? '' }) },
      annotations: {
        [SEQUENCE_ANNOTATION]: String(sequence),
        ...(series && { [SERIES_ANNOTATION]: `${sequence} ${series}` }),
      },
      isCurrent: (secret) => hasEnded(secret, summary),
    });
  }

  /** Undefined if the provider has not listed them yet. */
  async readResources(): Promise<ResourceList | undefined> {
    const secret = await this.#find(RESOURCES);
    return secret && decodeResources(secret);
  }

  async writeResources(addresses: string[]): Promise<void> {
    const data = encodeResources(addresses);
    const isCurrent = async (secret: Secret): Promise<boolean> =>
      this.#isOurs(secret) && isDeepStrictEqual(secret.data, data);
    await this.#putIn(this.#namespaces[0] ?? '', {
      suffix: RESOURCES,
      label: RESOURCES_LABEL,
      data,
      annotations: {},
      isCurrent,
    });
  }

  async removePendingPlan(): Promise<void> {
    for (const namespace of this.#namespaces)
      await this.#client.delete(SECRETS, this.#nameOf(namespace, suffixOf(PENDING_PLAN)));
  }

  async removeAll(): Promise<void> {
    await this.#client.delete(SECRETS, this.#nameOf(this.#namespaces[0] ?? '', RESOURCES));
    for (const { metadata } of await this.#list())
      await this.#client.delete(SECRETS, { ...metadata, resourceVersion: undefined });
  }

  async #find(suffix: string): Promise<Secret | undefined> {
    for (const namespace of this.#namespaces) {
      const secret = await this.#client
        .get<Secret>(SECRETS, this.#nameOf(namespace, suffix))
        .catch((error: unknown) => {
          // A tenant may not read the state namespace, and still has the entries in their own.
          if (namespace === this.#namespaces[0] || !hasCode(error, 403)) throw error;
        });
      if (secret && this.#isOurs(secret)) return secret;
    }
    return undefined;
  }

  async #put(item: Item): Promise<void> {
    const [usual = '', fallback] = this.#namespaces;
    await this.#putIn(usual, item).catch((error: unknown) => {
      if (!fallback || !isDenied(error)) throw error;
      return this.#putIn(fallback, item);
    });
  }

  async #putIn(namespace: string, { suffix, label, data, annotations, isCurrent }: Item): Promise<void> {
    const { apiVersion, kind, metadata: owner } = this.#workspace;
    const name = this.#nameOf(namespace, suffix);
    const isBeside = namespace === this.#namespaces[0];
    const metadata = {
      ...name,
      labels: { [label]: this.#id },
      annotations: {
        [WORKSPACE_ANNOTATION]: keyOf(owner),
        ...annotations,
        ...(!isBeside && { [OWNER_ANNOTATION]: owner.uid }),
      },
      ownerReferences: isBeside ? [{ apiVersion, kind, name: owner.name, uid: owner.uid }] : [],
    };
    const secret = { metadata, type: label, data };
    await retryOnConflict(async () => {
      const isThere = await this.#client.get<Secret>(SECRETS, name);
      if (isThere && (await isCurrent(isThere))) return;
      const stale = Object.fromEntries(Object.keys(isThere?.data ?? {}).map((key) => [key, null]));
      await (isThere
        ? this.#client.merge(SECRETS, name, { ...secret, data: { ...stale, ...data } })
        : this.#client.create<Secret>(SECRETS, secret));
    });
  }

  async #list(): Promise<KubeObject[]> {
    const lists = this.#namespaces.map((each) => listSecrets(this.#client, each, `${HISTORY_LABEL}=${this.#id}`));
    return (await Promise.all(lists)).flat();
  }

  /** An earlier object of the same name may have left some. */
  #isOurs({ metadata }: KubeObject): boolean {
    return (
      (metadata.ownerReferences?.[0]?.uid ?? metadata.annotations?.[OWNER_ANNOTATION]) === this.#workspace.metadata.uid
    );
  }

  #nameOf(namespace: string, suffix: string): ObjectName {
    return { namespace, name: `tofu-${this.#id}-${suffix}` };
  }
}

function suffixOf(sequence: number): string {
  return sequence === PENDING_PLAN ? 'plan' : `run-${sequence % RUNS_KEPT}`;
}

function textIn({ data }: Secret, key: string): string {
  return Buffer.from(data?.[key] ?? '', 'base64').toString();
}

/** A controller that was frozen may still be reporting on a run that another has followed to its end. */
async function hasEnded(secret: Secret, { run, result }: RunSummary): Promise<boolean> {
  const stored =
    result === 'Running' && (await readJson(Buffer.from(textIn(secret, 'run.json')), { run: true, result: true }));
  return isJsonObject(stored) && stored.run === run && stored.result !== result;
}

/** Removes the entries that Kubernetes cannot collect, of Workspaces whose finalizer someone else has removed. */
export async function sweepHistory(
  client: KubeClient,
  namespace: string,
  isGone: (workspace: ObjectName) => Promise<boolean>,
): Promise<void> {
  for (const { metadata } of await listSecrets(client, namespace, HISTORY_LABEL)) {
    const { [OWNER_ANNOTATION]: uid, [WORKSPACE_ANNOTATION]: owner = '' } = metadata.annotations ?? {};
    if (uid && (await isGone(nameOf(owner)))) await client.delete(SECRETS, metadata);
  }
}
