import { IMPORT, IMPORT_BLOCKS, MOVED_TO } from '../api/annotations.ts';
import { groupOf } from '../api/kinds.ts';
import type { Workspace } from '../api/model.ts';
import type { UpToDateReason } from '../api/reasons.ts';
import { annotation, PAUSED } from '../crossplane/annotations.ts';
import { conditionOf } from '../crossplane/conditions.ts';
import { nameOf, type ObjectName } from '../kube/objects.ts';
import { holdOf } from './hold.ts';
import { linesOf } from './layout.ts';
import { hasFailed, isApplying, isBehind, isObserver, isPaused, reasonOf, upToDateMessage } from './predicates.ts';
import { type Line, styled } from './terminal.ts';

export interface Step {
  purpose: string;
  command: string;
}

/** What is wrong with a Workspace, if anything, and what to type about it. */
export interface Advice {
  headline: string;
  /** In the provider's words. */
  detail: string;
  steps: Step[];
  /** The entry in the manual, if anything is wrong. */
  manual?: string;
}

export interface Subject {
  workspace: Workspace;
  command(verb: string, ...args: string[]): string;
  commandOn(other: ObjectName, verb: string, ...args: string[]): string;
}

export const HEADLINES: Record<string, string> = {
  NoChanges: 'Everything is applied.',
  Applying: 'An apply is running.',
  Planning: 'The provider is at work on the first plan of this spec.',
  RetriesExhausted: 'The apply has failed as often as maxApplyAttempts allows, and is not tried again.',
  ApplyFailed: 'The last apply failed. The provider keeps trying.',
  ReconcileError: 'The provider cannot finish its check. It keeps trying.',
  AwaitingApproval: 'A plan waits for approval.',
  PolicyDenied:
    'A PlanPolicy denies it, and no approval overrides that. Change the module or its inputs, or the policy.',
  Drifted: 'The resources differ from the module, and are left as they are.',
  NotConverging: 'Applying does not make the changes go away. Correct the module, or use ignore_changes.',
  OutsideWindow: 'A plan waits for the next of its applyWindows.',
  PlanOnly: 'There are changes that the provider is not allowed to apply.',
  WaitingForDependency: 'It waits for another Workspace.',
  WaitingForRunner: 'It waits for a runner Pod.',
  Interrupted: 'A run was cut short. Nothing more happens until someone has looked.',
  StateLocked: 'Someone else holds the lock on the state.',
  StateMissing: 'The state is gone, or is not the one last applied. Going on could make resources a second time.',
  StateConflict: 'The state may not be meant for this Workspace, so nothing is applied.',
} satisfies Record<UpToDateReason | 'ReconcileError', string>;
const SAY_FAILURE = ['ApplyFailed', 'RetriesExhausted', 'Applying', 'Interrupted'];
/** Their message is the error. */
const BLOCKS = ['Interrupted', 'StateLocked', 'StateMissing', 'StateConflict', 'WaitingForRunner'];

export function advise(subject: Subject): Advice {
  const { workspace } = subject;
  const step = stepsFor(subject);
  if (isPaused(workspace) && !isApplying(workspace)) {
    const headline = 'It is paused: nothing is checked, applied or destroyed.';
    const manual = entryFor('paused');
    return annotation(workspace, PAUSED) === 'true'
      ? { headline, detail: '', steps: [step('Go on', 'resume')], manual }
      : { headline, detail: 'spec.managementPolicies is empty. Set it to ["*"] to go on.', steps: [], manual };
  }
  if (!conditionOf(workspace, 'Synced') && !reasonOf(workspace)) {
    const detail = 'If this lasts, see whether it is running: kubectl get providers.pkg.crossplane.io';
    const steps = [step('Wait for it', 'reconcile', '--wait')];
    return { headline: 'The provider has not reported on it yet.', detail, steps, manual: entryFor('no-status') };
  }
  if (reasonOf(workspace) === 'Applying' && holdOf(workspace).until) {
    const headline = 'The provider has lost touch with an apply, and waits until that is surely over.';
    const steps = [step('Read what it printed before', 'logs')];
    return { headline, detail: upToDateMessage(workspace), steps, manual: entryFor('Applying') };
  }
  const reason = reasonOf(workspace) ?? (hasFailed(workspace) ? 'ReconcileError' : 'Unknown');
  // Also during a retry, when the error of the attempt before is what one came to read.
  const isError = hasFailed(workspace) && !BLOCKS.includes(reason);
  const error = isError ? (conditionOf(workspace, 'Synced')?.message ?? '') : undefined;
  const message = upToDateMessage(workspace).replace(/^the Synced condition has the error(\. )?/, '');
  const { failedAttempts = 0 } = workspace.status?.atProvider ?? {};
  const isLastAttempt =
    reason === 'ApplyFailed' && failedAttempts >= (workspace.spec.forProvider.maxApplyAttempts ?? Infinity);
  const isHeldAfterFailure = failedAttempts > 0 && !SAY_FAILURE.includes(reason);
  const failure = isHeldAfterFailure ? ' The last apply failed, and may have left its work half done.' : '';
  const caveat = isBehind(workspace) ? ' The spec has changed since, and the provider has yet to report on that.' : '';
  const shown = isLastAttempt ? 'RetriesExhausted' : reason;
  return {
    headline: (HEADLINES[shown] ?? `UpToDate is ${reason}.`) + failure + caveat,
    detail: [error, message].filter(Boolean).join('\n'),
    steps: nextSteps(subject, reason, error),
    manual: shown in HEADLINES && shown !== 'NoChanges' ? entryFor(shown) : entryForWarnings(workspace),
  };
}

function entryForWarnings(workspace: Workspace): string | undefined {
  const { unrecorded, failedChecks } = workspace.status?.atProvider ?? {};
  if (unrecorded?.length) return entryFor('unrecorded-resources');
  // Here a token is for a state that was saved late.
  return failedChecks?.length || holdOf(workspace).token ? entryFor('other-events') : undefined;
}

function entryFor(heading: string): string {
  return `docs/troubleshooting.md#${heading.toLowerCase()}`;
}

function nextSteps(subject: Subject, reason: string, error: string | undefined): Step[] {
  const { workspace } = subject;
  const step = stepsFor(subject);
  const { token, planId, lock, violations = [], workspaces: [other] = [] } = holdOf(workspace);
  if (reason === 'Applying') return [step('Follow it', 'logs', '-f'), step('Interrupt it', 'cancel')];
  const approval = reason === 'Drifted' ? 'Revert the outside change' : 'Apply it';
  return [
    (reason === 'Interrupted' ||
      workspace.status?.atProvider?.failedAttempts ||
      error?.includes('tofu configuration')) &&
      step("Read tofu's log", 'logs'),
    workspace.status?.atProvider?.plan && step('Read the plan', 'plan'),
    ...[...new Set(violations.map(({ policy }) => policy))].map((policy) => ({
      purpose: 'Read the policy',
      command: `kubectl get planpolicy ${policy} -o yaml`,
    })),
    planId && step(approval, 'approve'),
    reason === 'StateMissing' && step('If the provider keeps the state, see which versions it has', 'state history'),
    lock?.id && step('If that run is over, release its lock', 'unlock', lock.id),
    token && other && reason === 'StateConflict' && !isObserver(workspace) && moveStep(subject, nameOf(other)),
    token && step(purposeOfAcknowledging(reason), 'acknowledge', token),
    other &&
      reason === 'WaitingForDependency' && {
        purpose: purposeOfLookingAtOther(workspace),
        command: subject.commandOn(nameOf(other), 'status'),
      },
    error?.includes(IMPORT_BLOCKS) && {
      purpose: 'If the ID is wrong, import again. If the address is, first withdraw this import',
      command: importWithdrawal(workspace),
    },
    error && step('Correct what the error names, then try at once', 'reconcile', '--wait'),
  ].filter((each) => typeof each === 'object');
}

export function importWithdrawal({ apiVersion, metadata }: Workspace): string {
  const namespace = metadata.namespace ? ` -n ${metadata.namespace}` : '';
  return `kubectl annotate workspaces.${groupOf({ apiVersion })} ${metadata.name}${namespace} --field-manager=operator ${IMPORT}-`;
}

/** Where an acknowledgement gives something up, it must not read as the step that follows the others. */
function purposeOfAcknowledging(reason: string): string {
  if (reason === 'StateMissing') return 'Only if all that the state lacks is to be made anew';
  return reason === 'StateConflict' ? 'Or, if nothing is amiss, go on as it is' : 'Once you have dealt with that';
}

function purposeOfLookingAtOther(workspace: Workspace): string {
  if (!workspace.metadata.deletionTimestamp) return 'See why the other is not done';
  return annotation(workspace, MOVED_TO)
    ? 'Create the other if it does not exist, and see that it takes the state over'
    : 'Delete the other, or take its reference to this one out. To look at it';
}

function moveStep(subject: Subject, other: ObjectName): Step {
  const { metadata: self } = subject.workspace;
  const [from, { namespace = '', name }] = self.deletionTimestamp ? [self, other] : [other, self];
  return {
    purpose: 'If this is a rename, move the state',
    command: subject.commandOn(from, 'move', `${namespace}/${name}`),
  };
}

function stepsFor(subject: Subject): (purpose: string, verb: string, ...args: string[]) => Step {
  return (purpose, verb, ...args) => ({ purpose, command: subject.command(verb, ...args) });
}

export function adviceLines({ headline, detail, steps }: Advice): Line[] {
  return [
    styled('bold', headline),
    ...linesOf(detail).map((line) => `  ${line}`),
    ...(steps.length > 0 ? [''] : []),
    ...steps.flatMap(({ purpose, command }) => [`${purpose}:`, styled('cyan', `  ${command}`)]),
  ];
}
