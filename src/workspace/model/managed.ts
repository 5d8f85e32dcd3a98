import type { Workspace } from '../../api/model.ts';
import type { Permissions } from '../../crossplane/policies.ts';
import type { Editor } from '../../kube/editor.ts';
import type { ObjectName } from '../../kube/objects.ts';
import type { Store, StoredRecord } from '../../state/store.ts';
import type { Identity } from './identity.ts';

interface Rights extends Permissions {
  /** The provider runs with --plan-only. */
  planOnly: boolean;
}

/** A Workspace and its record, which are all that is stored of it. */
export interface Managed {
  /** As it was when the reconcile began. `editor.latest` follows later changes. */
  workspace: Workspace;
  permissions: Rights;
  editor: Editor<Workspace>;
  record: StoredRecord;
}

/** The other Workspaces. */
export interface Peers {
  /** Asks the API server. */
  get(name: ObjectName): Promise<Workspace | undefined>;
  isObserver(other: Workspace): boolean;
  store: Store;
  index: PeerIndex;
  /** Queues a reconcile of that Workspace. One that another replica serves gets it at its next poll. */
  wake(key: string): void;
}

/** What the watches know of the Workspaces, by key. */
export interface PeerIndex {
  /** Whether both scopes have been listed, and neither watch is known to be failing. */
  readonly isHealthy: boolean;
  /** A watch reports in order, so once it has this deletion it has every earlier change in that scope. */
  hasSeenDeletionOf(workspace: Workspace): boolean;
  upstreamOf(key: string): string[];
  /** Only those that may have resources. */
  dependentsOf(key: string): string[];
  filter(matches: (other: Peer) => boolean): string[];
}

export interface Peer {
  identity: Identity;
  /** Whether it may have resources. */
  hasFinalizer: boolean;
  /** Whether its status says that it waits because of a state. */
  isBlocked: boolean;
}
