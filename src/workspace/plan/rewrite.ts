import type { Permissions } from '../../crossplane/policies.ts';
import type { ModuleInfo } from '../../runner/protocol/module.ts';
import { exists, type State } from '../../runner/protocol/state.ts';
import type { AppliedHashes } from '../../state/transitions/applied.ts';

// An apply also rewrites encryption, provider addresses and dependencies in the state, so a clean plan may need one.

type Written = Partial<AppliedHashes>;
type Wanted = AppliedHashes & Pick<ModuleInfo, 'isEncrypted'>;
type Policies = Pick<Permissions, 'observeOnly' | 'update'>;

/** Whether a plan without changes is to be applied all the same. */
export function isRewriteDue(record: Written, module: Wanted, permissions: Policies, state: State): boolean {
  // A backend's `init` stores an empty state under the encryption of that day, and no apply has followed it.
  const isNeverWritten = !exists(state) && record.configurationHash === undefined && permissions.update;
  return isWorthWriting(module, state) && (isNeverWritten || isWrittenUnderAnother(record, module, permissions));
}

/** Even an empty state cannot be opened without its key. */
export function isWorthWriting({ isEncrypted }: Wanted, state: State): boolean {
  return exists(state) || (isEncrypted && state.lineage !== '');
}

/**
 * Whether the state was last written under another configuration. A record from release 1.0 does not say, so there it
 * goes by whether any input has changed since. A Workspace from another provider is taken to be up to date.
 */
function isWrittenUnderAnother(record: Written, module: Wanted, permissions: Policies): boolean {
  const { configurationHash: written, appliedInputsHash: applied } = record;
  // An observer's state is someone else's to write, but nobody may be told that a new key is in use when it is not.
  if (permissions.observeOnly && !module.isEncrypted) return false;
  return written === undefined
    ? applied !== undefined && applied !== module.appliedInputsHash
    : written !== module.configurationHash;
}
