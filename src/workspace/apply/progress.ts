import type { Progress } from '../../api/steering-schema.ts';
import { listSome, truncate } from '../../common/text.ts';
import type { RunnerEvent } from '../../runner/protocol/events.ts';
import type { Plan } from '../../runner/protocol/plan.ts';

const STEPS: Record<string, number> = { create: 1, update: 1, delete: 1, read: 1, replace: 2 };

/** Follows an apply through its plan. */
export class ProgressMeter {
  readonly #phase: string;
  readonly #total: number;
  readonly #inFlight = new Set<string>();
  #done = 0;

  constructor({ purpose, changes }: Plan) {
    this.#phase = purpose === 'destroy' ? 'Destroying' : 'Applying';
    this.#total = changes.reduce((steps, { action }) => steps + (STEPS[action] ?? 0), 0);
  }

  note(event: RunnerEvent): void {
    if (event.type !== 'resource') return;
    if (event.step === 'started') this.#inFlight.add(event.address);
    else if (this.#inFlight.delete(event.address)) this.#done++;
  }

  read(mask: (text: string) => string): Progress {
    const current = truncate(mask(listSome([...this.#inFlight], 3)), 500) || undefined;
    return { phase: this.#phase, done: Math.min(this.#done, this.#total), total: this.#total, current };
  }
}
