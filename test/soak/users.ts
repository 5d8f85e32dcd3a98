import { setTimeout as delay } from 'node:timers/promises';
import { ApiError, collectionPath, objectPath } from '../../src/dev/cluster/api-client.ts';
import { poll } from '../../src/dev/cluster/poll.ts';
import { conditionOf } from '../support/object-handle.ts';
import { scopes } from '../support/scopes.ts';
import { Tenant } from '../support/tenant.ts';
import { isReady, type WorkspaceObject } from '../support/workspace-handle.ts';
import { Random } from './random.ts';
import type { Stage } from './stage.ts';
import { RESOURCES, type Resource, type World } from './world.ts';

/** What was asked of one Workspace, and when. */
export interface Wish {
  /** Its first name, which stays its external name. */
  name: string;
  /** The object that has it now. */
  path: string;
  home: Home;
  module: string;
  /** Its names so far, the present one last. */
  names: string[];
  uids: Set<string>;
  /** Until it has first converged under its present name. */
  isMoving: boolean;
  holds: boolean;
  /** The time at which each version of each resource was asked for. */
  versions: Record<Resource, number[]>;
  deletedAt?: number;
  /** A time at which it is known to have still been there. */
  lastSeenAt?: number;
}

interface Home {
  tenant: Tenant;
  config: { name: string };
}

/** The name under which a Workspace was created, from any that it has had since. */
export function firstNameOf(name: string): string {
  return name?.replace(/-renamed-\d+$/, '');
}

/** Creates, changes, drifts, renames and deletes Workspaces. */
export class Users {
  readonly wishes = new Map<string, Wish>();
  readonly counts = { created: 0, changed: 0, drifted: 0, renamed: 0, deleted: 0 };
  /** The Workspaces at the last look, by first name. */
  seen = new Map<string, WorkspaceObject>();
  /** The first names of those that still have an object of an earlier name. */
  #lingering = new Set<string>();
  readonly #stage: Stage;
  readonly #world: World;
  readonly #random: Random;
  readonly #homes: Home[] = [];
  readonly #slots: Wish[] = [];

  constructor(stage: Stage, world: World, seed: number) {
    this.#stage = stage;
    this.#world = world;
    this.#random = new Random(seed, 'users');
  }

  async moveIn(): Promise<void> {
    for (const scope of scopes) {
      const tenant = new Tenant(this.#stage, scope);
      await this.#stage.createNamespace(tenant.namespace);
      for (const hasBackend of [false, true]) {
        const spec = hasBackend ? { configuration: tenant.kubernetesBackend() } : {};
        const config = await (this.#stage.kubelet
          ? tenant.config({ ...spec, runner: { idleTimeout: '15s' } }, { kind: scope.configKinds.at(-1) })
          : tenant.config(spec));
        this.#homes.push({ tenant, config });
      }
    }
  }

  /** Grows the fleet to `size`, and then keeps it at that. */
  async work(size: number, paceMs: number, done: AbortSignal): Promise<void> {
    while (!this.#stage.ended.aborted && (!done.aborted || this.#slots.length < size)) {
      const [slot, action] = [this.#random.between(0, size), this.#random.between(0, 12)];
      const wish = this.#slots[slot];
      if (this.#slots.length < size) await this.create(this.#slots.length, this.#random.between(2, 30) / 10);
      else if (action < 5) await this.change(wish);
      else if (action < 8) this.#drift(wish);
      else if (action < 10) await this.rename(wish);
      // Deleted before its first plan, the new object would leave the state as an orphan.
      else if (!wish.isMoving) await this.delete(wish).then(() => this.create(slot, 0.2 + slot / size));
      await delay(paceMs);
    }
  }

  /** By default it takes the scopes and the kinds of state in turn. */
  async create(slot: number, seconds: number, { inBackend = false } = {}): Promise<Wish> {
    const number = this.counts.created++;
    const home = this.#homes[inBackend ? 1 : number % this.#homes.length];
    const name = `ws-${number}x`;
    const versions = { lasting: [0], changing: [0], drifting: [0] };
    const module = this.#world.module(name, seconds);
    const wish = {
      name,
      path: '',
      home,
      module,
      names: [],
      uids: new Set<string>(),
      isMoving: false,
      holds: number % 7 === 6,
      versions,
    };
    this.wishes.set(name, wish);
    this.#slots[slot] = wish;
    await this.#createObject(wish, name);
    return wish;
  }

  /** As GitOps does it: the new object is created, and the old one deleted straight after, whatever it is doing. */
  async rename(wish: Wish): Promise<void> {
    const isCreated = this.seen.get(wish.name)?.metadata.annotations?.['crossplane.io/external-create-succeeded'];
    if (wish.isMoving || !isCreated) return;
    this.counts.renamed++;
    wish.isMoving = true;
    const { path, names } = wish;
    await this.#createObject(wish, `${wish.name}-renamed-${names.length}`, {
      'opentofu.upbound.io/moved-from': names.at(-1),
    });
    await this.#insist(() => this.#stage.api.delete(path));
  }

  async #createObject(wish: Wish, name: string, annotations = {}): Promise<void> {
    const { tenant, config } = wish.home;
    const { apiVersion, namespaced } = tenant.scope;
    wish.path = `${collectionPath(apiVersion, 'Workspace', namespaced ? tenant.namespace : undefined)}/${name}`;
    wish.names.push(name);
    const forProvider = {
      module: wish.module,
      vars: [{ key: 'revision', value: String(wish.versions.changing.length - 1) }],
      onInterruptedApply: wish.holds ? 'Hold' : 'Resume',
    };
    await this.#insist(() => tenant.workspace(forProvider, { name, config, annotations, connectionSecret: false }));
  }

  async change(wish: Wish): Promise<void> {
    this.counts.changed++;
    const value = String(wish.versions.changing.push(Date.now()) - 1);
    await this.patch(wish, { spec: { forProvider: { vars: [{ key: 'revision', value }] } } });
  }

  async delete(wish: Wish): Promise<void> {
    this.counts.deleted++;
    wish.deletedAt = Date.now();
    await this.#insist(() => this.#stage.api.delete(wish.path));
  }

  removeLock(id: string): Promise<void> {
    return this.#insist(async () => {
      const apiVersion = 'coordination.k8s.io/v1';
      for (const { metadata, spec } of await this.#stage.api.list(collectionPath(apiVersion, 'Lease')))
        if (spec.holderIdentity === id)
          await this.#stage.api.delete(objectPath({ apiVersion, kind: 'Lease', metadata }));
    });
  }

  patch(wish: Wish, patch: object): Promise<void> {
    return this.#insist(() => this.#stage.api.patch(wish.path, patch));
  }

  async look(): Promise<void> {
    await this.#insist(async () => {
      const askedAt = Date.now();
      const lists = scopes.map(({ apiVersion }) =>
        this.#stage.api.list<WorkspaceObject>(collectionPath(apiVersion, 'Workspace')),
      );
      const objects = (await Promise.all(lists)).flat();
      [this.seen, this.#lingering] = [new Map(), new Set()];
      for (const object of objects) {
        const wish = this.wishes.get(firstNameOf(object.metadata.name));
        if (object.metadata.name === wish.names.at(-1)) this.seen.set(wish.name, object);
        else this.#lingering.add(wish.name);
        wish.uids.add(object.metadata.uid);
        wish.lastSeenAt = askedAt;
      }
      for (const wish of this.wishes.values()) if (this.isFulfilled(wish)) wish.isMoving = false;
    });
  }

  isFulfilled({ name, names, versions, deletedAt }: Wish): boolean {
    const workspace = this.seen.get(name);
    if (this.#lingering.has(name) || (workspace && workspace.metadata.name !== names.at(-1))) return false;
    if (deletedAt || !workspace) return Boolean(deletedAt) && !workspace;
    const outputs = workspace.status?.atProvider?.outputs;
    return (
      isReady(workspace) &&
      conditionOf(workspace, 'UpToDate')?.reason === 'NoChanges' &&
      RESOURCES.every((resource) => outputs?.[resource] === String(versions[resource].length - 1))
    );
  }

  /** Only at rest: drift in the middle of an apply looks like a module that never converges, which is held. */
  #drift(wish: Wish): void {
    if (!this.isFulfilled(wish)) return;
    this.counts.drifted++;
    this.#world.drift(wish.name, wish.versions.drifting.push(Date.now()) - 1);
  }

  /** Waits out an absent API server. An earlier try may have gone through, so "exists" and "gone" are successes. */
  async #insist(request: () => Promise<unknown>): Promise<void> {
    let problem: unknown;
    const attempt = () =>
      request().then(
        () => true,
        (error) => {
          this.#stage.ended.throwIfAborted();
          problem = error;
          return error instanceof ApiError && /"reason":"(AlreadyExists|NotFound)"/.test(error.message);
        },
      );
    await poll('the API server', attempt, { timeoutMs: 180_000, explain: () => String(problem) });
  }
}
