import type { Random } from '../soak/random.ts';
import type { Incident, Model, Resource, ResourceType, Setup } from './model.ts';
import { JSON_TEXTS, LISTS, ORDINARY_VALUES, TEXTS } from './values.ts';

/** A series while it is being generated: the model that edits change, and what they need to choose. */
export class Draft {
  readonly random: Random;
  readonly setup: Setup;
  model: Model = {
    resources: [],
    children: [],
    outputs: [],
    aliases: [],
    blocks: [],
    variables: { text: TEXTS[0], list: LISTS[0], json: JSON_TEXTS[0], secret: 'secret-0', token: 'token-0' },
  };
  /** The model of the last step that was not meant to fail. */
  lastGood = this.model;
  /** Whether an edit that is meant to fail has not been undone yet. */
  isBroken = false;
  hasOutage = false;
  /** Those of the current step. */
  incidents: Incident[] = [];
  #numbersTaken = 0;

  constructor(random: Random, setup: Setup) {
    this.random = random;
    this.setup = setup;
  }

  /** No number is given twice, not even after a rollback, so `moved` blocks can never form a cycle. */
  nextNumber(): number {
    return ++this.#numbersTaken;
  }

  chance(percent: number): boolean {
    return this.random.between(0, 100) < percent;
  }

  pick<T>(choices: T[]): T | undefined {
    return choices.length > 0 ? this.random.pick(choices) : undefined;
  }

  pickResource(fits: (resource: Resource) => unknown = () => true): Resource | undefined {
    return this.pick(this.model.resources.filter(fits));
  }

  addResource(type: ResourceType, fields: Partial<Resource> = {}): Resource {
    const number = this.nextNumber();
    const value = this.random.pick(ORDINARY_VALUES);
    const resource = { number, type, name: `r${number}`, value, version: 0, ...fields };
    this.model.resources.push(resource);
    return resource;
  }

  dropResources(isDropped: (resource: Resource) => boolean): void {
    this.model.resources = this.model.resources.filter((resource) => !isDropped(resource));
  }
}
