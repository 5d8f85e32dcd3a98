import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Incident } from './model.ts';

/** The directory that stands in for one side's infrastructure. Modules find it in the variable `world`. */
export class World {
  readonly directory: string;

  constructor(directory: string) {
    this.directory = directory;
    mkdirSync(this.#path('files'), { recursive: true });
    writeFileSync(this.#path('ledger'), '');
    writeFileSync(this.#path('setting'), 'initial');
  }

  undergo(incident: Incident): void {
    switch (incident.kind) {
      case 'delete-files':
        for (const name of this.#fileNames(incident.prefix)) rmSync(this.#path('files', name));
        break;
      case 'overwrite-files':
        for (const name of this.#fileNames(incident.prefix)) writeFileSync(this.#path('files', name), 'overwritten');
        break;
      case 'change-setting':
        writeFileSync(this.#path('setting'), incident.content);
        break;
      case 'begin-outage':
        writeFileSync(this.#path('outage'), '');
        break;
      case 'end-outage':
        rmSync(this.#path('outage'));
        break;
    }
  }

  files(): Record<string, string> {
    return Object.fromEntries(this.#fileNames().map((name) => [name, readFileSync(this.#path('files', name), 'utf8')]));
  }

  /** What provisioners have recorded, by instance. tofu works in parallel, so only each instance's order is fixed. */
  ledger(): Record<string, string> {
    const events: Record<string, string> = {};
    for (const line of readFileSync(this.#path('ledger'), 'utf8').split('\n').slice(0, -1)) {
      const [label, event] = line.split(': ');
      events[label] = events[label] ? `${events[label]}, ${event}` : event;
    }
    return events;
  }

  #fileNames(prefix = ''): string[] {
    return readdirSync(this.#path('files')).filter((name) => name.startsWith(prefix));
  }

  #path(...segments: string[]): string {
    return join(this.directory, ...segments);
  }
}
