import type { Workspace } from '../../api/model.ts';
import type { HoldStatus } from '../../api/steering-schema.ts';
import type { WorkspaceStatus } from '../../api/workspace-schema.ts';
import { joinSentences } from '../../common/text.ts';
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
import { failureOf, type RunFailure } from '../../state/record/record.ts';
import { publishable } from '../model/findings.ts';
import type { HoldDetails, Verdict } from '../model/outcome.ts';
import { refusalsOf } from '../requests/tokens.ts';
import { findingsOfType, type ReportInput, statusFieldsOf } from './input.ts';

export const PAUSED_MESSAGE =
  'Reconciliation (including deletion) is paused by the crossplane.io/paused annotation or by empty managementPolicies';
const MAX_LISTED_IN_HOLD = 20;
const APPLY_STAGES = ['create', 'update', 'delete'];

export function statusOf(input: ReportInput, latest: Workspace): WorkspaceStatus {
  const { workspace, record, verdict, redactor } = input;
  const { generation } = workspace.metadata;
  const { synced, progress } = verdict;
  const failure = record && failureOf(record.now);
  const notices = noticesOf(input);
  // The record has the message masked, and cut to length.
  const isReported =
    synced instanceof Failure && failure && publishable(redactor, synced.message).startsWith(failure.message);
  // Another pod may have confirmed a pause since this reconcile's run ended.
  const isPauseConfirmed =
    permissionsOf(latest, true).paused && conditionOf(latest, 'Synced')?.reason === 'ReconcilePaused';
  const updates = conditionsFor(verdict, isReported ? undefined : failure)
    .filter(({ type, reason }) => !(isPauseConfirmed && type === 'Synced' && reason !== 'ReconcilePaused'))
    .map((update) => {
      const sentences = [update, ...(update.type === 'UpToDate' ? notices : [])].flatMap(
        ({ message }) => message || [],
      );
      const message = sentences.length > 0 ? publishable(redactor, sentences.join('. ')) : undefined;
      return { ...update, message, observedGeneration: generation };
    });
  const upToDate = updates.find(({ type }) => type === 'UpToDate');
  const holds = [...notices.map(({ hold }) => hold), verdict.upToDate?.hold];
  const request = synced && synced !== 'paused' && unhandledReconcileRequest(workspace);
  return {
    ...latest.status,
    ...(request && { lastHandledReconcileAt: request }),
    atProvider: {
      ...latest.status?.atProvider,
      ...statusFieldsOf(input),
      ...(progress && { progress }),
      ...(upToDate && { hold: holdOf(redactor, upToDate.reason, holds) }),
      ...(record && { failedAttempts: failure && (failure.attempts?.count ?? 1) }),
      // The original provider skips init while its checksum matches, which would be wrong after a switch back.
      checksum: undefined,
    },
    conditions: withConditions(latest.status?.conditions, updates),
    observedGeneration: synced ? generation : latest.status?.observedGeneration,
  };
}

/** What needs a person's attention without holding the Workspace. It is said along with `UpToDate`. */
function noticesOf(input: ReportInput): { message: string; hold?: HoldDetails }[] {
  const refusals = input.record ? refusalsOf(input.workspace, input.record.now) : [];
  return [
    ...findingsOfType(input, 'notice'),
    ...refusals
      .filter(({ isCurrent }) => isCurrent)
      .map(({ annotation, message, problem }) => ({
        message,
        hold: { requests: [{ annotation, state: 'Refused', message: problem }] },
      })),
  ];
}

function holdOf(
  redactor: ReportInput['redactor'],
  reason: string,
  parts: (HoldDetails | undefined)[],
): HoldStatus | undefined {
  const merged: HoldDetails = Object.assign({}, ...parts);
  const requests = parts
    .flatMap((part) => part?.requests ?? [])
    .map((request) => ({ ...request, message: publishable(redactor, request.message) }));
  const details: HoldDetails = {
    ...merged,
    workspaces: merged.workspaces?.slice(0, MAX_LISTED_IN_HOLD),
    reverts: merged.reverts?.slice(0, MAX_LISTED_IN_HOLD).map((address) => publishable(redactor, address)),
    requests: requests.length > 0 ? requests : undefined,
  };
  return Object.values(details).some((value) => value !== undefined) ? { reason, ...details } : undefined;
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
