import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { poll } from '../../src/dev/cluster/poll.ts';

/** A module that gives each variable back as an output. */
export function echo(...names: string[]): string {
  return names.map((name) => `variable "${name}" {}\noutput "${name}" { value = var.${name} }\n`).join('');
}

export function vars(values: Record<string, string>): { key: string; value: string }[] {
  return Object.entries(values).map(([key, value]) => ({ key, value }));
}

/** The real world, as a file to which resources add a line when they are made and when they are destroyed. */
export class Ledger {
  readonly directory: string;
  readonly #file: string;

  constructor(parent: string) {
    this.directory = mkdtempSync(join(parent, 'ledger-'));
    this.#file = join(this.directory, 'ledger');
    writeFileSync(this.#file, '');
  }

  /** Such as `+a`, `-a`. */
  get entries(): string[] {
    return readFileSync(this.#file, 'utf8').split('\n').slice(0, -1);
  }

  /** HCL for `terraform_data.<name>`. `body` goes first in its block. */
  resource(name: string, body = ''): string {
    return `resource "terraform_data" "${name}" {
  ${body}
  provisioner "local-exec" { command = "echo +${name} >> ${this.#file}" }
  provisioner "local-exec" {
    when    = destroy
    command = "echo -${name} >> ${this.#file}"
  }
}
`;
  }

  /** A resource whose creation lasts until `release(name)`. */
  slowResource(name: string, body = ''): string {
    const wait = `echo waiting for ${name}; ${this.#waitFor(name)}`;
    return this.resource(name, `${body}\n  provisioner "local-exec" { command = "${wait}" }`);
  }

  /** A resource whose destruction lasts until `release(name)`. */
  slowToDestroy(name: string): string {
    return this.resource(name, `provisioner "local-exec" {\n when = destroy\n command = "${this.#waitFor(name)}"\n}`);
  }

  /** A data source that holds every plan until `release(name)`. */
  slowPlan(name: string): string {
    const program = JSON.stringify(['sh', '-c', `${this.#waitFor(name)} >&2; echo {}`]);
    return `data "external" "${name}" { program = ${program} }\n`;
  }

  #waitFor(name: string): string {
    const path = join(this.directory, name);
    return `touch ${path}.started; while [ -d ${this.directory} -a ! -e ${path}.released ]; do sleep 0.1; done`;
  }

  hasStarted(name: string): boolean {
    return existsSync(join(this.directory, `${name}.started`));
  }

  async untilStarted(name: string): Promise<void> {
    await poll(`the creation of ${name} to start`, async () => this.hasStarted(name));
  }

  release(name: string): void {
    writeFileSync(join(this.directory, `${name}.released`), '');
  }
}

/** HCL that encrypts state and plans with the variable `passphrase`. */
export const ENCRYPTION = `variable "passphrase" {}
terraform {
  encryption {
    key_provider "pbkdf2" "k" {
      passphrase    = var.passphrase
      iterations    = 200000
      hash_function = "sha256"
    }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state { method = method.aes_gcm.m }
    plan { method = method.aes_gcm.m }
  }
}
`;

/**
 * The label of a `local-exec` provisioner, spelled so that the provider does not see the word. It would otherwise leave
 * the apply to plain tofu, in case the command runs a tofu of its own.
 */
export const UNSEEN_LOCAL_EXEC = '"local\\u002dexec"';
