import type { HoldStatus } from '../../api/steering-schema.ts';
import type { WorkspaceStatus } from '../../api/workspace-schema.ts';
import { unhandledReconcileRequest } from '../../crossplane/annotations.ts';
import {
  type ConditionUpdate,
  conditionOf,
  notSynced,
  ready,
  SYNCED,
  withConditions,
} from '../../crossplane/conditions.ts';
import { Failure } from '../../crossplane/failure.ts';
import { permissionsOf } from '../../crossplane/policies.ts';
import { failureOf, type RunFailure } from '../../state/record.ts';
import { joinSentences, truncate } from '../../text.ts';
import type { HoldDetails, Outcome, Pass } from '../pass.ts';
import { refusalsOf } from '../steer/requests.ts';

export const PAUSED_MESSAGE =
  'Reconciliation (including deletion) is paused by the crossplane.io/paused annotation or by empty managementPolicies';
const MAX_MESSAGE_LENGTH = 6000;
const MAX_LISTED_IN_HOLD = 20;
const APPLY_STAGES = ['create', 'update', 'delete'];

type Verdict = Omit<Outcome, 'next'>;

/** Writes nothing if the status says all this already. */
export function writeStatus(pass: Pass, verdict: Verdict): Promise<void> {
  const { workspace, record, findings } = pass;
  const { generation } = workspace.metadata;
  const failure = failureOf(record.value);
  const refusals = refusalsOf(pass).filter(({ isCurrent }) => isCurrent);
  // What needs a person's attention without holding the Workspace is said along with `UpToDate`.
  const notices = [...findings.notices, ...refusals.map(({ message }) => message)];
  // The record has the message masked, and cut to length.
  const isReported =
    verdict.synced instanceof Failure &&
    failure &&
    publishable(pass, verdict.synced.message).startsWith(failure.message);
  const updates = conditionsFor(verdict, isReported ? undefined : failure).map((update) => {
    const sentences = [update.message, ...(update.type === 'UpToDate' ? notices : [])].filter(Boolean);
    const message = sentences.length > 0 ? publishable(pass, sentences.join('. ')) : undefined;
    return { ...update, message, observedGeneration: generation };
  });
  const upToDate = updates.find(({ type }) => type === 'UpToDate');
  const requests = [
    ...(findings.hold.requests ?? []),
    ...refusals.map(({ annotation, problem }) => ({ annotation, state: 'Refused', message: problem })),
  ];
  const derived = {
    ...(upToDate && { hold: holdOf(pass, upToDate.reason, { ...findings.hold, ...verdict.upToDate?.hold, requests }) }),
    ...(record.isLoaded && { failedAttempts: failure && (failure.attempts?.count ?? 1) }),
    // The original provider skips init while its checksum matches, which would be wrong after a switch back.
    checksum: undefined,
  };
  return pass.editor.editStatus((latest): WorkspaceStatus => {
    const { status } = latest;
    // Another pod may have confirmed a pause since this pass's run ended.
    const isAtRest = permissionsOf(latest, true).paused && conditionOf(latest, 'Synced')?.reason === 'ReconcilePaused';
    const isOutdated = ({ type, reason }: ConditionUpdate): boolean =>
      isAtRest && type === 'Synced' && reason !== 'ReconcilePaused';
    const request = verdict.synced && verdict.synced !== 'paused' ? unhandledReconcileRequest(workspace) : undefined;
    return {
      ...status,
      ...(request && { lastHandledReconcileAt: request }),
      atProvider: { ...status?.atProvider, ...findings.atProvider, ...derived },
      conditions: withConditions(
        status?.conditions,
        updates.filter((update) => !isOutdated(update)),
      ),
      observedGeneration: verdict.synced ? generation : status?.observedGeneration,
    };
  });
}

function holdOf(
  pass: Pass,
  reason: string,
  { workspaces, reverts, requests, ...rest }: HoldDetails,
): HoldStatus | undefined {
  const details: HoldDetails = {
    ...rest,
    workspaces: workspaces?.slice(0, MAX_LISTED_IN_HOLD),
    reverts: reverts?.slice(0, MAX_LISTED_IN_HOLD).map((address) => publishable(pass, address)),
    requests: requests?.length
      ? requests.map((each) => ({ ...each, message: publishable(pass, each.message) }))
      : undefined,
  };
  return Object.values(details).some((value) => value !== undefined) ? { reason, ...details } : undefined;
}

export function publishable({ redactor }: Pass, message: string): string {
  return truncate(redactor.mask(message), MAX_MESSAGE_LENGTH);
}

/** `failure` is that of an earlier apply, which is not over. */
function conditionsFor(
  { synced, ready: readiness, upToDate }: Verdict,
  failure: RunFailure | undefined,
): ConditionUpdate[] {
  const updates: ConditionUpdate[] = [];
  if (synced) updates.push(syncedCondition(synced, failure));
  if (readiness) updates.push(ready(readiness));
  if (upToDate) {
    const { reason, message } = upToDate;
    const status = reason === 'NoChanges' ? 'True' : reason === 'Planning' ? 'Unknown' : 'False';
    updates.push({ type: 'UpToDate', status, reason, message });
  } else if (synced instanceof Failure) {
    const applyFailed = APPLY_STAGES.includes(synced.stage);
    const [status, reason] = applyFailed ? ['False', 'ApplyFailed'] : ['Unknown', 'ReconcileError'];
    updates.push({ type: 'UpToDate', status, reason, message: 'the Synced condition has the error' });
  }
  return updates;
}

/** A hold or another error may add to the failure of an apply, but never replaces it. */
function syncedCondition(synced: NonNullable<Verdict['synced']>, failure: RunFailure | undefined): ConditionUpdate {
  if (synced === 'paused') return notSynced('ReconcilePaused', PAUSED_MESSAGE);
  const describe = ({ conditionPrefix, message }: Failure): string => conditionPrefix + message;
  const earlier = failure && describe(new Failure(failure.operation, failure.message));
  if (synced === true) return earlier ? notSynced('ReconcileError', earlier) : SYNCED;
  return notSynced(
    'ReconcileError',
    earlier ? joinSentences(describe(synced), `Before that, ${earlier}`) : describe(synced),
  );
}
