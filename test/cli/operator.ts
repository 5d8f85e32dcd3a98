import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { execa } from 'execa';
import { split } from 'shlex';
import { expect } from 'vitest';
import { ensureTools, eventually, providerExecutable, type Scope, type TestCluster } from '../support/index.ts';

interface RunOptions {
  input?: string | Buffer;
  onOutput?: (text: string) => void;
  onStart?: (child: { kill(signal: NodeJS.Signals): unknown }) => void;
  /** The arguments are kubectl's own. */
  asKubectl?: boolean;
}

/** A person with kubectl and the built plugin on their PATH, and nothing else. */
export class Operator {
  /** All that the plugin has printed, unless it was asked for secrets. */
  readonly screen: string[] = [];
  kubeconfig: string;
  readonly #cluster: TestCluster;
  readonly #scope: Scope;
  readonly #home: string;
  readonly name: string;

  /** `name` is that of the namespace and of the one Workspace. */
  constructor(cluster: TestCluster, scope: Scope, name: string) {
    this.#cluster = cluster;
    this.#scope = scope;
    this.name = name;
    this.kubeconfig = cluster.kubeconfig;
    this.#home = cluster.tempDirectory();
    for (const program of ['kubectl-tofu', 'kubectl_complete-tofu'])
      symlinkSync(join(dirname(providerExecutable()), 'kubectl-tofu.js'), join(this.#home, program));
  }

  /** From now on they are that user. */
  become(user: string): void {
    const config = JSON.parse(readFileSync(this.#cluster.kubeconfig, 'utf8'));
    config.users[0].user.as = user;
    this.kubeconfig = join(this.#home, 'kubeconfig');
    writeFileSync(this.kubeconfig, JSON.stringify(config));
  }

  /** Applies the Workspace, as a commit would. */
  async apply(forProvider: object, { annotations = {}, configuration = '' } = {}): Promise<void> {
    const { name } = this;
    const { apiVersion, namespaced } = this.#scope;
    const metadata = { name, namespace: namespaced ? name : undefined };
    const spec = {
      forProvider: { source: 'Inline', ...forProvider },
      providerConfigRef: { name, kind: namespaced ? 'ProviderConfig' : undefined },
      writeConnectionSecretToRef: this.ref('connection'),
    };
    await this.#applyAll([
      { apiVersion: 'v1', kind: 'Namespace', metadata: { name } },
      { apiVersion, kind: 'ProviderConfig', metadata, spec: { configuration } },
      { apiVersion, kind: 'Workspace', metadata: { ...metadata, annotations }, spec },
    ]);
  }

  async applySecret(name: string, stringData: Record<string, string>): Promise<void> {
    await this.#applyAll([{ apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace: this.name }, stringData }]);
  }

  ref(name: string): object {
    return { name, namespace: this.#scope.namespaced ? undefined : this.name };
  }

  /** Runs kubectl on the Workspace. */
  async kubectl(verb: string, ...args: string[]): Promise<string> {
    const object = `workspaces.${this.#scope.group}/${this.name}`;
    return (await this.#cluster.kubectl([verb, object, '-n', this.name, ...args])).stdout;
  }

  async until(reason: string): Promise<void> {
    const condition = `jsonpath={.status.conditions[?(@.type=="UpToDate")].reason}=${reason}`;
    await eventually(() => this.kubectl('wait', `--for=${condition}`, '--timeout=20s'));
  }

  /** Runs `kubectl tofu VERB NAME ARGS`, which must succeed, and returns its standard output. */
  async tofu(verb: string, ...args: string[]): Promise<string> {
    const { exitCode, stdout, all } = await this.run(this.#line(verb, args));
    expect(exitCode, all).toBe(0);
    return stdout;
  }

  /** The same for one that must fail. It returns both streams. */
  async refused(verb: string, ...args: string[]): Promise<string> {
    const { exitCode, all } = await this.run(this.#line(verb, args));
    expect(exitCode, all).toBe(1);
    return all;
  }

  /** Runs the command that an earlier output suggests. */
  paste(output: string, verb: string) {
    const [, line = ''] = output.match(new RegExp(`kubectl tofu (${verb} .*)$`, 'm')) ?? [];
    expect(line, output).not.toBe('');
    return this.run(split(line));
  }

  async run(args: string[], { input = '', onOutput, onStart, asKubectl }: RunOptions = {}) {
    const { kubectl } = await ensureTools(['kubectl']);
    const PATH = [this.#home, dirname(process.execPath)].join(delimiter);
    const env = { KUBECONFIG: this.kubeconfig, HOME: this.#home, PATH };
    const child = execa(kubectl, asKubectl ? args : ['tofu', ...args], {
      input,
      env,
      extendEnv: false,
      all: true,
      reject: false,
    });
    child.stdout.on('data', (chunk) => onOutput?.(String(chunk)));
    onStart?.(child);
    const result = await child;
    if (!args.includes('--show-sensitive') && !args.includes('pull')) this.screen.push(result.all);
    return result;
  }

  #line(verb: string, args: string[]): string[] {
    return [...verb.split(' '), this.name, ...args, '-n', this.name];
  }

  async #applyAll(items: object[]): Promise<void> {
    const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
    await this.#cluster.kubectl(['apply', '--server-side', '--validate=false', '-f', '-'], { input });
  }
}
