import { randomBytes } from 'node:crypto';
import { formatDuration } from '../common/duration.ts';
import { annotation, RECONCILE_REQUESTED } from '../crossplane/annotations.ts';
import { kubeTime } from '../kube/objects.ts';
import { adviceLines, advise } from './advice.ts';
import { unlessForbidden } from './cluster.ts';
import { Reported } from './exit.ts';
import { LogFollower } from './log-follower.ts';
import { drain, sequenceToFollow } from './logs.ts';
import { pollUntil } from './polling.ts';
import { hasFailed, isApplying, isAtRest, isPaused } from './predicates.ts';
import type { Target } from './target.ts';

const SILENCE_MS = 30_000;

export interface WaitOptions {
  wait?: boolean;
  /** In milliseconds. */
  timeout?: number;
}

export interface Request {
  annotations: Record<string, string | null>;
  /** Printed once it is written. */
  confirmation: string;
}

/** `pending`: not waited for. `handled`: a reconcile that saw the request has ended. `gone`: so has the Workspace. */
export type Answer = 'pending' | 'handled' | 'gone';

export function newToken(): string {
  return `${kubeTime()}-${randomBytes(3).toString('hex')}`;
}

/** Annotates the Workspace, and if asked to, shows what the provider does about it. */
export async function send(target: Target, request: Request, { wait, timeout }: WaitOptions): Promise<Answer> {
  const { terminal } = target;
  // Before the write, so that no run can slip between.
  const sequence = wait ? await sequenceToFollow(target).catch(unlessForbidden) : undefined;
  // The status echoes this token, which tells the reconcile that saw our request from one that began earlier.
  const token = newToken();
  await target.annotate({ ...request.annotations, [RECONCILE_REQUESTED]: token });
  terminal.print([request.confirmation]);
  if (isPaused(target.workspace)) {
    if (!isApplying(target.workspace))
      terminal.note(`It is paused, so nothing happens until: ${target.command('resume')}`);
    return 'pending';
  }
  if (!wait) return 'pending';
  if (!sequence) terminal.note('You may not read its Secrets, so the log is not shown.');
  const answer = await awaitAnswer(target, token, sequence ? new LogFollower(target, sequence) : undefined, timeout);
  if (answer === 'gone') terminal.print([`Workspace ${target.key} is deleted.`]);
  return answer;
}

async function awaitAnswer(
  target: Target,
  token: string,
  follower: LogFollower | undefined,
  timeoutMs: number | undefined,
): Promise<Answer> {
  const { terminal } = target;
  const lastApply = (): string => JSON.stringify(target.workspace.status?.atProvider?.lastApply);
  const before = lastApply();
  const progress = follower ?? new LogFollower(target, 0);
  let remindAt = performance.now() + SILENCE_MS;
  let exists = true;
  await waitFor(target, timeoutMs, async () => {
    exists = await target.refresh();
    if (!exists) return true;
    await follower?.advance();
    if (isApplying(target.workspace)) {
      remindAt = Infinity;
      progress.showProgress();
      return false;
    }
    if (isHandled(target, token)) return true;
    if (performance.now() > remindAt) {
      remindAt = Infinity;
      terminal.note('No answer yet: the provider is planning, busy with other Workspaces, or not running.');
    }
    terminal.showTransient('Waiting for the provider (Ctrl-C stops only the waiting)');
    return false;
  });
  if (exists && follower && lastApply() !== before) await drain(target, follower);
  return exists ? 'handled' : 'gone';
}

function isHandled({ workspace, key }: Target, token: string): boolean {
  const latest = annotation(workspace, RECONCILE_REQUESTED);
  const handled = workspace.status?.lastHandledReconcileAt;
  // A reconcile that saw someone's later request has seen ours too.
  if (handled && (handled === token || handled === latest)) return true;
  if (isAtRest(workspace)) throw new Error(`Workspace ${key} was paused before the provider came to the request`);
  if (!latest) throw new Error(`something removed the annotation ${RECONCILE_REQUESTED} from Workspace ${key}`);
  return false;
}

export async function waitFor(
  target: Target,
  timeoutMs: number | undefined,
  isDone: () => Promise<boolean>,
): Promise<void> {
  if (await pollUntil(isDone, timeoutMs || Infinity)) return;
  const waited = formatDuration(timeoutMs ?? 0);
  throw new Error(`timed out after ${waited}. The request still stands; see ${target.command('status')}`);
}

/** Says how the Workspace stands after a request, and fails if that is bad. */
export function conclude(target: Target, answer: Answer, isFailure = hasFailed(target.workspace)): void {
  if (answer !== 'handled') return;
  const lines = ['', ...adviceLines(advise(target))];
  if (!isFailure) {
    target.terminal.print(lines);
    return;
  }
  target.terminal.note(...lines);
  throw new Reported();
}
