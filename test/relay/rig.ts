import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { inject } from 'vitest';
import { messageOf } from '../../src/common/errors.ts';
import { Redactor } from '../../src/common/masking/redactor.ts';
import { ensureTools, pins } from '../../src/dev/tools/index.ts';
import { type Plan, type PlanRequest, type Purpose, subjectsOf } from '../../src/runner/protocol/plan.ts';
import { Relay, type RelayOptions, type RelayTarget } from '../../src/runner/relay/relay.ts';
import { planModule } from '../../src/runner/session/plans.ts';
import { applyPlan, noteChecked, planRelayed } from '../../src/runner/session/relayed.ts';
import type { RootModule } from '../../src/runner/session/root-module.ts';
import type { RunControl } from '../../src/runner/tofu/command.ts';
import { Tofu } from '../../src/runner/tofu/tofu.ts';
import { Layout } from '../../src/runner/workdir/layout.ts';
import { Workdir } from '../../src/runner/workdir/workdir.ts';

const PROVIDERS = ['helm', 'oldHelm', 'external', 'local', 'time', 'random'] as const;
const tools = await ensureTools(['tofu', 'oldTofu', ...PROVIDERS]);
// Test files that run in one worker share this module, so none of them may remove the directory.
export const root = mkdtempSync(join(inject('scratch'), 'relay-'));

// Each provider is a script that notes its process ID and becomes the real one, whose log names the calls it gets.
// With PLUGIN_CRASH, the script stays, and on SIGUSR1 prints that text as Go would and kills the real one.
const mirror = join(root, 'mirror');
for (const name of PROVIDERS) {
  const path = join(mirror, relative(tools.mirror, tools[name]));
  mkdirSync(dirname(path), { recursive: true });
  const script = `#!/bin/sh
[ -z "$PLUGIN_CRASH" ] && echo $$ >> "$PLUGIN_LOG" && exec '${tools[name]}' 2> "$PLUGIN_LOG.$$"
PLUGIN_CRASH= "$0" &
trap 'echo "$PLUGIN_CRASH" >&2; kill -s KILL $!' USR1
echo $$ > "$PLUGIN_LOG.script"
wait
`;
  writeFileSync(path, script, { mode: 0o755 });
}

export function cliConfigWith(...mirrors: string[]): string {
  const file = join(mkdtempSync(join(root, 'config-')), 'tofurc');
  const blocks = mirrors.map((path) => `  filesystem_mirror { path = "${path}" }\n`);
  writeFileSync(file, `provider_installation {\n${blocks.join('')}}\n`);
  return file;
}
const cliConfig = cliConfigWith(mirror);

export const never = new AbortController().signal;

/** A relay that pays for providers of any size. */
export function newRelay(options?: Partial<RelayOptions>): Relay {
  return new Relay({ directory: mkdtempSync(join(root, 'schemas-')), minPackageBytes: 0, ...options });
}

export function requiring(...names: (typeof PROVIDERS)[number][]): string {
  const entries = names.map((name) => `${pins[name].name} = { version = "${pins[name].version}" }`);
  return `terraform {\n  required_providers {\n${entries.join('\n')}\n}\n}\n`;
}

/** What a plan changes, or why it failed. */
export type Verdict = string[] | { error: string };

/** A module in a directory whose path is too long for a socket. */
export class Module {
  readonly workdir = new Workdir(new Layout(mkdtempSync(join(root, 'long-'.repeat(24)))), crypto.randomUUID());
  readonly directory = this.workdir.path;
  readonly #log = join(root, 'plugins', this.workdir.uid);
  readonly env: Record<string, string> = {
    PATH: process.env.PATH ?? '',
    HOME: this.directory,
    TF_CLI_CONFIG_FILE: cliConfig,
    PLUGIN_LOG: this.#log,
    TF_LOG_SDK: 'trace',
  };
  /** Those that the provider would have generated. */
  readonly files: [string, Buffer][] = [];
  readonly args = { init: ['-upgrade'], plan: [], apply: [], destroy: [] };
  /** What a user would see in the log since the last command began. */
  lines: string[] = [];
  binary: 'tofu' | 'oldTofu' = 'tofu';
  relay: Relay | undefined = newRelay();
  relaysApplies = true;
  #isEdited = false;

  constructor() {
    for (const path of [this.directory, this.workdir.scratch, dirname(this.#log)]) mkdirSync(path, { recursive: true });
  }

  get target(): RelayTarget {
    return { directory: this.directory, dataDirectory: this.session.tofu.dataDirectory, env: this.env };
  }

  /** The plugin processes of the last command. */
  get pids(): number[] {
    return existsSync(this.#log) ? readFileSync(this.#log, 'utf8').trim().split('\n').map(Number) : [];
  }

  /** The calls that each of them got. */
  get calls(): string[][] {
    return this.pids.map((pid) =>
      readFileSync(`${this.#log}.${pid}`, 'utf8')
        .split('\n')
        .filter((line) => line.includes('"Received request"'))
        .map((line) => JSON.parse(line).tf_rpc),
    );
  }

  write(name: string, content: string): string {
    const path = join(this.directory, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    this.#isEdited = true;
    return path;
  }

  init(text: string): Promise<void> {
    this.write('main.tf', text);
    return this.session.tofu.init({}, never);
  }

  /** With plain tofu, which leaves no notes. */
  async apply(text: string): Promise<void> {
    await this.init(text);
    await this.session.tofu.apply({ purpose: 'apply', replacements: [], savedAs: undefined }, { signal: never });
  }

  /** As a reconcile would. */
  async plan(relay: PlanRequest['relay'] = { mode: 'trust' }, signal = never): ReturnType<typeof planModule> {
    await this.#noteEdits();
    return planModule(this.#begin(), { relay }, signal);
  }

  applyPlan(plan: Plan, control: Partial<RunControl> = {}): Promise<void> {
    return applyPlan(this.#begin(), plan, { signal: never, ...control });
  }

  /** It fails where a reconcile would fall back on plain tofu. */
  async planRelayed(purpose: Purpose = 'plan', signal = never): Promise<Plan> {
    await this.#noteEdits();
    const plan = await planRelayed(this.#begin(), purpose, { signal, name: 'relayed' });
    if (typeof plan === 'string') throw new Error(`${plan}: ${this.lines.join('\n')}`);
    return plan;
  }

  ordinary(): Promise<Verdict> {
    return verdictOf(this.#begin().tofu.plan('plan', { signal: never }));
  }

  relayed(signal = never): Promise<Verdict> {
    return verdictOf(this.planRelayed('plan', signal));
  }

  /** The ordinary verdict, then the relayed one. */
  async both(): Promise<Verdict[]> {
    return [await this.ordinary(), await this.relayed()];
  }

  get session(): RootModule {
    const { workdir, directory, env, args, relay, relaysApplies, files } = this;
    const log = (_: string, text: string) => this.lines.push(text);
    const tofu = new Tofu({
      binary: { path: tools[this.binary], version: pins[this.binary].version },
      directory,
      scratch: workdir.scratch,
      env,
      workspace: 'default',
      variables: [],
      args,
      redactor: new Redactor(),
      errorFormat: 'plain',
      onLog: log,
      skipsProviders: relay !== undefined,
    });
    return { spec: { files }, workdir, tofu, relay, relaysApplies, log, debug: () => {}, time: (_, work) => work() };
  }

  /** A reconcile would have run init after an edit, which notes this. */
  async #noteEdits(): Promise<void> {
    if (this.#isEdited) await noteChecked(this.session);
    this.#isEdited = false;
  }

  #begin(): RootModule {
    rmSync(this.#log, { force: true });
    this.lines = [];
    return this.session;
  }
}

function verdictOf(plan: Promise<Plan>): Promise<Verdict> {
  return plan.then(subjectsOf, (error: unknown) => ({ error: messageOf(error) }));
}
