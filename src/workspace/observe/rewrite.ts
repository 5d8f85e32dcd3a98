import type { Permissions } from '../../crossplane/policies.ts';
import type { WorkspaceRecord } from '../../state/record.ts';
import { exists, type State } from '../../tofu/state.ts';
import type { Site } from '../pass.ts';

// An apply also rewrites encryption, provider addresses and dependencies in the state, so a clean plan may need one.

type Written = Pick<WorkspaceRecord, 'written' | 'applied'>;
type Wanted = Pick<Site, 'written' | 'desired' | 'isEncrypted'>;
type Rights = Pick<Permissions, 'observeOnly' | 'update'>;

/** Whether a plan without changes is to be applied all the same. */
export function isRewriteDue(record: Written, site: Wanted, permissions: Rights, state: State): boolean {
  // A backend's `init` stores an empty state under the encryption of that day, and no apply has followed it.
  const isNeverWritten = !exists(state) && record.written === undefined && permissions.update;
  return isWorthWriting(site, state) && (isNeverWritten || isWrittenUnderAnother(record, site, permissions));
}

/** Even an empty state cannot be opened without its key. */
export function isWorthWriting({ isEncrypted }: Wanted, state: State): boolean {
  return exists(state) || (isEncrypted && state.lineage !== '');
}

/**
 * Whether the state was last written under another configuration. A record from release 1.0 does not say, so there it
 * goes by whether any input has changed since. A Workspace from another provider is taken to be up to date.
 */
export function isWrittenUnderAnother({ written, applied }: Written, site: Wanted, permissions: Rights): boolean {
  // An observer's state is someone else's to write, but nobody may be told that a new key is in use when it is not.
  if (permissions.observeOnly && !site.isEncrypted) return false;
  return written === undefined ? applied !== undefined && applied !== site.desired : written !== site.written;
}
