import { ACKNOWLEDGE } from '../../api/annotations.ts';
import type { Workspace } from '../../api/model.ts';
import { canonicalJson } from '../../common/json.ts';
import { listSome } from '../../common/text.ts';
import { annotation, unhandledReconcileRequest } from '../../crossplane/annotations.ts';
import { Failure } from '../../crossplane/failure.ts';
import type { Event } from '../../kube/events.ts';
import { type Finding, normalEvent, publishable, warningEvent } from '../model/findings.ts';
import type { Verdict } from '../model/outcome.ts';
import { isPublished } from '../model/predicates.ts';
import { refusalsOf } from '../requests/tokens.ts';
import type { ReportInput } from './input.ts';
import { PAUSED_MESSAGE } from './status.ts';

const SUCCESSES = {
  create: { reason: 'CreatedExternalResource', noun: 'creation' },
  update: { reason: 'UpdatedExternalResource', noun: 'update' },
  delete: { reason: 'DeletedExternalResource', noun: 'deletion' },
};

export function eventsOf(input: ReportInput): Event[] {
  const { workspace, findings, verdict, redactor } = input;
  return [
    ...eventsOfRecord(input),
    ...findings.flatMap((finding) => eventsOfFinding(workspace, finding)),
    ...eventsOfVerdict(workspace, verdict),
  ].map((event) => ({ ...event, message: publishable(redactor, event.message) }));
}

function eventsOfRecord({ workspace, record }: ReportInput): Event[] {
  if (!record) return [];
  const { before, now } = record;
  const token = now.acknowledgements > before.acknowledgements && annotation(workspace, ACKNOWLEDGE)?.trim();
  const known = refusalsOf(workspace, before).map((refusal) => refusal.annotation);
  return [
    ...(token ? [normalEvent('Acknowledged', `Going on as ${token} allows`)] : []),
    ...refusalsOf(workspace, now)
      .filter((refusal) => !known.includes(refusal.annotation))
      .map(({ message }) => warningEvent('RequestRefused', message)),
  ];
}

function eventsOfFinding(workspace: Workspace, finding: Finding): Event[] {
  switch (finding.type) {
    case 'Normal':
    case 'Warning':
      return [finding];
    case 'notice':
      return finding.warning && !isPublished(workspace, finding.message)
        ? [warningEvent(finding.warning, finding.message)]
        : [];
    case 'drift':
      return [warningEvent('DriftDetected', `Changed from outside: ${listSome(finding.subjects, 10)}`)];
    case 'status': {
      const known = new Set(workspace.status?.atProvider?.failedChecks?.map(canonicalJson));
      const failed = finding.fields.failedChecks?.filter((check) => !known.has(canonicalJson(check))) ?? [];
      return failed.map(({ address, message }) => warningEvent('CheckFailed', `${address}: ${message}`));
    }
    case 'applied': {
      if (finding.error !== undefined) return [];
      if (finding.operation === 'update' && !finding.hasChanges)
        return [
          normalEvent('StateRewritten', 'Wrote the state under the new configuration, which changes no resource'),
        ];
      const { reason, noun } = SUCCESSES[finding.operation];
      return [normalEvent(reason, `Successfully requested ${noun} of external resource`)];
    }
    default:
      return [];
  }
}

function eventsOfVerdict(workspace: Workspace, { synced, upToDate }: Verdict): Event[] {
  if (synced === 'paused') return [normalEvent('ReconciliationPaused', PAUSED_MESSAGE)];
  const denial = upToDate?.reason === 'PolicyDenied' && upToDate.message;
  const isRequested = synced && unhandledReconcileRequest(workspace);
  return [
    ...(isRequested ? [normalEvent('ReconcileRequestHandled', 'Handled the request to reconcile')] : []),
    ...(synced instanceof Failure ? [warningEvent(synced.eventReason, synced.message)] : []),
    ...(denial && !isPublished(workspace, denial) ? [warningEvent('PolicyDenied', denial)] : []),
  ];
}
