import { appendFileSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pins } from '../../src/dev/tools/index.ts';
import { UNSEEN_LOCAL_EXEC } from '../support/modules.ts';

/** `lasting` is never replaced, `changing` follows the spec, and `drifting` is removed from outside. */
export const RESOURCES = ['lasting', 'changing', 'drifting'] as const;
export const RESOURCE_TYPES = ['terraform_data', 'random_uuid'] as const;
export type Resource = (typeof RESOURCES)[number];

/** A line that a provisioner wrote. */
export interface Mark {
  at: number;
  event: 'making' | 'made' | 'removing' | 'removed';
  workspace: string;
  resource: Resource;
  version: number;
  id: string;
  pod: string;
  tofuPid: number;
  /** The provider's name for the run. It only links a mark to a journal. */
  run: string;
}

/** What really exists: a file for each resource, named by its ID, and a ledger of who made and removed it when. */
export class World {
  readonly ledger: string;
  readonly #directory: string;
  readonly #usesPlugins: boolean;

  /** With `usesPlugins`, each resource is a plugin's, and one more keeps a plugin busy for a while. */
  constructor(directory: string, usesPlugins = false) {
    this.#usesPlugins = usesPlugins;
    this.#directory = directory;
    this.ledger = join(directory, 'ledger');
    for (const name of ['things', 'epochs']) mkdirSync(join(directory, name));
    appendFileSync(this.ledger, '');
  }

  /** A resource exists from the middle of its creation, which takes `seconds`. */
  module(workspace: string, seconds: number): string {
    this.#setEpoch(workspace, 0);
    const [type, argument, current] = this.#usesPlugins
      ? ['random_uuid', (value: string) => `keepers = { version = ${value} }`, 'keepers.version']
      : ['terraform_data', (value: string) => `triggers_replace = ${value}`, 'triggers_replace'];
    const resource = (name: Resource, version: string, after = '') => {
      const about = `${workspace} ${name} \${self.${current}} \${self.id} $SOAK_POD $PPID $CROSSPLANE_OPENTOFU_RUN`;
      const mark = (event: Mark['event']) => `echo $(date +%s%3N) ${event} ${about} >> ${this.ledger}`;
      const [file, pause] = [this.#thing('${self.id}'), `sleep ${seconds / 2}`];
      return `resource "${type}" "${name}" {
  ${argument(version)}
  depends_on = [${after}]
  provisioner ${UNSEEN_LOCAL_EXEC} { command = "${mark('making')}; ${pause}; : > ${file}; ${pause}; ${mark('made')}" }
  provisioner ${UNSEEN_LOCAL_EXEC} {
    when    = destroy
    command = "${mark('removing')}; rm -f ${file}; ${pause}; ${mark('removed')}"
  }
}
output "${name}" { value = ${type}.${name}.${current} }
`;
    };
    return [
      'variable "revision" {}\n',
      resource('lasting', '"0"'),
      resource('changing', 'var.revision', `${type}.lasting`),
      resource('drifting', `file("${this.#epochFile(workspace)}")`, `${type}.lasting`),
      this.#usesPlugins ? busyPlugin(seconds) : '',
    ].join('');
  }

  /** terraform_data refreshes nothing, so the module learns of the loss from a file that it reads. */
  drift(workspace: string, epoch: number): void {
    for (const mark of this.marks())
      if (mark.workspace === workspace && mark.resource === 'drifting') rmSync(this.#thing(mark.id), { force: true });
    this.#setEpoch(workspace, epoch);
  }

  existing(): Set<string> {
    return new Set(readdirSync(join(this.#directory, 'things')));
  }

  marks(): Mark[] {
    const lines = readFileSync(this.ledger, 'utf8').split('\n').slice(0, -1);
    const marks = lines.map((line) => {
      const [at, event, workspace, resource, version, id, pod, tofuPid, run] = line.split(' ');
      return { at: +at, event, workspace, resource, version: +version, id, pod, tofuPid: +tofuPid, run } as Mark;
    });
    return marks.filter(({ at }) => at > 0);
  }

  #setEpoch(workspace: string, epoch: number): void {
    const file = this.#epochFile(workspace);
    writeFileSync(`${file}.new`, String(epoch));
    renameSync(`${file}.new`, file);
  }

  #epochFile(workspace: string): string {
    return join(this.#directory, 'epochs', workspace);
  }

  #thing(id: string): string {
    return join(this.#directory, 'things', id);
  }
}

function busyPlugin(seconds: number): string {
  return `terraform {
  required_providers {
    random = { version = "${pins.random.version}" }
  }
}
resource "time_sleep" "busy" {
  triggers         = { version = var.revision }
  create_duration  = "${Math.round(seconds * 1000)}ms"
  destroy_duration = "${Math.round(seconds * 500)}ms"
}
`;
}
