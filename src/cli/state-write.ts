import { familyOf } from '../api/kinds.ts';
import { wrapError } from '../common/errors.ts';
import { MANAGED_FINALIZER } from '../crossplane/annotations.ts';
import type { NewVersion, StateVersion, WorkspaceRecord } from '../state/record/record.ts';
import { versionOf } from '../state/record/versions.ts';
import { installState } from '../state/transitions/states.ts';
import { nameOfInput, readInput } from './manifests.ts';
import { pollUntil } from './polling.ts';
import { isApplying, isAtRest, isPaused } from './predicates.ts';
import { admit, type Change, type Incoming, parseIncoming } from './state-change.ts';
import type { StateTarget } from './state-target.ts';

/** So that `pause && state push` works. */
const PAUSE_PATIENCE_MS = 10_000;
const MADE_ANEW =
  'Whatever this state lacks will be made anew, even if it exists. To see that plan first, set requireApproval: Always.';

export async function push(target: StateTarget, path: string, { force = false }: { force?: boolean }): Promise<void> {
  const { record, live } = target;
  const source = nameOfInput(path);
  const file = await parseIncoming(await readInput(path));
  if (!file) throw new Error(`${source} is not a whole state of format 4; make one with "tofu state pull"`);
  await requireWritable(target);
  const { stateNamespace } = target.cluster.options;
  if (!record.exists && live?.workspace.metadata.finalizers?.includes(MANAGED_FINALIZER) && !force) {
    const remedy = 'Give the right --state-namespace, or add --force if the record is lost or another provider ran it';
    throw new Error(`Workspace ${target.key} has run before, but has no record in ${stateNamespace}. ${remedy}`);
  }
  if (!record.exists)
    target.terminal.note(
      `The provider finds this state only if it keeps state in ${stateNamespace} (--state-namespace).`,
    );
  await wrapError(`cannot push ${source}`, () => store(target, file, { isRestore: false, force }));
}

export async function restore(target: StateTarget, id: string, { force = false }: { force?: boolean }): Promise<void> {
  await requireWritable(target);
  const { blob } = target.version(id);
  await wrapError(`cannot restore version ${id}`, async () => {
    const file = await parseIncoming(await target.record.blobs.get(blob));
    if (!file) throw new Error('it is not a state of format 4');
    await store(target, file, { isRestore: true, force });
  });
}

async function requireWritable(target: StateTarget): Promise<void> {
  if (target.elsewhere) throw new Error(target.elsewhere);
  await requireRest(target);
  await target.record.reload();
  requireIdle(target);
}

async function requireRest({ live, key, name, cluster }: StateTarget): Promise<void> {
  if (!live) {
    if (await cluster.client.get(familyOf(name).workspace, name))
      throw new Error(`Workspace ${key} exists again; try again`);
    return;
  }
  const isAtRestNow = async (): Promise<boolean> => {
    if (!(await live.refresh())) throw new Error(`Workspace ${key} has been deleted`);
    if (!isPaused(live.workspace))
      throw new Error(`Workspace ${key} must be paused while its state is written: ${live.command('pause')}`);
    return isAtRest(live.workspace) || isApplying(live.workspace);
  };
  await pollUntil(isAtRestNow, PAUSE_PATIENCE_MS);
  if (isAtRest(live.workspace)) return;
  const why = isApplying(live.workspace) ? 'an apply is still running' : 'it is busy or not running';
  throw new Error(`the provider has not confirmed the pause: ${why}. Wait with: ${live.command('pause', '--wait')}`);
}

function requireIdle({ elsewhere, record }: StateTarget): void {
  if (elsewhere) throw new Error(elsewhere);
  const { run } = record.value;
  // One that has ended may be waiting for exactly this: a state that can be read.
  if (!run || run.ended) return;
  const remedy =
    'Resume the Workspace until the provider has looked into it, and pause again; with requireApproval: Always, nothing is applied meanwhile';
  throw new Error(`the ${run.operation} that began at ${run.startedAt} may still be running. ${remedy}`);
}

async function store(target: StateTarget, incoming: Incoming, intent: Omit<Change, 'tofuWorkspace'>): Promise<void> {
  const { record, tofuWorkspace } = target;
  const current = versionOf(record.value, 'current', tofuWorkspace);
  if (current?.blob.sha256 === incoming.sha256) return target.terminal.print(['That is the current state already.']);
  const file = await admit(record.value, incoming, { ...intent, tofuWorkspace });
  const checked = JSON.stringify(record.value.states);
  const version = await record.blobs.putState(tofuWorkspace, file);
  const isStored = ({ states }: WorkspaceRecord): boolean => states.some(({ blob }) => blob.id === version.blob.id);
  const isStillToDo = (value: WorkspaceRecord): boolean => {
    // We may be seeing our own write, whose answer was lost.
    if (isStored(value)) return false;
    requireIdle(target);
    if (JSON.stringify(value.states) !== checked) throw new Error('the state has changed meanwhile; try again');
    return true;
  };
  try {
    // A large upload takes long enough for someone to resume.
    await requireRest(target);
    await record.updateIf(isStillToDo, installState(version, file.hasContent));
  } catch (error) {
    // Unless the record can be read, the write may have gone through. Then the collector decides.
    await record.reload().then(
      () => (isStored(record.value) ? undefined : record.blobs.discard(version.blob)),
      () => {},
    );
    throw error;
  }
  const replaced = record.value.states.find(({ blob }) => blob.id === current?.blob.id);
  report(target, version, replaced);
}

function report(
  { terminal, key, live }: StateTarget,
  { blob, serial }: NewVersion,
  replaced: StateVersion | undefined,
): void {
  const tooLarge =
    replaced?.kind === 'side' ? ' It is too large for the history, so it goes once you acknowledge it.' : '';
  terminal.print([
    `The state of ${key} is now version ${blob.id}, serial ${serial}.`,
    ...(replaced ? [`The one before is kept as version ${replaced.blob.id}.${tooLarge}`] : []),
    ...(replaced && live?.workspace.spec.forProvider.requireApproval !== 'Always' ? [MADE_ANEW] : []),
    ...(live ? [`Go on with: ${live.command('resume', '--wait')}`] : []),
  ]);
}
