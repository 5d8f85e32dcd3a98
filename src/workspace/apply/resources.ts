import { fingerprint } from '../../common/digest.ts';
import type { State } from '../../runner/protocol/state.ts';
import type { WorkspaceCache } from '../model/cache.ts';
import type { Managed } from '../model/managed.ts';
import { reconcileTriggerHash } from '../model/predicates.ts';
import type { ReadyModule } from '../module/restore-state.ts';
import type { RunRecorder } from '../run/recorder.ts';

/** Keeps the addresses of the state where people can list them, whatever the backend. It never fails. */
export async function listResources(
  { workspace }: Managed,
  { tofu }: ReadyModule,
  { recorder, cache }: { recorder: RunRecorder; cache: Pick<WorkspaceCache, 'listedResources'> },
  { resources }: State,
): Promise<void> {
  // With the trigger in it, a request to reconcile brings back a list that someone has deleted.
  const hash = fingerprint(resources, reconcileTriggerHash(workspace));
  if (hash === cache.listedResources) return;
  await recorder.bestEffort(async () => {
    await tofu.redactor.catchUp();
    await recorder.history.writeResources([...new Set(resources)].map((address) => tofu.redactor.mask(address)));
    cache.listedResources = hash;
  });
}
