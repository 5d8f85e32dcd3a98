import { hasCode } from '../common/errors.ts';
import { canonicalJson } from '../common/json.ts';
import { type KubeClient, retryOnConflict } from './client.ts';
import { type KubeObject, managersOf } from './objects.ts';
import type { Resource } from './resources.ts';

/** The object was deleted, or replaced by another of the same name, while we worked on it. */
export class ObjectGone extends Error {}

/** Changes to one object. Each is made against its newest version, and none is sent if it would change nothing. */
export class Editor<T extends KubeObject & { status?: unknown }> {
  readonly #client: KubeClient;
  readonly #resource: Resource;
  #latest: T;

  constructor(client: KubeClient, resource: Resource, object: T) {
    this.#client = client;
    this.#resource = resource;
    this.#latest = object;
  }

  get latest(): T {
    return this.#latest;
  }

  async refresh(): Promise<T> {
    const object = await this.#client.get<T>(this.#resource, this.#latest.metadata);
    if (object?.metadata.uid !== this.#latest.metadata.uid) throw new ObjectGone('the object no longer exists');
    this.#latest = object;
    return object;
  }

  /** Whether no other field manager, such as a GitOps tool, has set the annotation. */
  isOnlyManagerOf(annotation: string): boolean {
    return managersOf(this.#latest, annotation).every((manager) => manager === this.#client.fieldManager);
  }

  addFinalizer(finalizer: string): Promise<void> {
    return this.editMetadata(({ metadata: { finalizers = [] } }) =>
      finalizers.includes(finalizer) ? undefined : { finalizers: [...finalizers, finalizer] },
    );
  }

  removeFinalizer(finalizer: string): Promise<void> {
    return this.editMetadata(({ metadata: { finalizers = [] } }) =>
      finalizers.includes(finalizer) ? { finalizers: finalizers.filter((other) => other !== finalizer) } : undefined,
    );
  }

  /** `patchOf` gives a merge patch for the metadata, or undefined if there is nothing to change. */
  editMetadata(patchOf: (object: T) => object | undefined): Promise<void> {
    return this.#edit((object) => {
      const patch = patchOf(object);
      const metadata = { ...patch, resourceVersion: object.metadata.resourceVersion };
      return patch && this.#client.merge<T>(this.#resource, object.metadata, { metadata });
    });
  }

  editStatus(statusOf: (object: T) => NonNullable<T['status']>): Promise<void> {
    return this.#edit((object) => {
      const status = statusOf(object);
      if (canonicalJson(status) === canonicalJson(object.status ?? {})) return undefined;
      return this.#client.replaceStatus(this.#resource, object, status);
    });
  }

  async #edit(write: (object: T) => Promise<T> | undefined): Promise<void> {
    try {
      await retryOnConflict(async (attempt) => {
        const object = attempt === 1 ? this.#latest : await this.refresh();
        this.#latest = (await write(object)) ?? object;
      });
    } catch (cause) {
      throw hasCode(cause, 404) ? new ObjectGone('the object no longer exists', { cause }) : cause;
    }
  }
}
