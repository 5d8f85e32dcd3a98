import { join } from 'node:path';
import { execa } from 'execa';
import { buildXpkg } from '../../package/xpkg.ts';
import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { ensureTools, projectRoot } from '../../src/dev/tools/index.ts';
import { startOciRegistry } from '../servers/oci.ts';

/** A registry on loopback that stands in for all others, so that the examples are applied unchanged. */
export class Registry {
  readonly address: string;
  readonly #sandbox: Sandbox;

  static async start(sandbox: Sandbox): Promise<Registry> {
    return new Registry(sandbox, (await startOciRegistry(sandbox)).port);
  }

  private constructor(sandbox: Sandbox, port: number) {
    this.#sandbox = sandbox;
    this.address = `127.0.0.1:${port}`;
  }

  /** Publishes what `npm run package` writes, and returns the Provider's reference pinned by digest. */
  async pushOurs(provider: string, configuration: string): Promise<string> {
    const output = this.#sandbox.makeDirectory('xpkg');
    await execa('npm', ['run', 'package', '--', `--output=${output}`], { cwd: projectRoot });
    await this.#push(join(output, 'configuration'), configuration);
    return `${provider.replace(/:[^:]+$/, '')}@${await this.#push(join(output, 'provider'), provider)}`;
  }

  async pushStream(stream: string, reference: string): Promise<void> {
    const output = this.#sandbox.makeDirectory('xpkg');
    await buildXpkg({ stream, output });
    await this.#push(output, reference);
  }

  async #push(layout: string, reference: string): Promise<string> {
    const { crane } = await ensureTools(['crane']);
    const target = reference.replace(/^[^/]+/, this.address);
    const options = { env: { HOME: this.#sandbox.directory }, extendEnv: false };
    const { stdout } = await execa(crane, ['push', layout, target], options);
    return stdout.slice(stdout.indexOf('@') + 1);
  }
}
