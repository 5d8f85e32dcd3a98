import { formatWorkspaceReference, MOVED_FROM } from '../../api/annotations.ts';
import { familyOf } from '../../api/kinds.ts';
import type { Workspace } from '../../api/model.ts';
import { permissionsOf } from '../../crossplane/policies.ts';
import { keyOf, type ObjectName } from '../../objects.ts';
import type { WorkspaceRecord } from '../../state/record.ts';
import { bindContested, confirmCopy, refuse, setContested } from '../../state/transitions/ownership.ts';
import type { State } from '../../tofu/state.ts';
import type { Pass } from '../pass.ts';
import { asFound, ownership } from './binding.ts';
import { askFor, Blocked, redeem, tokenFor } from './blocked.ts';

// Two Workspaces that reach one state in a backend.

export async function requireSoleOwner(pass: Pass, state: State, hasWork: boolean): Promise<void> {
  const rival = await findRival(pass, state, hasWork);
  if (!rival) return;
  const token = tokenFor(pass, 'StateConflict', state.lineage);
  if (await redeem(pass, token, confirmCopy)) return;
  const { uid, namespace } = pass.workspace.metadata;
  await pass.record.update(refuse(uid));
  const sentences = [
    `Workspace ${keyOf(rival)} uses the same state (lineage ${state.lineage})`,
    'Give one of them another external name or backend, or managementPolicies [Observe]',
    ...(pass.record.value.binding?.applied
      ? []
      : [
          `If this one is to take its place, give it the annotation ${MOVED_FROM}: ${formatWorkspaceReference(rival, namespace)}`,
        ]),
    `If this state is only a copy of the other, ${askFor(token)}`,
  ];
  throw new Blocked('StateConflict', sentences.join('. '), { token, workspaces: [keyOf(rival)] });
}

/** Ties the Workspace to the state, unless another has a better right to it. Returns that other. */
async function findRival(pass: Pass, state: State, hasWork: boolean): Promise<ObjectName | undefined> {
  const { record, services } = pass;
  const known = record.value.binding;
  const isNew = known?.lineage !== state.lineage || !known.reachable;
  if (!state.lineage || !asFound(pass, state).hasBackend) return undefined;
  if (!isNew && (known.isCopy || !(known.contested || hasWork))) return undefined;
  const { expectsState, record: whose } = ownership(pass);
  // Written before looking, so that of two that come at once, at least one sees the other.
  if (isNew) await record.update(bindContested(state, expectsState));

  const ours = record.value;
  const rivals: WorkspaceRecord[] = [];
  for (const other of await services.store.withLineage(state.lineage))
    if (await isRival(pass, other)) rivals.push(other);
  for (const rival of rivals.filter((other) => yieldsTo(other, ours) && !other.binding?.contested)) {
    await services.store.recordOf(rival.workspace).update(setContested(true));
    pass.wake(keyOf(rival.workspace));
  }
  // An object that has not taken the state on is a newcomer, whatever an earlier one of its name was.
  const winner = rivals.find((other) => yieldsTo(ours, other) || (whose === 'inherited' && other.binding?.applied));
  await record.update(setContested(winner !== undefined));
  return winner?.workspace;
}

/** Of two that were both applied before we met them, we cannot know which is right. */
function yieldsTo(one: WorkspaceRecord, other: WorkspaceRecord): boolean {
  if (one.binding?.inherited && other.binding?.inherited) return true;
  const rank = ({ binding, workspace }: WorkspaceRecord): string =>
    `${binding?.applied || binding?.inherited ? 0 : 1} ${binding?.since} ${keyOf(workspace)}`;
  return rank(other) < rank(one);
}

/** A record whose Workspace is gone or only observes has no stake. */
async function isRival({ workspace, services }: Pass, { workspace: name, binding }: WorkspaceRecord): Promise<boolean> {
  if (keyOf(name) === keyOf(workspace.metadata) || binding?.isCopy) return false;
  const other = await services.client.get<Workspace>(familyOf(name).workspace, name);
  return other !== undefined && !permissionsOf(other, services.settings.managementPolicies).observeOnly;
}
