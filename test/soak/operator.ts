import { hostname } from 'node:os';
import { conditionOf } from '../support/object-handle.ts';
import { requestIn } from '../support/records.ts';
import type { WorkspaceObject } from '../support/workspace-handle.ts';
import { type Known, runsThatWokeLate } from './audit.ts';
import { isFreeze } from './faults.ts';
import type { Stage } from './stage.ts';
import { firstNameOf, type Users, type Wish } from './users.ts';
import type { Verdicts } from './verdicts.ts';

/** How long a command other than an apply can hold a lock on a busy machine. */
const BRIEF_LOCK_MS = 15_000;

/** The person whom a condition asks for. Being asked without a documented reason is a failure. */
export class Operator {
  readonly #answered = new Set<string>();
  readonly #users: Users;
  readonly #stage: Stage;
  readonly #verdicts: Verdicts;

  constructor(users: Users, stage: Stage, verdicts: Verdicts) {
    this.#users = users;
    this.#stage = stage;
    this.#verdicts = verdicts;
  }

  async attend(evidence: Known): Promise<void> {
    for (const [name, workspace] of this.#users.seen) {
      await this.#removeStuckLock(workspace, evidence);
      const { reason = '', message } = conditionOf(workspace, 'UpToDate') ?? {};
      if (!/^(Interrupted|State)/.test(reason) || !/upbound\.io\/\w+=/.test(message)) continue;
      const [wish, annotations] = [this.#users.wishes.get(name), requestIn(message)];
      const subject = `${name} ${Object.values(annotations)}`;
      // A renamed Workspace is a new object, which lacks the annotations of the old one.
      const question = `${workspace.metadata.uid} ${subject}`;
      if (this.#answered.has(question) || this.#isRunning(wish) || workspace.metadata.name !== wish.names.at(-1))
        continue;
      const unsaved = unsavedStateOf(name, message, evidence);
      if (unsaved === 'on its disk') continue;
      this.#answered.add(question);
      const holds = reason === 'Interrupted' && wish.holds && 'acknowledged an interrupted apply under Hold';
      const deletes =
        wish.isMoving &&
        message.includes('first plan would delete') &&
        'acknowledged a replacement along with a rename';
      const overwritten = explainOverwrite(name, message, evidence);
      const lost = unsaved && 'acknowledged a state that was lost with its disk before it could be saved';
      const why =
        reason === 'StateLocked' ? whyLocked(name, message, evidence) : holds || deletes || overwritten || lost;
      if (why) this.#verdicts.count(`person: ${why}`, subject);
      else this.#verdicts.fail(`${name} needed a person: ${reason}: ${message}`);
      await this.#users.patch(wish, { metadata: { annotations } });
    }
  }

  /** force-unlock opens the state first, so it cannot release the lock under which that was to be created. */
  async #removeStuckLock(workspace: WorkspaceObject, evidence: Known): Promise<void> {
    const name = firstNameOf(workspace.metadata.name);
    const { message = '' } = conditionOf(workspace, 'Synced') ?? {};
    const lock = message.match(/lock (\S+) is held by \S+ for init/)?.[1];
    const isStuck = /remove it in the backend|cannot release.*already locked/s.test(message);
    if (!lock || !isStuck || this.#answered.has(lock) || this.#isRunning(this.#users.wishes.get(name))) return;
    this.#answered.add(lock);
    if (whyLocked(name, message, evidence)) this.#verdicts.count('person: removed a lock of init in the backend', lock);
    else this.#verdicts.fail(`${name} needed a person: ${message}`);
    await this.#users.removeLock(lock);
  }

  /** A careful person does not unlock under a run that is only frozen. */
  #isRunning({ uids }: Wish): boolean {
    return this.#stage.tofus().some(({ cwd }) => [...uids].some((uid) => cwd.includes(uid)));
  }
}

function whyLocked(name: string, message: string, known: Known) {
  const { faults, dossierOf } = known;
  const [, host, since] = message.match(/held by \S*@(\S+) .*? since (\S+Z)/) ?? [];
  const lockedAt = Date.parse(since);
  const runs = [...dossierOf(name).runs.values()];
  const run = runs.findLast(({ startedAt, process }) => process.host === host && Date.parse(startedAt) <= lockedAt);
  // The provider had the proof that the lock was its own.
  if (run && lockedAt <= Date.parse(run.firstEventAt)) return undefined;
  // A tofu that outlives its controller can take its lock long after the kill.
  const isOrphan = faults.some(
    ({ kind, from }) => kind === 'kill-controller' && Date.parse(run?.startedAt) <= from && from <= lockedAt,
  );
  const within = (until: number) => faults.filter(({ from, to }) => from <= until + BRIEF_LOCK_MS && to >= lockedAt);
  // A frozen command holds its lock for that much longer.
  const freeze = within(lockedAt).find(({ kind, pod }) => isFreeze(kind) && pod === host);
  const struck = within(freeze?.to ?? lockedAt);
  const onHost = struck.filter(({ pod }) => pod === host || host === hostname());
  // The provider itself kills the tofu of a run that wakes late.
  if (isOrphan || runsThatWokeLate(name, known).includes(run) || onHost.some(({ kind }) => /kill|wipe/.test(kind)))
    return 'unlocked after a kill before the first resource event';
  if (struck.some(({ pod }) => !pod)) return 'unlocked after an outage before the first resource event';
  return undefined;
}

/** Where a state is that the message says a pod has yet to save. If that never happens, the Workspace never converges. */
function unsavedStateOf(name: string, message: string, { faults, dossierOf }: Known) {
  const [, host] = message.match(/The run on (?:runner Pod \S+\/)?(\S+) could not save/) ?? [];
  const run = [...dossierOf(name).runs.values()].findLast(({ process }) => process.host === host);
  if (!run) return undefined;
  const isWiped = faults.some(
    ({ kind, pod, to }) =>
      ['wipe-disk', 'kill-runner'].includes(kind) && pod === host && to >= Date.parse(run.startedAt),
  );
  return isWiped ? 'lost' : 'on its disk';
}

/** Notes what the state has lost, if a run that woke late can have written over it in the backend. */
function explainOverwrite(name: string, message: string, known: Known): string | undefined {
  const { hasBackend, current, everCurrent, overwritten } = known.dossierOf(name);
  const isReported = /was applied to the state of lineage .* version of it/.test(message);
  if (!isReported || !hasBackend || runsThatWokeLate(name, known).length === 0) return undefined;
  for (const id of everCurrent) if (!current.has(id)) overwritten.add(id);
  return 'acknowledged a state that a late tofu wrote over';
}
