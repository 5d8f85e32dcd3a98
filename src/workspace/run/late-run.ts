import { Interruption } from '../../common/interruption.ts';
import { createdBy } from '../../runner/protocol/plan.ts';
import type { Session } from '../../runner/protocol/runner.ts';
import type { StoredRecord } from '../../state/store.ts';
import { completeJournal } from '../../state/transitions/runs.ts';
import { addToJournal, bounded, type Journal, unrecordedOf } from './journal.ts';

/**
 * For an execution in a runner Pod whose claim is over. Waits until it has stopped, and puts what it made on record.
 * Its state is then saved like any other that was left behind. True if the session had one, and so takes no other.
 */
export async function collectLateRun(record: StoredRecord, { inPod }: Session): Promise<boolean> {
  if (!inPod?.detached) return false;
  const { runId: id, command, before, isAcknowledged } = inPod.detached;
  if (isAcknowledged) return true;
  const interrupt = AbortSignal.abort(new Interruption('claim', 'its claim on the Workspace is over'));
  const journal: Journal = {};
  let firstEventAt: string | undefined;
  for await (const event of inPod.attach({ interrupt, kill: new AbortController().signal })) {
    if (event.type === 'resource') addToJournal(journal, event, before);
    if (event.type === 'begun') firstEventAt = event.at;
    if (event.type === 'gaps' && command.type === 'apply')
      for (const address of createdBy(command.plan)) journal[address] ??= { status: 'started' };
  }
  await record.update(
    completeJournal({ id, journal: bounded(journal), firstEventAt }, unrecordedOf(journal, before, true)),
  );
  await inPod.acknowledge();
  return true;
}
