import { execFileSync, spawn } from 'node:child_process';
import { mkdirSync, mkdtempSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { basic, type Handler, requiring, type WebServer } from './web.ts';

export type GitFiles = Record<string, string | { link: string } | { executable: string } | { submodule: string }>;

const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };

/** A bare repository whose default branch is `trunk`. */
export class Repository {
  readonly path: string;
  readonly name: string;
  readonly #heads = new Map<string, string>();

  constructor(parent: string, objectFormat = 'sha1') {
    mkdirSync(parent, { recursive: true });
    this.path = mkdtempSync(join(parent, 'repository-'));
    this.name = basename(this.path);
    this.git(['init', '--quiet', '--bare', '--template=', '--initial-branch=trunk', `--object-format=${objectFormat}`]);
  }

  git(args: string[], input?: string): string {
    const identity = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com'];
    return execFileSync('git', [...identity, ...args], { cwd: this.path, env, input, encoding: 'utf8' }).trim();
  }

  /** Commits exactly these files, and returns the commit. */
  push(files: GitFiles, branch = 'trunk'): string {
    const inline = (mode: string, path: string, text: string) =>
      `M ${mode} inline ${path}\ndata ${Buffer.byteLength(text)}\n${text}`;
    const entries = Object.entries(files).map(([path, entry]) => {
      if (typeof entry === 'string') return inline('644', path, entry);
      if ('link' in entry) return inline('120000', path, entry.link);
      return 'executable' in entry ? inline('755', path, entry.executable) : `M 160000 ${entry.submodule} ${path}`;
    });
    const parent = this.#heads.has(branch) ? [`from ${this.#heads.get(branch)}`] : [];
    const header = [`commit refs/heads/${branch}`, 'mark :1', 'committer Test <test@example.com> 1 +0000', 'data 0'];
    const script = [...header, ...parent, 'deleteall', ...entries, '', 'get-mark :1', ''];
    const commit = this.git(['fast-import', '--quiet'], script.join('\n'));
    this.#heads.set(branch, commit);
    return commit;
  }
}

export interface ServedRepository {
  url: string;
  /** How many times it has sent files. */
  downloads: number;
  /** Awaited before files are sent. */
  beforeDownload?: () => Promise<unknown>;
}

/** Serves it through git's own http-backend. `login` is `user:password`. */
export function serveGit(web: WebServer, repository: Repository, login?: string): ServedRepository {
  const served: ServedRepository = { url: `${web.origin}/${repository.name}`, downloads: 0 };
  const backend: Handler = async (request, response) => {
    const body = await buffer(request);
    if (body.includes('want ')) {
      served.downloads++;
      await served.beforeDownload?.();
    }
    const [path, query] = request.url?.split('?') ?? [];
    const child = spawn('git', ['http-backend'], {
      stdio: ['pipe', 'pipe', 'ignore'],
      env: {
        ...env,
        GIT_PROJECT_ROOT: dirname(repository.path),
        GIT_HTTP_EXPORT_ALL: '1',
        GIT_PROTOCOL: request.headers['git-protocol']?.toString(),
        REQUEST_METHOD: request.method,
        PATH_INFO: path,
        QUERY_STRING: query,
        CONTENT_TYPE: request.headers['content-type'],
        HTTP_CONTENT_ENCODING: request.headers['content-encoding'],
      },
    });
    child.stdin.on('error', () => undefined).end(body);
    const output = await buffer(child.stdout);
    const split = output.indexOf('\r\n\r\n');
    const lines = output.subarray(0, split).toString().split('\r\n');
    const { Status = '200', ...headers } = Object.fromEntries(lines.map((line) => line.split(': ')));
    response.writeHead(Number.parseInt(Status, 10), headers).end(output.subarray(split + 4));
  };
  web.route(`/${repository.name}/`, login ? requiring(basic(login), backend) : backend);
  return served;
}
