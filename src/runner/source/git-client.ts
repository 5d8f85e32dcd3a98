import type { Output } from '../tofu/output.ts';
import { runProcess } from '../tofu/process.ts';
import type { GitCredentials } from './git-credentials.ts';
import { type GitSetting, grantGit, withSettings } from './git-environment.ts';
import type { Job } from './origin.ts';

export const GIT_VARIABLES = /^(?:GIT_\w+|SSH_AUTH_SOCK|CURL_CA_BUNDLE)$/;

// These would point git at a repository other than ours, or fill its errors with traces.
const UNWANTED = /^GIT_(?:DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|COMMON_DIR|TRACE\w*|CURL_VERBOSE)$/;
const NOISE = /^(?:hint:|Cloning into|Submodule '|From |Warning: Permanently|Please make sure|and the repository)/;
const REMEDIES: [RegExp, string][] = [
  [/could not read (?:Username|Password)/, 'add a line for this host to the .git-credentials credential'],
  [/No user exists for uid/, 'install nss_wrapper in the image, or run as a user in /etc/passwd'],
  [/Host key verification failed/, "add the server's key to the known_hosts credential"],
];

/** git ran and said no. */
export class GitError extends Error {}

/** The environment in which git has these credentials, never prompts and leaves nothing running. */
export async function unattendedGit(
  credentials: GitCredentials,
  base: Record<string, string>,
  job: Job,
  settings: GitSetting[] = [],
): Promise<Record<string, string>> {
  const env = Object.fromEntries(Object.entries(base).filter(([name]) => !UNWANTED.test(name)));
  Object.assign(env, await grantGit(credentials, env, job.directory));
  return {
    ...env,
    ...withSettings(env, [['gc.auto', '0'], ['maintenance.auto', 'false'], ...settings]),
    GIT_TERMINAL_PROMPT: '0',
    GIT_CEILING_DIRECTORIES: job.directory,
    SSH_ASKPASS_REQUIRE: 'never',
    LC_ALL: 'C',
  };
}

/** We ask only for a few refs or commits. */
const MAX_OUTPUT_BYTES = 4 << 20;

export type Git = (...args: string[]) => Promise<string>;

export function gitIn(cwd: string, env: Record<string, string>, { directory, signal }: Job): Git {
  return async (...args) => {
    let stdout = '';
    const onOutput = async (output: Output): Promise<void> => {
      stdout = (await output.tail(MAX_OUTPUT_BYTES)).trimEnd();
    };
    const exit = await runProcess({ binary: 'git', args, cwd, env, scratch: directory, signal, onOutput });
    signal.throwIfAborted();
    if (exit.code === 0) return stdout;
    throw new GitError(reasonIn(exit.stderr) || `git ${args[0]} ended with ${exit.killedBy ?? `code ${exit.code}`}`);
  };
}

function reasonIn(stderr: string): string {
  // ssh wraps a changed host key in a page of advice for someone at a terminal.
  const lines = stderr
    .replace(/^@{10,}.*?(?=^Host key )/ms, '')
    .split(/[\r\n]+/)
    .map((line) =>
      line
        .replace(/^(?:fatal|error): /, '')
        .replace(/ after \d+ ms/, '')
        .trim(),
    )
    .filter((line) => line && !NOISE.test(line));
  const remedies = REMEDIES.filter(([pattern]) => pattern.test(stderr)).map(([, remedy]) => remedy);
  return [...remedies, ...new Set(lines)].map((line) => line.replace(/\.$/, '')).join('; ');
}
