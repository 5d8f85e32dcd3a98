import type { Content } from '../../content.ts';
import { explain } from '../../errors.ts';
import { canonicalJson } from '../../json.ts';
import type { LocalState } from '../../state/local-state.ts';
import type { StateVersion } from '../../state/record.ts';
import { relabelState } from '../../state/transitions/states.ts';
import { boundVersion, versionOf } from '../../state/versions.ts';
import { saysThat } from '../../tofu/diagnostics.ts';
import { exists, parseState } from '../../tofu/state.ts';
import type { Tofu } from '../../tofu/tofu.ts';
import { ownership } from '../guard/binding.ts';
import type { Pass, Site } from '../pass.ts';
import { localStateAt, rescueErroredState, watchedState } from './custody.ts';

// Getting the state to where tofu will read it.

/** Call after init, which tells whether the user has a backend. */
export async function placeState(pass: Pass, site: Site): Promise<void> {
  const { workdir, findings } = pass;
  const { tofu, directory } = site;
  const backend = workdir.initialized?.backend;
  const file = tofu.localStateFile;
  const known = workdir.localState?.file === file ? workdir.localState : undefined;
  const local = localStateAt(pass, known ?? { file, tofuWorkspace: tofu.workspace });
  // This adopts what another provider left on the volume. A declared local backend is the user's own.
  if (backend !== 'local') await local.save();
  if (backend) {
    await moveIntoBackend(pass, tofu, local);
    await workdir.noteLocalState(undefined);
  } else {
    await local.restore();
    if (await local.repair()) {
      const message = 'A Secret of the state was missing or damaged, so the state was stored again from disk';
      findings.events.push({ type: 'Warning', reason: 'StateRepaired', message });
    }
  }
  await explain('cannot move the state from the previous backend', () => moveFromPreviousBackend(pass, tofu));
  await rescueErroredState(pass, directory, tofu.workspace);
  await pushErroredState(pass, tofu);
}

async function moveIntoBackend(pass: Pass, tofu: Tofu, local: LocalState): Promise<void> {
  const { record, workdir, permissions, signal } = pass;
  // A backend without named workspaces makes the user change the external name along with it.
  const ours =
    versionOf(record.value, 'current', tofu.workspace) ?? (record.value.binding?.applied && boundVersion(record.value));
  if (!ours || permissions.observeOnly) return;
  await explain('cannot move the state into the backend', async () => {
    let theirs = await tofu.state(signal);
    if (!exists(theirs) && theirs.lineage !== ours.lineage) {
      await pushVersion(pass, tofu, ours);
      theirs = await tofu.state(signal);
    }
    // Otherwise the backend has another state, and the guard against that takes it from here.
    if (theirs.lineage !== ours.lineage) return;
    if (theirs.serial < ours.serial) await pushVersion(pass, tofu, ours);
    await record.update(relabelState(ours, 'retired'));
    if (workdir.initialized?.backend !== 'local') await local.remove();
    pass.findings.events.push({
      type: 'Normal',
      reason: 'StateMoved',
      message: 'The state is now in the declared backend',
    });
  });
}

/** Does what `init -migrate-state` is asked for, but for this Workspace's state alone, and never over another state. */
async function moveFromPreviousBackend(pass: Pass, tofu: Tofu): Promise<void> {
  const { workdir, record, permissions, signal } = pass;
  const previous = workdir.previousBackend;
  if (!previous) return;
  const done = (): Promise<void> => workdir.notePreviousBackend(undefined);
  const { binding } = record.value;
  const hadState = binding?.applied ?? ownership(pass).role === 'Migrated';
  if (!hadState || canonicalJson(previous.backend) === canonicalJson(await tofu.backend())) return done();
  const present = await tofu.state(signal);
  const isOurs = (lineage: string): boolean => lineage === (binding?.lineage ?? lineage);
  if (exists(present) && isOurs(present.lineage) && present.serial >= (binding?.last?.serial ?? 0)) return done();
  // The note stays, since the user may ask for the move only after reading that the state is missing.
  if (!tofu.migratesState || permissions.observeOnly || (exists(present) && !isOurs(present.lineage))) return;

  const content = await tofu.pullFrom(previous.backend, previous.tofuWorkspace, signal);
  const ours = await parseState(content);
  if (!ours || !exists(ours) || !isOurs(ours.lineage)) return;
  await push(pass, tofu, content);
  await watchedState(pass)?.save();
  pass.findings.events.push({
    type: 'Normal',
    reason: 'StateMoved',
    message: 'The state has followed the change of backend',
  });
  await done();
}

/** Until the backend has it, a plan would make again what only this state knows of. */
async function pushErroredState(pass: Pass, tofu: Tofu): Promise<void> {
  const { record } = pass;
  const errored = versionOf(record.value, 'errored', tofu.workspace);
  if (!errored) return;
  let kind: StateVersion['kind'] = 'earlier';
  try {
    const context = `an earlier apply could not write its state; that state is kept in Secret ${record.secretName}, and still cannot be written`;
    await explain(context, () => pushVersion(pass, tofu, errored));
  } catch (error) {
    if (!saysThat(error, /cannot (import state with|overwrite existing state)/)) throw error;
    kind = 'side';
  }
  await watchedState(pass)?.save();
  await record.update(relabelState(errored, kind));
}

async function pushVersion(pass: Pass, tofu: Tofu, { blob }: StateVersion): Promise<void> {
  await push(pass, tofu, pass.record.blobs.read(blob));
}

async function push({ services, signal }: Pass, tofu: Tofu, content: Content): Promise<void> {
  if (services.settings.planOnly) throw new Error('the provider runs with --plan-only');
  await tofu.pushState(content, signal);
}
