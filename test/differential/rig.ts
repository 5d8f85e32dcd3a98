import { ControlPlane } from '../../src/dev/cluster/control-plane.ts';
import { buildProvider } from '../../src/dev/provider/build.ts';
import { Provider } from '../../src/dev/provider/provider.ts';
import { ensureTools } from '../../src/dev/tools/index.ts';

/** The control plane and the provider that all series share. */
export class Rig extends ControlPlane {
  readonly providers: Provider[] = [];
  /** What each Workspace's last reconcile said comes next, such as `poll`, by UID. */
  readonly #endedPasses = new Map<string, string>();
  tofu: string;
  /** The environment of tofu on both sides. Of the developer's own, only PATH gets in. */
  env: NodeJS.ProcessEnv;

  get provider(): Provider {
    return this.providers[0];
  }

  /** Builds the provider unless it is given. Call `stop()` afterwards, also when this fails. */
  async launch(concurrency: number, executable?: string, flags: string[] = []): Promise<void> {
    const { tofu, cliConfig } = await ensureTools(['tofu', 'random', 'local', 'time', 'external']);
    await this.start();
    this.tofu = tofu;
    this.env = {
      PATH: process.env.PATH,
      HOME: this.sandbox.makeDirectory('home'),
      TF_CLI_CONFIG_FILE: cliConfig,
      GOGC: '800',
      // Making certificates for the Unix socket of each provider process takes half of a small plan's time.
      TF_DISABLE_PLUGIN_TLS: '1',
    };
    const provider = new Provider(this, {
      executable: executable ?? (await buildProvider(this.sandbox.makeDirectory('dist'))),
      args: ['--debug', '--poll=24h', `--max-reconcile-rate=${concurrency}`, ...flags],
      tofu: { tofu },
      inheritedEnv: this.env,
      onLine: (line) => this.#noteEndOfPass(line),
    });
    this.providers.push(provider);
    await provider.start();
  }

  /**
   * If a reconcile of the Workspace has ended since the last call, says whether it left nothing to do before the next poll.
   * This comes from the debug log, because the status does not say whether the plan after an apply is still to come.
   */
  takeEndedPass(uid: string): { isIdle: boolean } | undefined {
    const next = this.#endedPasses.get(uid);
    this.#endedPasses.delete(uid);
    return next === undefined ? undefined : { isIdle: next === 'poll' };
  }

  #noteEndOfPass(line: string): void {
    if (!line.includes('"msg":"reconciled"')) return;
    const { uid, next } = JSON.parse(line);
    this.#endedPasses.set(uid, next);
  }
}
