import { formatWorkspaceReference, MOVED_FROM, MOVED_TO } from '../../api/annotations.ts';
import { familyOf } from '../../api/kinds.ts';
import { annotation, EXTERNAL_NAME, externalName, MANAGED_FINALIZER } from '../../crossplane/annotations.ts';
import { explain } from '../../errors.ts';
import { keyOf, managersOf, nameOf } from '../../objects.ts';
import { beginMove, copyState, finishMove } from '../../state/move.ts';
import { hasState } from '../../state/record.ts';
import { noteFormerSuccessor, settleMove } from '../../state/transitions/moves.ts';
import { Workdir } from '../../workdir/workdir.ts';
import { ownership } from '../guard/binding.ts';
import { Blocked } from '../guard/blocked.ts';
import type { Outcome, Pass } from '../pass.ts';
import { bringToRest } from '../site/custody.ts';
import { waiting } from '../steer/ordering.ts';
import { identityOf } from './identity.ts';
import { howToMove, waitUnlessUnrelated } from './predecessors.ts';
import {
  areUnrelated,
  externalNameOf,
  loadSource,
  loadSources,
  type Source,
  type Verdict,
  verdictOn,
} from './source.ts';

// The new Workspace's side of a move. Its passes do all the steps, since the old object may be gone.

/** Takes over another Workspace's state if the annotations ask for that. Gives an outcome if the pass is to end here. */
export async function receiveState(pass: Pass): Promise<Outcome | undefined> {
  const { workspace, record, permissions } = pass;
  await endPendingMove(pass);
  if (hasState(record.value)) return undefined;
  const { movedFrom } = identityOf(workspace);
  if (permissions.observeOnly) {
    if (movedFrom) pass.findings.notices.push(`${MOVED_FROM} waits, since managementPolicies allow only Observe`);
    return undefined;
  }

  const sources = await candidateSources(pass, movedFrom);
  // Another pod may have made the move since we read the record, which leaves a source that seems never to have existed.
  if (sources.length > 0) await record.reload();
  if (hasState(record.value)) return { next: 'again' };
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
    'maybe-namesake': `Workspace ${key} was first applied after this one was created, so it may not be the one that ${MOVED_FROM} means. If it is, give it the annotation ${MOVED_TO}: ${self}`,
    'moved-elsewhere': `${MOVED_FROM} names Workspace ${key}, whose state has moved to ${record.value.moved?.to}`,
    'lacks-moved-to': `Workspace ${key} is in another namespace or scope, and has not agreed to the move with ${MOVED_TO}: ${self}. ${object ? 'Give it that annotation first: until then, deleting it destroys its resources' : howToMove(pass, key, false)}`,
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
    // If the object is deleted before its first plan, we must get to say that it leaves a state behind.
    await pass.editor.addFinalizer(MANAGED_FINALIZER);
  }
  return { next: 'again' };
}

/** Whether no run of the source is going, and this pod's disk has nothing that its record lacks. */
async function isAtRest({ services }: Pass, { record }: Source): Promise<boolean> {
  const { run, uid, moved } = record.value;
  if (moved || !uid) return true;
  await finishMove(services.store, record);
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

/**
 * Orphaning seldom leaves a record of a state that is in a backend. It is then under the old name, unless the user says
 * otherwise.
 */
async function lookUnderOldName(pass: Pass, { key }: Source): Promise<Outcome | undefined> {
  const { name } = nameOf(key);
  if (name === externalName(pass.workspace) || !hasDefaultExternalName(pass) || ownership(pass).expectsState)
    return undefined;
  await setExternalName(pass, name);
  return { next: 'again' };
}

/** Call once the Workspace is admitted. If moved-from has taken nothing, says why, or that the backend had the state. */
export async function accountForMove(pass: Pass): Promise<void> {
  const { record, findings, workspace } = pass;
  const { movedFrom: from } = identityOf(workspace);
  if (!from || record.value.movedFrom?.workspace === from) return;
  const [source] = await loadSources(pass, [from]);
  if (!source || areUnrelated(record.value, source.record.value)) return;
  const verdict = verdictOn(pass, source);
  if (verdict === 'namesake') {
    findings.notices.push(`${MOVED_FROM} is ignored, because Workspace ${from} is not the one that it was written for`);
  } else if (hasState(record.value) && verdict === 'absent') {
    await record.update(settleMove(from));
    findings.atProvider.movedFrom = from;
  } else if (hasState(record.value)) {
    findings.notices.push(`${MOVED_FROM} is ignored, because this Workspace has a state of its own`);
  }
}

/**
 * Call before the Workspace's record is removed. That record is what keeps its moved-from from working twice, so a
 * later Workspace of the old name is told, in case the same manifest is applied again.
 */
export async function protectNamesake({ workspace, record, services }: Pass): Promise<void> {
  const from = record.value.movedFrom?.workspace;
  if (!from || nameOf(from).namespace !== workspace.metadata.namespace) return;
  const namesake = services.store.recordOf(nameOf(from));
  await namesake.updateIf((value) => value.uid !== undefined, noteFormerSuccessor(keyOf(workspace.metadata)));
}

/** Gives the object the external name that it must have if its manifest sets none. False if that is not its own name. */
export async function defaultExternalName(pass: Pass): Promise<boolean> {
  const { workspace, record, editor } = pass;
  if (annotation(workspace, EXTERNAL_NAME)) return true;
  const { movedFrom, binding } = record.value;
  const name = (movedFrom && binding?.tofuWorkspace) || workspace.metadata.name;
  await editor.editMetadata((latest) =>
    annotation(latest, EXTERNAL_NAME) ? undefined : { annotations: { [EXTERNAL_NAME]: name } },
  );
  return name === workspace.metadata.name;
}

/** One that a manifest sets is not ours to change: GitOps would put it back. */
export function hasDefaultExternalName({ editor, services }: Pass): boolean {
  return managersOf(editor.latest, EXTERNAL_NAME).every((manager) => manager === services.client.fieldManager);
}

async function setExternalName({ workspace, editor }: Pass, name: string): Promise<void> {
  if (name !== externalName(workspace)) await editor.editMetadata(() => ({ annotations: { [EXTERNAL_NAME]: name } }));
}
