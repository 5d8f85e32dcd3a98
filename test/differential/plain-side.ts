import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { execa } from 'execa';
import type { Tenant } from '../support/tenant.ts';
import { type Observation, publishedFor } from './compare.ts';
import type { Setup, Step } from './model.ts';
import { writeModule } from './module-files.ts';
import type { Inputs } from './render.ts';
import type { Rig } from './rig.ts';
import { parseState, readBackend } from './state.ts';
import { World } from './world.ts';

/** What one tofu command said. */
interface Result {
  errors: string[];
  hasChanges: boolean;
  failedChecks: Record<string, string>;
}

/** Runs a series as a person would, with `tofu init`, `tofu apply` and `tofu destroy` in one directory. */
export class PlainSide {
  readonly world: World;
  /** How often each documented difference was copied from the provider. */
  readonly documented = { secondApplies: 0, cleanPlansNotApplied: 0 };
  readonly #rig: Rig;
  readonly #tenant: Tenant;
  readonly #hasBackend: boolean;
  readonly #directory: string;
  /** The providers and child modules that the last init installed. */
  #installed: string[] | undefined;
  /** The inputs with which the state was last written, if that apply succeeded. */
  #applied: Inputs | undefined;
  #stateText: string | undefined;

  constructor(rig: Rig, tenant: Tenant, setup: Setup, directory: string) {
    this.#rig = rig;
    this.#tenant = tenant;
    this.#hasBackend = setup.state === 'backend';
    this.#directory = join(directory, 'plain');
    this.world = new World(join(directory, 'plain-world'));
  }

  async run(step: Step, inputs: Inputs): Promise<Observation> {
    for (const incident of step.incidents) this.world.undergo(incident);
    writeModule(this.#directory, {
      ...inputs.files,
      ...(this.#hasBackend && { 'backend.tf': this.#tenant.kubernetesBackend('plain') }),
      'secret.tfvars.json': inputs.secretVars,
      'varmap.tfvars.json': JSON.stringify(inputs.varmap),
    });
    const { errors, failedChecks } = await this.#execute(step, inputs);
    const hasFailed = errors.length > 0;
    const stateText = await this.#readState();
    if (!hasFailed) this.#applied = inputs;
    else if (stateText !== this.#stateText) this.#applied = undefined;
    this.#stateText = stateText;
    const state = await parseState(stateText);
    return {
      outcome: hasFailed ? 'failed' : 'succeeded',
      errors,
      state,
      files: this.world.files(),
      ledger: this.world.ledger(),
      // A Workspace that is being deleted keeps its outputs for as long as it exists.
      published: step.operation === 'apply' ? publishedFor(state.outputs) : undefined,
      failedChecks: step.operation === 'apply' && !hasFailed ? failedChecks : undefined,
    };
  }

  async #execute({ operation, model }: Step, inputs: Inputs): Promise<Result> {
    const providers = namesIn(inputs, /(?:resource|data|ephemeral|provider) "(random|local|time|external)/g);
    const needed = [...providers, ...namesIn(inputs, /module "(\w+)"/g)];
    if (!isDeepStrictEqual(this.#installed, needed)) {
      const init = await this.#tofu(inputs, 'init');
      if (init.errors.length > 0) return init;
      this.#installed = needed;
    }
    if (operation === 'destroy') return this.#tofu(inputs, 'destroy', '-auto-approve');

    // The provider applies a clean plan only after the files have changed or, under encryption, any input has.
    const isUnchanged = model.encryption
      ? isDeepStrictEqual(this.#applied, inputs)
      : isDeepStrictEqual(this.#applied?.files, inputs.files);
    if (isUnchanged) {
      const plan = await this.#tofu(inputs, 'plan', '-lock=false');
      if (plan.errors.length > 0) return plan;
      if (!plan.hasChanges) {
        this.documented.cleanPlansNotApplied++;
        return plan;
      }
    }
    const apply = await this.#tofu(inputs, 'apply', '-auto-approve');
    if (apply.errors.length > 0 || !apply.hasChanges) return apply;

    // The provider plans again after an apply, and applies once more if that finds changes.
    const plan = await this.#tofu(inputs, 'plan', '-lock=false');
    if (plan.errors.length > 0 || !plan.hasChanges) return plan;
    this.documented.secondApplies++;
    return this.#tofu(inputs, 'apply', '-auto-approve');
  }

  async #tofu({ vars }: Inputs, ...command: string[]): Promise<Result> {
    const variables = [
      ...Object.entries(vars).map(([name, value]) => `-var=${name}=${value}`),
      '-var-file=secret.tfvars.json',
      '-var-file=varmap.tfvars.json',
    ];
    const { stdout, stderr, failed, shortMessage } = await execa(
      this.#rig.tofu,
      [...command, '-json', '-input=false', ...variables],
      {
        cwd: this.#directory,
        env: { ...this.#rig.env, TF_VAR_world: this.world.directory },
        extendEnv: false,
        stdin: 'ignore',
        reject: false,
      },
    );
    const result = parseMessages(stdout);
    if (failed && result.errors.length === 0) result.errors.push(stderr.trim() || String(shortMessage));
    return result;
  }

  async #readState(): Promise<string | undefined> {
    if (this.#hasBackend) return readBackend(this.#tenant, 'default', 'plain');
    const path = join(this.#directory, 'terraform.tfstate');
    return existsSync(path) ? readFileSync(path, 'utf8') : undefined;
  }
}

function namesIn({ files }: Inputs, pattern: RegExp): string[] {
  const matches = Object.values(files).flatMap((text) => [...text.matchAll(pattern)]);
  return [...new Set(matches.map(([, name]) => name))].sort();
}

function parseMessages(stdout: string): Result {
  const messages = stdout.split('\n').flatMap((line) => (line.startsWith('{') ? [JSON.parse(line)] : []));
  const diagnostics = messages.flatMap(({ diagnostic }) => diagnostic ?? []);
  const actions = [
    ...messages.filter(({ type }) => type === 'planned_change').map(({ change }) => change.action),
    ...messages.flatMap(({ outputs = {} }) => Object.values<{ action?: string }>(outputs).map(({ action }) => action)),
  ];
  const failedChecks = diagnostics
    .filter(({ summary }) => summary === 'Check block assertion failed')
    .map(({ snippet, detail }) => [`check.${snippet.context.match(/"(.*)"/)[1]}`, detail]);
  return {
    errors: diagnostics.filter(({ severity }) => severity === 'error').map(nameOfError),
    // Every plan reads the data sources of `check` blocks and opens ephemeral resources, which changes nothing.
    hasChanges: actions.some((action) => action && !['noop', 'read', 'open'].includes(action)),
    failedChecks: Object.fromEntries(failedChecks),
  };
}

/** Its summary, except that a wrong key is reported as a locking error by a command that locks the state. */
function nameOfError({ summary, detail }): string {
  return `${summary} ${detail}`.match(/decryption failed/)?.[0] ?? summary;
}
