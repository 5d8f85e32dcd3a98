import { MOVED_FROM, MOVED_TO, parseWorkspaceReference } from '../../api/annotations.ts';
import type { Workspace } from '../../api/model.ts';
import { fingerprint } from '../../common/digest.ts';
import { annotation, externalName } from '../../crossplane/annotations.ts';
import { permissionsOf } from '../../crossplane/policies.ts';
import { keyOf, type ObjectName } from '../../kube/objects.ts';
import { DEFAULT_WORKSPACE } from '../../runner/protocol/state.ts';

/** What tells whether two Workspaces are the same one under two names. Of an orphan, only some of it is known. */
export interface Identity extends ObjectName {
  externalName: string;
  /** Whether it is being deleted or is gone. */
  isLeaving: boolean;
  observeOnly?: boolean;
  /** Hashes: of where the module comes from, of the config, and of those with the rest of `forProvider`. */
  module?: string;
  config?: string;
  spec?: string | undefined;
  /** The name of the connection Secret. */
  secret?: string | undefined;
  /** The keys that its annotations name. */
  movedFrom?: string | undefined;
  movedTo?: string | undefined;
}

export function identityOf(workspace: Workspace): Identity {
  const { namespace, name, deletionTimestamp } = workspace.metadata;
  const { forProvider, providerConfigRef, writeConnectionSecretToRef: secret } = workspace.spec;
  const { source, module: text, entrypoint, ...rest } = forProvider;
  const [module, config] = [
    fingerprint(source, text, entrypoint),
    fingerprint(providerConfigRef.kind, providerConfigRef.name),
  ];
  const keyIn = (annotationName: string): string | undefined => {
    const other = parseWorkspaceReference(annotation(workspace, annotationName) ?? '', namespace);
    return other && keyOf(other);
  };
  return {
    namespace,
    name,
    externalName: externalName(workspace),
    isLeaving: deletionTimestamp !== undefined,
    observeOnly: permissionsOf(workspace, true).observeOnly,
    module,
    config,
    spec: fingerprint(module, config, rest),
    secret: secret && keyOf(secret),
    movedFrom: keyIn(MOVED_FROM),
    movedTo: keyIn(MOVED_TO),
  };
}

/** A mistyped annotation must not read as none, since that is what lets a destroy or a second creation go ahead. */
export function requireValidMoves(workspace: Workspace): void {
  for (const name of [MOVED_FROM, MOVED_TO]) {
    const value = annotation(workspace, name)?.trim();
    if (!value) continue;
    const other = parseWorkspaceReference(value, workspace.metadata.namespace);
    if (!other)
      throw new Error(`the annotation ${name} must be <name>, <namespace>/<name>, or /<name> for cluster scope`);
    if (keyOf(other) === keyOf(workspace.metadata))
      throw new Error(`the annotation ${name} names this Workspace itself`);
  }
}

/**
 * Whether `newer`, which has no state, is likely `older` under another name. Two Workspaces may well share a module
 * or an external name, so neither is enough alone. `isKept` says that we keep the older one's state. One in a backend
 * is found by a Workspace with the same external name, which the guard against shared states then stops.
 */
export function isLikelyRename(older: Identity, newer: Identity, isKept: boolean): boolean {
  const same = (field: 'module' | 'config' | 'spec' | 'secret' | 'externalName' | 'name'): boolean =>
    older[field] !== undefined && older[field] === newer[field];
  const { isLeaving, externalName: name } = older;
  const changesScope = older.namespace === undefined && same('name') && isKept && (isLeaving || same('module'));
  if (older.namespace !== newer.namespace) return changesScope;

  const namesOldState = same('externalName') && name === older.name && (isKept || isLeaving);
  const revertsRename = same('externalName') && name === newer.name && isLeaving;
  const replacesTwin = same('spec') && isLeaving;
  const inheritsBackend = same('externalName') && same('config') && same('module') && !isKept && isLeaving;
  const sharesMoreThanSpec =
    same('spec') && (same('secret') || (same('externalName') && isKept && name !== DEFAULT_WORKSPACE));
  return !same('name') && (namesOldState || revertsRename || replacesTwin || inheritsBackend || sharesMoreThanSpec);
}
