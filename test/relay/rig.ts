import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, relative } from 'node:path';
import { afterAll } from 'vitest';
import { messageOf } from '../../src/common/errors.ts';
import { Redactor } from '../../src/common/masking/redactor.ts';
import { ensureTools, pins } from '../../src/dev/tools/index.ts';
import { subjectsOf } from '../../src/runner/protocol/plan.ts';
import { Relay, type RelayOptions, type RelayTarget } from '../../src/runner/relay/relay.ts';
import { Tofu } from '../../src/runner/tofu/tofu.ts';

const PROVIDERS = ['helm', 'oldHelm', 'external', 'local', 'time'] as const;
const tools = await ensureTools(['tofu', 'oldTofu', ...PROVIDERS]);
export const root = mkdtempSync(join(tmpdir(), 'relay-test-'));
afterAll(() => rmSync(root, { recursive: true, force: true }));

// Each provider is a script that notes its process ID and becomes the real one, whose log names the calls it gets.
const mirror = join(root, 'mirror');
for (const name of PROVIDERS) {
  const path = join(mirror, relative(tools.mirror, tools[name]));
  mkdirSync(dirname(path), { recursive: true });
  const script = `#!/bin/sh\necho $$ >> "$PLUGIN_LOG"\nexec '${tools[name]}' 2> "$PLUGIN_LOG.$$"\n`;
  writeFileSync(path, script, { mode: 0o755 });
}
const cliConfig = join(root, 'tofurc');
writeFileSync(cliConfig, `provider_installation {\n  filesystem_mirror { path = "${mirror}" }\n}\n`);

const never = new AbortController().signal;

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
  readonly directory = mkdtempSync(join(root, 'long-'.repeat(24)));
  readonly #log = join(this.directory, 'plugins');
  readonly env: Record<string, string> = {
    PATH: process.env.PATH ?? '',
    HOME: this.directory,
    TF_CLI_CONFIG_FILE: cliConfig,
    PLUGIN_LOG: this.#log,
  };
  binary: 'tofu' | 'oldTofu' = 'tofu';
  scope = basename(this.directory);
  relay = newRelay();

  get target(): RelayTarget {
    return { directory: this.directory, dataDirectory: this.#tofu.dataDirectory, env: this.env, scope: this.scope };
  }

  /** The plugin processes of the last plan. */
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
    return path;
  }

  init(text: string): Promise<void> {
    this.write('main.tf', text);
    return this.#tofu.init({}, never);
  }

  async apply(text: string): Promise<void> {
    await this.init(text);
    const plan = { hasChanges: true, changes: [], drift: [], changedOutputs: [], replacements: [] };
    await this.#tofu.apply({ ...plan, purpose: 'apply', savedAs: undefined }, { signal: never });
  }

  ordinary(): Promise<Verdict> {
    return this.#verdict(() => this.#plan(never));
  }

  relayed(signal = never): Promise<Verdict> {
    return this.#verdict(async () => {
      const packages = await this.relay.select(this.target);
      if (packages.length === 0) throw new Error('not relayed');
      return this.relay.run(this.target, packages, signal, (env) => this.#plan(signal, env));
    });
  }

  /** The ordinary verdict, then the relayed one. */
  async both(): Promise<Verdict[]> {
    return [await this.ordinary(), await this.relayed()];
  }

  async #plan(signal: AbortSignal, env?: Record<string, string>): Promise<string[]> {
    return subjectsOf(await this.#tofu.plan('plan', { signal, env }));
  }

  #verdict(plan: () => Promise<string[]>): Promise<Verdict> {
    rmSync(this.#log, { force: true });
    return plan().catch((error: unknown) => ({ error: messageOf(error) }));
  }

  get #tofu(): Tofu {
    return new Tofu({
      binary: { path: tools[this.binary], version: pins[this.binary].version },
      directory: this.directory,
      scratch: this.directory,
      env: this.env,
      workspace: 'default',
      variables: [],
      args: { init: ['-upgrade'], plan: [], apply: [], destroy: [] },
      redactor: new Redactor(),
      errorFormat: 'plain',
    });
  }
}
