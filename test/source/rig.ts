import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, vi } from 'vitest';
import { Redactor } from '../../src/common/masking/redactor.ts';
import { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { ensureTools, pins } from '../../src/dev/tools/index.ts';
import type { Limits } from '../../src/runner/source/limits.ts';
import { type SourceRequest, Sources, type Tree } from '../../src/runner/source/sources.ts';
import type { Binary } from '../../src/runner/tofu/binaries.ts';
import type { Files } from '../servers/archives.ts';
import { type GitFiles, Repository, serveGit } from '../servers/git.ts';
import { makeCertificate, WebServer } from '../servers/web.ts';

export type Options = Partial<Omit<SourceRequest, 'credentials'>> & { credentials?: Record<string, string | Buffer> };

const tools = await ensureTools(['tofu', 'oldTofu']);
export const tofu: Binary = { path: tools.tofu, version: pins.tofu.version };
export const oldTofu: Binary = { path: tools.oldTofu, version: pins.oldTofu.version };

/** Gives a test file a sandbox and two web servers, and keeps the developer's own settings from its downloads. */
export function useRig() {
  const sandbox = new Sandbox();
  const certificate = makeCertificate(sandbox.makeDirectory('tls'));
  const [web, secureWeb] = [new WebServer(), new WebServer(certificate)];
  beforeAll(async () => {
    await Promise.all([web.start(), secureWeb.start()]);
    for (const name of Object.keys(process.env)) {
      if (/^(?:GIT_|SSH_|AWS_|TF_|XDG_|SSL_|NETRC)|_proxy$/i.test(name)) vi.stubEnv(name, undefined);
    }
    vi.stubEnv('HOME', sandbox.path('no-such-home'));
    vi.stubEnv('GIT_CONFIG_NOSYSTEM', '1');
    vi.stubEnv('AWS_EC2_METADATA_DISABLED', 'true');
    // Loopback bypasses a proxy. Anything else would end at ours, which forwards nothing.
    for (const name of ['HTTP_PROXY', 'HTTPS_PROXY']) vi.stubEnv(name, web.origin);
    vi.stubEnv('NO_PROXY', '127.0.0.1');
  });
  afterAll(async () => {
    vi.unstubAllEnvs();
    web.stop();
    secureWeb.stop();
    await sandbox.dispose();
  });

  return {
    sandbox,
    web,
    secureWeb,
    /** What a config needs to trust `secureWeb`. */
    trust: { env: { SSL_CERT_FILE: 'ca.pem', GIT_SSL_CAINFO: 'ca.pem' }, credentials: { 'ca.pem': certificate.cert } },
    cache: (limits?: Partial<Limits>) => new Cache(sandbox.makeDirectory('sources'), { limits }),
    repository(files: GitFiles, login?: string, server = web) {
      const repository = new Repository(sandbox.path('git'));
      const commit = repository.push(files);
      const served = serveGit(server, repository, login);
      return { repository, commit, served, address: `git::${served.url}` };
    },
  };
}

/** `Sources` in a directory of its own. */
export class Cache {
  readonly directory: string;
  readonly sources: Sources;

  constructor(directory: string, { limits }: { limits?: Partial<Limits> } = {}) {
    this.directory = directory;
    this.sources = new Sources({ directory, limits });
  }

  use<T>(address: string, { credentials = {}, ...options }: Options, work: (tree: Tree) => Promise<T>): Promise<T> {
    const request: SourceRequest = {
      source: { kind: 'Remote', address, reuse: 'never' },
      credentials: new Map(Object.entries(credentials).map(([name, content]) => [name, Buffer.from(content)])),
      env: {},
      tofu,
      redactor: new Redactor(),
      signal: new AbortController().signal,
      ...options,
    };
    return this.sources.use(request, work);
  }

  get(address: string, options: Options = {}): Promise<Tree & { files: Files }> {
    return this.use(address, options, async (tree) => ({ ...tree, files: filesIn(tree.directory) }));
  }

  async files(address: string, options?: Options): Promise<Files> {
    return (await this.get(address, options)).files;
  }

  /** The message of the error that the request must end with. */
  failure(address: string, options?: Options): Promise<string> {
    return this.get(address, options).then(
      ({ files }) => Promise.reject(new Error(`expected a failure, and got ${Object.keys(files)}`)),
      (error: Error) => error.message,
    );
  }
}

export function filesIn(directory: string): Files {
  const paths = readdirSync(directory, { recursive: true, encoding: 'utf8' });
  const files = paths.filter((path) => statSync(join(directory, path), { throwIfNoEntry: false })?.isFile());
  return Object.fromEntries(files.map((path) => [path, readFileSync(join(directory, path), 'utf8')]));
}

/** A promise that the test settles. */
export function gate(): { opened: Promise<void>; open: () => void } {
  let open = (): void => undefined;
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { opened, open };
}
