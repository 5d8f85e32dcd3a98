import { appendFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import type { Workspace } from '../../api/model.ts';
import { objectPath } from '../cluster/api-client.ts';
import { ControlPlane } from '../cluster/control-plane.ts';
import { poll } from '../cluster/poll.ts';
import { buildProvider } from '../provider/build.ts';
import { Provider } from '../provider/provider.ts';
import { ensureTools } from '../tools/index.ts';
import type { Options } from './options.ts';
import { Reporter } from './reporter.ts';
import { isReady, isStuck, titleOf } from './workspaces.ts';

// Longer than the provider's own --timeout, which has the better message.
const runTimeoutMs = 25 * 60_000;
// A failed Workspace may only be waiting for another's connection Secret, so it gets time for a retry.
const retryGraceMs = 5_000;

/** What `npm start` does. */
export class Demo extends ControlPlane {
  readonly providers: Provider[] = [];
  readonly #options: Options;
  #reporter: Reporter | undefined;

  constructor(options: Options) {
    super();
    this.#options = options;
  }

  /** With --once it returns when all went well. Otherwise it ends only by failing. */
  async run(): Promise<void> {
    const { files, once, isExample } = this.#options;
    // The example needs the first, and the tutorial both.
    const providers = isExample ? (['random', 'local'] as const) : [];
    const tools = await ensureTools(['tofu', 'etcd', 'kubeApiserver', 'kubectl', ...providers]);

    console.log('Starting a private etcd and kube-apiserver on 127.0.0.1');
    await this.start();
    // Applied before the provider starts, so that the order of the manifests does not matter.
    await this.#apply(files);
    const executable = await buildProvider(this.sandbox.makeDirectory('dist'));
    await this.#startProvider(executable, tools.tofu, isExample ? { TF_CLI_CONFIG_FILE: tools.cliConfig } : {});

    const workspaces = await this.#settle(isReady);
    if (once) return this.#finish(workspaces);
    const { kubectl, tofu } = tools;
    const plugin = join(dirname(executable), 'kubectl-tofu.js');
    await this.#stayUp({ kubectl, tofu, 'kubectl-tofu': plugin, 'kubectl_complete-tofu': plugin });
  }

  /** The provider goes first, so that a running tofu can still save its state. */
  override async stop(): Promise<void> {
    await Promise.all(this.providers.filter(({ running }) => running).map((provider) => provider.stop()));
    await super.stop();
  }

  async #apply(files: string[]): Promise<void> {
    const args = files.flatMap((file) => ['-f', file]);
    const { stdout, stderr, exitCode } = await this.kubectl(['apply', ...args], { reject: false });
    if (stdout) console.log(stdout);
    if (exitCode !== 0) throw new Error(`cannot apply the manifests: ${stderr}`);
  }

  async #startProvider(executable: string, tofu: string, env: NodeJS.ProcessEnv): Promise<void> {
    console.log('Starting the provider');
    const provider = new Provider(this, {
      executable,
      args: ['--max-reconcile-rate=4'],
      tofu: { tofu },
      env,
      // The user's modules need the user's cloud credentials, but must not be led to the user's cluster.
      inheritedEnv: Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^KUBE(RNETES)?_/.test(name))),
      onLine: (line) => appendFileSync(this.#logFile, `${line}\n`),
    });
    this.providers.push(provider);
    await provider.start();
  }

  /** Reports until each Workspace is done or stuck, and returns those that exist by then. */
  #settle(isDone: (workspace: Workspace) => boolean): Promise<Workspace[]> {
    const probe = async (): Promise<Workspace[] | false> => {
      const workspaces = await this.#look();
      const pending = workspaces.filter((workspace) => !isDone(workspace));
      const settled = pending.length === 0 || (pending.every(isStuck) && (this.#reporter?.quietMs ?? 0) > retryGraceMs);
      return settled && workspaces;
    };
    return poll('the Workspaces to settle', probe, { timeoutMs: this.#options.once ? runTimeoutMs : Infinity });
  }

  async #stayUp(commands: Record<string, string>): Promise<never> {
    const bin = this.sandbox.makeDirectory('bin');
    for (const [name, path] of Object.entries(commands)) symlinkSync(path, join(bin, name));
    console.log(`Paste this into another terminal, to get kubectl and its plugin for this cluster:
  export KUBECONFIG=${shellWord(this.kubeconfig)} PATH=${shellWord(bin)}:"$PATH"

Then look for yourself, or follow docs/tutorial.md:
  kubectl tofu list -A
  tail -f ${shellWord(this.#logFile)}

Ctrl-C stops everything and discards this cluster, with any state that has no backend outside it.
It destroys nothing, so first delete the Workspaces that made real resources.`);
    for (;;) {
      await delay(1_000);
      await this.#look();
    }
  }

  async #finish(workspaces: Workspace[]): Promise<void> {
    if (workspaces.length === 0) throw new Error('the manifests hold no Workspace');
    // Failed ones too, since they may have made some of their resources.
    console.log('Deleting the Workspaces');
    for (const workspace of workspaces) await this.api.delete(objectPath(workspace));
    const remaining = await this.#settle(() => false);

    for (const workspace of workspaces) {
      if (!remaining.some(({ metadata }) => metadata.uid === workspace.metadata.uid)) await this.#reportGone(workspace);
    }
    const problems = [
      ...workspaces.filter((each) => !isReady(each)).map((each) => `${titleOf(each)} did not become Ready.`),
      ...remaining.map((each) => `${titleOf(each)} could not be deleted. Any resources that it made still exist.`),
    ];
    if (problems.length > 0) throw new Error(problems.join('\n'));
  }

  async #reportGone(workspace: Workspace): Promise<void> {
    // The provider records this event only after a destroy. A user's Workspace may be empty, or orphan its resources.
    const { isExample } = this.#options;
    const events = `/api/v1/events?fieldSelector=involvedObject.uid=${workspace.metadata.uid},reason=DeletedExternalResource`;
    const hasEvent = async (): Promise<boolean> => (await this.api.list(events)).length > 0;
    const destroyed = await poll('the event', hasEvent, { timeoutMs: isExample ? 10_000 : 2_000 }).catch(() => false);
    if (isExample && !destroyed) throw new Error(`${titleOf(workspace)} is gone, but was not destroyed.`);
    console.log(`${titleOf(workspace)} is gone, and ${destroyed ? 'its resources were' : 'nothing was'} destroyed.`);
  }

  #look(): Promise<Workspace[]> {
    const ended = this.providers.find(({ running }) => !running);
    if (ended) throw new Error(`the provider ended:\n${ended.lines().slice(-20).join('\n')}`);
    this.#reporter ??= new Reporter(this.api);
    return this.#reporter.look();
  }

  get #logFile(): string {
    return this.sandbox.path('provider.log');
  }
}

function shellWord(word: string): string {
  return /^[\w@./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
