import type { Logger } from 'pino';
import type { Workspace } from '../../api/model.ts';
import { hasCode, messageOf } from '../../common/errors.ts';
import type { Redactor } from '../../common/masking/redactor.ts';
import { endsWithin } from '../../common/timers.ts';
import { externalName } from '../../crossplane/annotations.ts';
import type { ChangeLog } from '../../crossplane/change-log.ts';
import { Failure } from '../../crossplane/failure.ts';
import { managedControllerName } from '../../crossplane/metrics.ts';
import { type Editor, ObjectGone } from '../../kube/editor.ts';
import type { EventRecorder } from '../../kube/events.ts';
import { kubeTime } from '../../kube/objects.ts';
import type { WorkspaceRecord } from '../../state/record/record.ts';
import type { StoredRecord } from '../../state/store.ts';
import { type Finding, normalEvent, publishable, type Steps } from '../model/findings.ts';
import type { Outcome, Verdict } from '../model/outcome.ts';
import { hasVerdict } from '../model/predicates.ts';
import { statusFieldsOf } from './input.ts';
import type { WorkspaceMetrics } from './metrics.ts';
import { type Report, reportOf } from './report.ts';

const SLOW_MS = 10_000;

export interface ReportTargets {
  events: EventRecorder;
  metrics: WorkspaceMetrics;
  changeLog: ChangeLog | undefined;
}

interface ReporterOptions extends ReportTargets {
  editor: Editor<Workspace>;
  redactor: Redactor;
  log: Logger;
  timeoutMs: number;
  /** When a check last came back clean. */
  inSyncAt: number | undefined;
}

/** Collects the findings of one reconcile, and publishes what `reportOf` makes of them. */
export class Reporter {
  readonly #options: ReporterOptions;
  readonly #workspace: Workspace;
  readonly #startedAt = Date.now();
  readonly #slowAt = performance.now() + SLOW_MS;
  #findings: Finding[] = [];
  /** Each report repeats the events and measurements of those before it. */
  readonly #published = new Set<string>();
  #record: { before: WorkspaceRecord; stored: StoredRecord } | undefined;

  constructor(options: ReporterOptions) {
    this.#options = options;
    this.#workspace = options.editor.latest;
  }

  setRecord(stored: StoredRecord): void {
    this.#record = { before: stored.value, stored };
  }

  note(finding: Finding): void {
    this.#findings.push(finding);
    if (finding.type !== 'applied' || !finding.hasChanges || finding.isUntouched) return;
    const { changeLog, redactor } = this.#options;
    changeLog?.send({ ...finding, workspace: this.#workspace, mask: (text) => redactor.mask(text) });
  }

  /** Runs the steps to their end, and publishes meanwhile what must not wait for it. */
  async follow(steps: Steps<Outcome>): Promise<Outcome> {
    let activity: string | undefined;
    for (;;) {
      const step = steps.next();
      if (activity) await this.#announceIfSlow(activity, step);
      const { done, value } = await step;
      if (done) return value;
      this.note(value);
      activity = value.type === 'activity' ? value.activity : undefined;
      if (value.type === 'interim') await this.#publishInterim(value.verdict);
    }
  }

  /** Publishes the outcome. Returns it, or what has become of it because the status could not be written. */
  async finish(outcome: Outcome): Promise<Outcome> {
    const { log, redactor } = this.#options;
    const reported = outcome.synced ? await this.#writeOutcome(outcome) : outcome;
    const { synced } = reported;
    if (synced instanceof Failure)
      log.warn({ reason: synced.eventReason, problem: publishable(redactor, synced.message) }, 'reconcile failed');
    await this.#publishNews(reported);
    return reported;
  }

  async #writeOutcome(outcome: Outcome): Promise<Outcome> {
    const { log, redactor } = this.#options;
    try {
      await this.#writeStatus(outcome);
      return outcome;
    } catch (error) {
      if (error instanceof ObjectGone) return { next: 'stop' };
      // Outputs under our own limit can still overflow an object that is large already.
      const isTooLarge = hasCode(error, 413, 422) || /too large|larger than max/.test(messageOf(error));
      if (isTooLarge && statusFieldsOf({ findings: this.#findings }).outputs) {
        this.#findings = this.#findings.filter((each) => each.type !== 'status' || !('outputs' in each.fields));
        const synced = new Failure('publish', `the API server refuses the outputs in the status: ${messageOf(error)}`);
        return this.#writeOutcome({ next: 'retry', synced });
      }
      log.warn({ problem: publishable(redactor, messageOf(error)) }, 'cannot write the status');
      return { ...outcome, next: 'retry' };
    }
  }

  /** Only for a spec that has no verdict yet, so that a drift check writes nothing. */
  async #announceIfSlow(activity: string, work: Promise<unknown>): Promise<void> {
    if (hasVerdict(this.#workspace)) return;
    if (await endsWithin(work, Math.max(this.#slowAt - performance.now(), 1000))) return;
    const until = kubeTime(new Date(this.#startedAt + this.#options.timeoutMs));
    const message = `${activity}, in a reconcile that began at ${kubeTime(new Date(this.#startedAt))} and times out at ${until}`;
    this.note(normalEvent('Planning', `Still ${message}`));
    await this.#publishInterim({ upToDate: { reason: 'Planning', message, hold: { until } } });
  }

  /** Never fails, since the work that it describes must go on. */
  async #publishInterim(verdict: Verdict | undefined): Promise<void> {
    if (verdict) await this.#writeStatus(verdict).catch(() => {});
    await this.#publishNews(verdict ?? {});
  }

  #writeStatus(verdict: Verdict): Promise<void> {
    return this.#options.editor.editStatus((latest) => this.#report(verdict, latest).status);
  }

  async #publishNews(verdict: Verdict): Promise<void> {
    const { editor, events, metrics, inSyncAt } = this.#options;
    const { latest } = editor;
    const report = this.#report(verdict, latest);
    const isNew = (item: object): boolean => !this.#published.has(JSON.stringify(item));
    const [measurements, news] = [report.measurements.filter(isNew), report.events.filter(isNew)];
    for (const item of [...measurements, ...news]) this.#published.add(JSON.stringify(item));
    for (const measurement of measurements) metrics.record(this.#workspace, measurement, inSyncAt);
    const source = { component: managedControllerName(latest), annotations: { 'external-name': externalName(latest) } };
    for (const event of news) await events.record(latest, source, event);
  }

  #report(verdict: Verdict, latest: Workspace): Report {
    const record = this.#record && { before: this.#record.before, now: this.#record.stored.value };
    const { redactor } = this.#options;
    return reportOf({ workspace: this.#workspace, record, findings: this.#findings, verdict, redactor }, latest);
  }
}
