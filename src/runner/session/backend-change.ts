import type { Content } from '../../common/content.ts';
import { canonicalJson } from '../../common/json.ts';
import type { BackendChange } from '../protocol/module.ts';
import { exists, parseState } from '../protocol/state.ts';
import type { RootModule } from './root-module.ts';

/** Does what `init -migrate-state` is asked for, but for this Workspace's state alone, and never over another state. */
export async function followBackend(module: RootModule, known: BackendChange, signal: AbortSignal): Promise<boolean> {
  const { workdir, tofu } = module;
  const previous = workdir.previousBackend;
  if (!previous) return false;
  const finish = (hasMoved: boolean): Promise<boolean> => workdir.notePreviousBackend(undefined).then(() => hasMoved);
  if (!known.hadState || canonicalJson(previous.backend) === canonicalJson(await tofu.backend())) return finish(false);
  const present = await tofu.state(signal);
  const isOurs = (lineage: string): boolean => lineage === (known.lineage ?? lineage);
  if (exists(present) && isOurs(present.lineage) && present.serial >= known.serial) return finish(false);
  // The note stays, since the user may ask for the move only after reading that the state is missing.
  if (!tofu.migratesState || !known.mayMove || (exists(present) && !isOurs(present.lineage))) return false;

  const content = await tofu.pullFrom(previous.backend, previous.tofuWorkspace, signal);
  const ours = await parseState(content);
  if (!ours || !exists(ours) || !isOurs(ours.lineage)) return false;
  await pushState(module, content, signal);
  return finish(true);
}

export async function pushState({ spec, tofu }: RootModule, content: Content, signal: AbortSignal): Promise<void> {
  if (spec.planOnly) throw new Error('the provider runs with --plan-only');
  await tofu.pushState(content, signal);
}
