import { formatWorkspaceReference, MOVED_FROM, MOVED_TO } from '../../api/annotations.ts';
import { familyOf } from '../../api/kinds.ts';
import { EXTERNAL_NAME, externalName } from '../../crossplane/annotations.ts';
import { explain } from '../../errors.ts';
import { keyOf, nameOf } from '../../objects.ts';
import { beginMove, copyState, finishMove } from '../../state/move.ts';
import { hasState } from '../../state/record.ts';
import { assumeExternalName, markUnrelated, settleMove } from '../../state/transitions/moves.ts';
import { Workdir } from '../../workdir/workdir.ts';
import { ownership } from '../guard/binding.ts';
import { Blocked } from '../guard/blocked.ts';
import type { Outcome, Pass } from '../pass.ts';
import { bringToRest } from '../site/custody.ts';
import { waiting } from '../steer/ordering.ts';
import { identityOf } from './identity.ts';
import { howToMove, waitUnlessUnrelated } from './predecessors.ts';
import { externalNameOf, loadSource, loadSources, type Source, type Verdict, verdictOn } from './source.ts';

// The new Workspace's side of a move. Its passes do all the steps, since the old object may be gone.

/** Takes over another Workspace's state if the annotations ask for that. Gives an outcome if the pass is to end here. */
export async function receiveState(pass: Pass): Promise<Outcome | undefined> {
  const { workspace, record, permissions } = pass;
  await endPendingMove(pass);
  const { movedFrom } = identityOf(workspace);
  if (hasState(record.value)) return movedFrom ? noteLateRequest(pass, movedFrom) : undefined;
  if (permissions.observeOnly) return undefined;

  const sources = await candidateSources(pass, movedFrom);
  // A move that has begun must end before any other is thought of.
  const movable = sources.filter((source) => verdictOn(pass, source) === 'move');
  const chosen = movable.find((source) => source.record.value.moved) ?? movable[0];
  if (chosen) return move(pass, chosen);
  for (const source of sources) {
    const verdict = verdictOn(pass, source);
    if (verdict === 'absent') return lookUnderOldName(pass, source);
    const problem = problemWith(pass, source, verdict);
    if (problem) await waitUnlessUnrelated(pass, 'StateConflict', source.key, problem);
  }
  return undefined;
}

/** The one that this Workspace names, and then those that name it. */
async function candidateSources(pass: Pass, named: string | undefined): Promise<Source[]> {
  const self = identityOf(pass.workspace);
  const recorded = await pass.services.store.predecessorsOf(self, self.spec ?? '');
  const keys = [...recorded.map(keyOf), ...pass.fleet.filter(({ identity }) => identity.movedTo === keyOf(self))];
  const others = await loadSources(
    pass,
    keys.filter((key) => key !== named),
  );
  return named ? [await loadSource(pass, named), ...others] : others;
}

function problemWith(pass: Pass, { key, record, object }: Source, verdict: Verdict): string | undefined {
  const self = formatWorkspaceReference(pass.workspace.metadata, nameOf(key).namespace);
  const problems: Partial<Record<Verdict, string>> = {
    'lacks-state': `${MOVED_FROM} names Workspace ${key}, of which no state is known yet. If it is paused or failing, let it finish a plan first`,
    'moved-elsewhere': `${MOVED_FROM} names Workspace ${key}, whose state has moved to ${record.value.moved?.to}`,
    'lacks-moved-to': `Workspace ${key} is in another namespace or scope, and has not agreed to the move with ${MOVED_TO}: ${self}. ${howToMove(pass, key, object !== undefined)}`,
    'lacks-moved-from': `Workspace ${key} offers its state with ${MOVED_TO}. ${howToMove(pass, key, true)}`,
  };
  return problems[verdict];
}

async function move(pass: Pass, source: Source): Promise<Outcome> {
  const { workspace, record, services, findings } = pass;
  const { key, object } = source;
  if (services.settings.planOnly) {
    const message = `the provider runs with --plan-only, so the state of Workspace ${key} does not move yet`;
    return { next: 'poll', synced: true, upToDate: { reason: 'PlanOnly', message } };
  }
  const name = externalNameOf(source) ?? (hasDefaultExternalName(pass) ? nameOf(key).name : externalName(workspace));
  if (name !== externalName(workspace) && !hasDefaultExternalName(pass)) {
    const message = `a move keeps the external name, so to take over the state of Workspace ${key}, set ${EXTERNAL_NAME} to "${name}" or remove it`;
    throw new Blocked('StateConflict', message, { workspaces: [key] });
  }
  const departure = source.record.value.moved ?? {
    to: keyOf(workspace.metadata),
    uid: object?.metadata.uid,
    externalName: name,
  };
  if (!(await isAtRest(pass, source)) || !(await beginMove(source.record, departure)))
    return {
      ...waiting(`waiting for Workspace ${key}, which has a run going, before its state moves`, [key]),
      next: 'soon',
    };
  await setExternalName(pass, name);
  if (await explain(`cannot take over the state of Workspace ${key}`, () => copyState(source.record, record))) {
    findings.events.push({ type: 'Normal', reason: 'StateMoved', message: `Took over the state of Workspace ${key}` });
    await endPendingMove(pass);
  }
  return { next: 'again' };
}

/** Whether no run of the source is going, and this pod's disk has nothing that its record lacks. */
async function isAtRest({ services }: Pass, { record }: Source): Promise<boolean> {
  const { run, uid, moved } = record.value;
  if (moved || !uid) return true;
  const workdir = new Workdir(services.layout, uid);
  return !(run || (await workdir.hasUnsavedState())) || bringToRest(services, { record, workdir });
}

/** Does the last steps of a move, and publishes where the state came from. */
export async function endPendingMove({ services, record, findings, wake }: Pass): Promise<void> {
  const source = await finishMove(services.store, record);
  findings.atProvider.movedFrom = record.value.movedFrom?.workspace;
  if (!source) return;
  const { workspace: name } = source.value;
  if (await services.client.get(familyOf(name).workspace, name)) wake(keyOf(name));
  else await source.remove();
}

/** Orphaning leaves no record of a state that is in a backend. It is then under the old name, unless the user says otherwise. */
async function lookUnderOldName(pass: Pass, { key }: Source): Promise<Outcome | undefined> {
  const { name } = nameOf(key);
  if (name === externalName(pass.workspace) || !hasDefaultExternalName(pass) || ownership(pass).expectsState)
    return undefined;
  await setExternalName(pass, name);
  return { next: 'again' };
}

/** The Workspace has a state, so the annotation has nothing more to do. */
async function noteLateRequest(pass: Pass, from: string): Promise<undefined> {
  const { record, findings, workspace } = pass;
  if (record.value.movedFrom?.workspace === from || record.value.unrelated?.includes(from)) return;
  const [source] = await loadSources(pass, [from]);
  if (source && (source.object || hasState(source.record.value))) {
    if (!source.record.value.unrelated?.includes(keyOf(workspace.metadata)))
      findings.notices.push(`${MOVED_FROM} is ignored, because this Workspace has a state of its own`);
  } else if (source) {
    await record.update(settleMove(from));
    findings.atProvider.movedFrom = from;
  }
}

/**
 * Call before the record goes, which is all that says that moved-from has had its effect. If the manifest is applied
 * again, it must still take nothing from a later Workspace of the old name.
 */
export async function protectNamesake({ workspace, record, services }: Pass): Promise<void> {
  const from = record.value.movedFrom?.workspace;
  if (!from || nameOf(from).namespace !== workspace.metadata.namespace) return;
  const namesake = services.store.recordOf(nameOf(from));
  await namesake.updateIf((value) => value.uid !== undefined, markUnrelated(keyOf(workspace.metadata)));
}

function hasDefaultExternalName({ workspace, record }: Pass): boolean {
  return [workspace.metadata.name, record.value.assumedExternalName].includes(externalName(workspace));
}

async function setExternalName({ workspace, record, editor }: Pass, name: string): Promise<void> {
  if (name === externalName(workspace)) return;
  // So that we may still correct it, and in this order, so that we never take our own choice for the user's.
  await editor.editMetadata(() => ({ annotations: { [EXTERNAL_NAME]: null } }));
  await record.update(assumeExternalName(name));
  await editor.editMetadata(() => ({ annotations: { [EXTERNAL_NAME]: name } }));
}
