import type { Workspace } from '../api/model.ts';
import { fingerprint } from '../common/digest.ts';
import { hasCode, messageOf, wrapError } from '../common/errors.ts';
import { type KubeClient, listSecrets, retryOnConflict } from '../kube/client.ts';
import { keyOf, nameOf, type ObjectName } from '../kube/objects.ts';
import { SECRETS, type Secret } from '../kube/resources.ts';
import { Blobs } from './blobs.ts';
import { History, sweepHistory } from './history.ts';
import {
  BLOB_LABEL,
  LINEAGE_LABEL,
  RECORD_LABEL,
  recordId,
  recordSecretName,
  STORE_SECRET_TYPE,
  SUCCESSOR_LABEL,
  WORKSPACE_ANNOTATION,
} from './labels.ts';
import {
  blobsOf,
  decodeRecord,
  draftOf,
  emptyRecord,
  encodeRecord,
  hasState,
  isDisposable,
  type WorkspaceRecord,
} from './record/record.ts';
import type { Transitions } from './transitions/transition.ts';

const RECORD_KEY = 'record.json.gz';
/** A part that no record names may belong to a save in progress. */
const STRAY_PART_AGE_MS = 3_600_000;
/** A part with neither a record nor a Workspace may be an orphan's state, whose record someone is about to restore. */
const ABANDONED_PART_GRACE_MS = 7 * 24 * 3_600_000;

/** The durable records of all Workspaces, in one namespace. */
export class Store {
  readonly #client: KubeClient;
  readonly #namespace: string;
  /** When a sweep first found each part, by UID, without record and Workspace. */
  #abandonedSince = new Map<string, number>();

  constructor(client: KubeClient, namespace: string) {
    this.#client = client;
    this.#namespace = namespace;
  }

  /** A Workspace without a record gets an empty one. A record that cannot be read is an error. */
  async load({ namespace, name }: ObjectName): Promise<StoredRecord> {
    const record = new StoredRecord(this.#client, this.#namespace, { namespace, name });
    await record.reload();
    return record;
  }

  secretNameOf(workspace: ObjectName): string {
    return keyOf({ namespace: this.#namespace, name: recordSecretName(workspace) });
  }

  historyOf(workspace: Workspace): History {
    return new History(this.#client, this.#namespace, workspace);
  }

  async withLineage(lineage: string): Promise<WorkspaceRecord[]> {
    const labelSelector = `${LINEAGE_LABEL}=${fingerprint(lineage)}`;
    return (await this.#client.list<Secret>(SECRETS, { namespace: this.#namespace, labelSelector })).map(recordIn);
  }

  /**
   * The Workspaces whose state is meant for this one, came from this name, or was orphaned in its namespace under the
   * same spec.
   */
  async predecessorsOf(workspace: ObjectName, spec: string): Promise<ObjectName[]> {
    const labelSelector = `${SUCCESSOR_LABEL} in (${recordId(workspace)},${fingerprint(workspace.namespace, spec)})`;
    const secrets = await listSecrets(this.#client, this.#namespace, labelSelector);
    return secrets.map(({ metadata }) => nameOf(metadata.annotations?.[WORKSPACE_ANNOTATION] ?? ''));
  }

  /** Removes what a crash left behind: parts that no record names, and empty records of Workspaces that are gone. */
  async sweep(isGone: (workspace: ObjectName) => Promise<boolean>): Promise<void> {
    const namespace = this.#namespace;
    const parts = await listSecrets(this.#client, namespace, BLOB_LABEL);
    const recordsWithParts = new Set(parts.map(({ metadata }) => metadata.labels?.[RECORD_LABEL]));
    /** The IDs of the blobs that each record names, or undefined if it cannot be read. */
    const named = new Map<string | undefined, Set<string | undefined> | undefined>();
    for await (const { items } of this.#client.pages<Secret>(SECRETS, {
      namespace,
      labelSelector: `${RECORD_LABEL},!${BLOB_LABEL}`,
    })) {
      for (const secret of items) {
        const record = await Promise.resolve(secret)
          .then(recordIn)
          .catch(() => undefined);
        const id = secret.metadata.labels?.[RECORD_LABEL];
        named.set(id, record && new Set(blobsOf(record).map((blob) => blob.id)));
        // A record goes after its stray parts, because without it they would be kept for a week as an orphan's state.
        if (record && isDisposable(record) && !recordsWithParts.has(id) && (await isGone(record.workspace))) {
          await this.#client.delete(SECRETS, secret.metadata);
        }
      }
    }
    const abandonedSince = new Map<string, number>();
    for (const { metadata } of parts) {
      const { [RECORD_LABEL]: id, [BLOB_LABEL]: blob } = metadata.labels ?? {};
      const owner = metadata.annotations?.[WORKSPACE_ANNOTATION];
      if (named.has(id)) {
        const isOld = Date.now() - Date.parse(metadata.creationTimestamp) > STRAY_PART_AGE_MS;
        if (isOld && named.get(id)?.has(blob) === false) await this.#client.delete(SECRETS, metadata);
      } else if (owner && (await isGone(nameOf(owner)))) {
        const since = this.#abandonedSince.get(metadata.uid) ?? performance.now();
        abandonedSince.set(metadata.uid, since);
        if (performance.now() - since > ABANDONED_PART_GRACE_MS) await this.#client.delete(SECRETS, metadata);
      }
    }
    this.#abandonedSince = abandonedSince;
    await sweepHistory(this.#client, namespace, isGone);
  }
}

/** One Workspace's record. It comes into being with the first update that changes something. */
class StoredRecord {
  readonly blobs: Blobs;
  readonly #client: KubeClient;
  readonly #name: Required<ObjectName>;
  readonly #workspace: ObjectName;
  #secret: Secret | undefined;
  #value: WorkspaceRecord;
  #isStale = true;
  #lastUpdate: Promise<unknown> = Promise.resolve();

  constructor(client: KubeClient, namespace: string, workspace: ObjectName) {
    this.blobs = new Blobs(client, namespace, workspace);
    this.#client = client;
    this.#name = { namespace, name: recordSecretName(workspace) };
    this.#workspace = workspace;
    this.#value = emptyRecord(workspace);
  }

  get value(): WorkspaceRecord {
    return this.#value;
  }

  get exists(): boolean {
    return this.#secret !== undefined;
  }

  get secretName(): string {
    return keyOf(this.#name);
  }

  async reload(): Promise<void> {
    const secret = await wrapError(`cannot read Secret ${this.secretName}`, () =>
      this.#client.get<Secret>(SECRETS, this.#name),
    );
    this.#value = secret ? recordIn(secret) : emptyRecord(this.#workspace);
    this.#secret = secret;
    this.#isStale = false;
  }

  /** One compare-and-swap. Nothing is sent if the transitions change nothing. */
  async update(...transitions: Transitions): Promise<void> {
    await this.updateIf(() => true, ...transitions);
  }

  /** The same, provided that `precondition` is true of the very version that is replaced. Returns whether it was. */
  updateIf(precondition: (record: WorkspaceRecord) => boolean, ...transitions: Transitions): Promise<boolean> {
    const update = this.#lastUpdate.then(() => retryOnConflict(() => this.#swap(precondition, transitions)));
    this.#lastUpdate = update.catch(() => {});
    return update;
  }

  /** Removes a record that names no blob, unless someone has written to it since we last looked. */
  async remove(): Promise<void> {
    if (!this.#secret || blobsOf(this.#value).length > 0) return;
    const labelSelector = `${RECORD_LABEL}=${recordId(this.#workspace)},${BLOB_LABEL}`;
    // Listed first, so that parts of a later Workspace of this name cannot be among them.
    const strays = await listSecrets(this.#client, this.#name.namespace, labelSelector);
    this.#isStale = true;
    try {
      await this.#client.delete(SECRETS, this.#secret.metadata);
    } catch (error) {
      if (hasCode(error, 409)) return;
      throw error;
    }
    for (const { metadata } of strays) await this.#client.delete(SECRETS, metadata);
  }

  async #swap(precondition: (record: WorkspaceRecord) => boolean, transitions: Transitions): Promise<boolean> {
    if (this.#isStale) await this.reload();
    const before = this.#value;
    if (!precondition(before)) return false;
    const record = draftOf(before);
    for (const change of transitions) if (change) change(record);
    if (JSON.stringify(record) === JSON.stringify(before)) return true;
    // After any failure we cannot know whether the write went through.
    this.#isStale = true;
    this.#secret = await this.#write(record);
    this.#value = record;
    this.#isStale = false;
    const kept = new Set(blobsOf(record).map(({ id }) => id));
    for (const blob of blobsOf(before)) if (!kept.has(blob.id)) await this.blobs.discard(blob);
    return true;
  }

  #write(record: WorkspaceRecord): Promise<Secret> {
    const { [LINEAGE_LABEL]: _, [SUCCESSOR_LABEL]: __, ...otherLabels } = this.#secret?.metadata.labels ?? {};
    const labels = { ...otherLabels, ...labelsOf(record), [RECORD_LABEL]: recordId(this.#workspace) };
    const annotations = { ...this.#secret?.metadata.annotations, [WORKSPACE_ANNOTATION]: keyOf(this.#workspace) };
    const content = { type: STORE_SECRET_TYPE, data: { [RECORD_KEY]: encodeRecord(record).toString('base64') } };
    return this.#secret
      ? this.#client.replace<Secret>(SECRETS, {
          ...content,
          metadata: { ...this.#secret.metadata, labels, annotations },
        })
      : this.#client.create<Secret>(SECRETS, { ...content, metadata: { ...this.#name, labels, annotations } });
  }
}

// Only the type is exported, so that nobody can have a record that has not been read.
export type { StoredRecord };

function labelsOf(record: WorkspaceRecord): Record<string, string> {
  const { workspace, binding, moved, movedTo, movedFrom, orphanedSpec } = record;
  // The name that it had before is the one that comes back if the rename is reverted.
  const target = moved?.to ?? movedTo ?? (orphanedSpec ? undefined : movedFrom?.workspace);
  const successor = target ? recordId(nameOf(target)) : orphanedSpec && fingerprint(workspace.namespace, orphanedSpec);
  return {
    ...(binding?.hasBackend && !moved?.isComplete && { [LINEAGE_LABEL]: fingerprint(binding.lineage) }),
    ...(successor && hasState(record) && { [SUCCESSOR_LABEL]: successor }),
  };
}

function recordIn({ metadata, data }: Secret): WorkspaceRecord {
  try {
    return decodeRecord(Buffer.from(data?.[RECORD_KEY] ?? '', 'base64'));
  } catch (cause) {
    throw new Error(`cannot read the record in Secret ${keyOf(metadata)}: ${messageOf(cause)}`, { cause });
  }
}
