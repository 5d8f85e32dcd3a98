import type { Logger } from 'pino';
import { countsOf } from '../../api/counts.ts';
import type { LastApply } from '../../api/steering-schema.ts';
import { messageOf } from '../../common/errors.ts';
import { Redactor } from '../../common/masking/redactor.ts';
import { Transcript } from '../../common/transcript.ts';
import { kubeTime } from '../../kube/objects.ts';
import type { MarkedPlan } from '../../runner/protocol/plan.ts';
import {
  HISTORY_VERSION,
  type History,
  type HistoryEntry,
  PENDING_PLAN,
  type RunSummary,
} from '../../state/history.ts';
import type { Run, Unrecorded } from '../../state/record/record.ts';
import { packPlanJson } from './plan-json.ts';

/** Plan and log together fit in a Secret even if every character takes three bytes. */
const MAX_PLAN_LENGTH = 200_000;
const MAX_LOG_LENGTH = 100_000;
const MAX_UNRECORDED_SHOWN = 150;

type RunFacts = Omit<RunSummary, 'version' | 'sequence' | 'startedAt'> & { startedAt?: string };

/** Writes one reconcile's entries in the Workspace's history. It never fails: history is not worth failing a run for. */
export class RunRecorder {
  readonly transcript = new Transcript(MAX_LOG_LENGTH);
  readonly history: History;
  readonly #redactor: Redactor;
  readonly #log: Logger;
  readonly #startedAt = kubeTime();
  #run: RunFacts | undefined;
  #sequence: number | undefined;
  #renderPlan: (() => Promise<string>) | undefined;
  #plan = '';
  #linesWritten = -1;

  constructor(history: History, redactor: Redactor, log: Logger) {
    this.history = history;
    this.#redactor = redactor;
    this.#log = log;
  }

  /** Absent if the reconcile has no run. */
  get facts(): Readonly<RunFacts> | undefined {
    return this.#run;
  }

  /** `outline` takes the place of the plan's text until that is rendered, which a kill or a shutdown can prevent. */
  begin(facts: RunFacts, outline: string): void {
    this.note(facts);
    this.#plan = this.#fit(outline);
  }

  /** `renderPlan` costs a process, so it is called last, when the Workspace has its status. */
  note(facts: RunFacts, renderPlan?: () => Promise<string>): RunFacts {
    this.#run = { ...this.#run, ...facts };
    this.#renderPlan = renderPlan ?? this.#renderPlan;
    return this.#run;
  }

  /** Goes on with the entry of a run that another reconcile began. `facts` stand in if that had not written it yet. */
  async resume(facts: RunFacts, outline: string): Promise<void> {
    const entry = await this.bestEffort(() => this.#entryOf(facts.run));
    this.#sequence = entry?.summary.sequence;
    this.begin({ ...facts, ...entry?.summary, result: facts.result }, outline);
  }

  /** For an apply that never got to begin. */
  abandon(): void {
    this.#run = this.#run && this.#sequence ? { ...this.#run, result: 'Failed', finishedAt: kubeTime() } : undefined;
  }

  /** Completes the entry of a run that another reconcile began. A run that was killed early has none yet. */
  amend({ id, operation, startedAt }: Run, unrecorded: Unrecorded[], error: string): Promise<RunFacts | undefined> {
    return this.bestEffort(async () => {
      const entry = await this.#entryOf(id);
      const known = entry?.summary ?? {
        version: HISTORY_VERSION,
        sequence: await this.history.nextSequence(),
        run: id,
        operation,
        startedAt: kubeTime(new Date(startedAt)),
        result: 'Running',
      };
      const ending = known.result === 'Running' && { result: 'Interrupted', error, finishedAt: kubeTime() };
      const summary = { ...known, ...ending, unrecorded: unrecorded.slice(0, MAX_UNRECORDED_SHOWN) };
      await this.history.write({ plan: '', log: '', ...entry, summary });
      return summary;
    });
  }

  /** Writes the run so far, if it has printed more. */
  async flush(): Promise<void> {
    if (this.transcript.size !== this.#linesWritten) await this.#writeRun();
  }

  async close(): Promise<void> {
    if (!this.#run) return;
    this.#plan = (await this.#render(this.#renderPlan)) || this.#plan;
    await this.#writeRun();
  }

  /** A plan with an ID is rendered once. */
  async showPending(
    facts: RunFacts,
    renderPlan: () => Promise<string>,
    renderJson: () => Promise<MarkedPlan | undefined>,
  ): Promise<void> {
    await this.bestEffort(async () => {
      const shown = await this.history.read(PENDING_PLAN);
      const isShown = facts.planId && shown?.plan && shown.summary.planId === facts.planId;
      if (isShown && shown.summary.hasPlanJson !== undefined) return;
      const marked = await this.bestEffort(renderJson);
      // A redactor of its own, or the status would be masked differently in the reconciles that get this far.
      const variables = new Redactor({ values: marked?.secrets ?? [] });
      await Promise.all([this.#redactor.catchUp(), variables.catchUp()]);
      const mask = (text: string): string => variables.mask(this.#redactor.mask(text));
      const plan = await this.#render(async () => mask(await renderPlan()));
      const planJson = marked && (await this.bestEffort(() => packPlanJson(marked.json, mask)));
      const summary = { startedAt: this.#startedAt, ...facts, version: HISTORY_VERSION, sequence: PENDING_PLAN };
      await this.history.write({
        summary: { ...summary, hasPlanJson: planJson !== undefined },
        plan,
        log: '',
        planJson,
      });
    });
  }

  async bestEffort<T>(work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      this.#log.info({ problem: this.#redactor.mask(messageOf(error)) }, 'cannot keep the plan or log of a run');
      return undefined;
    }
  }

  async #entryOf(run: string | undefined): Promise<HistoryEntry | undefined> {
    return (await this.history.runs()).find(({ summary }) => summary.run === run);
  }

  async #writeRun(): Promise<void> {
    const run = this.#run;
    if (!run) return;
    await this.bestEffort(async () => {
      this.#sequence ??= await this.history.nextSequence(run.series);
      const size = this.transcript.size;
      const { lines, dropped } = this.transcript.tail();
      const summary = {
        startedAt: this.#startedAt,
        ...run,
        version: HISTORY_VERSION,
        sequence: this.#sequence,
        droppedLines: dropped,
      };
      const log = lines.map((line) => `${this.#redactor.mask(line)}\n`).join('');
      await this.history.write({ summary, plan: this.#plan, log });
      this.#linesWritten = size;
    });
  }

  async #render(renderPlan: (() => Promise<string>) | undefined): Promise<string> {
    return this.#fit((renderPlan && (await this.bestEffort(renderPlan))) ?? '');
  }

  #fit(plan: string): string {
    const text = this.#redactor.mask(plan);
    if (text.length <= MAX_PLAN_LENGTH) return text;
    // The end has the totals and the outputs.
    const [head, tail] = [text.slice(0, MAX_PLAN_LENGTH * 0.9), text.slice(-MAX_PLAN_LENGTH * 0.1)];
    return `${head}\n\n[${text.length - MAX_PLAN_LENGTH} characters of this plan are left out]\n\n${tail}`.toWellFormed();
  }
}

export function lastApplyOf(run: RunFacts): LastApply {
  const { planId, generation, revision, result, startedAt = kubeTime(), finishedAt, error: message } = run;
  const approver = { approvedBy: run.approvedBy, approvedByVerified: run.approvedByVerified };
  return { planId, generation, revision, result, startedAt, finishedAt, message, ...approver, ...countsOf(run) };
}
