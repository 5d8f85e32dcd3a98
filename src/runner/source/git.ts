import { existsSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { fingerprint } from '../../common/digest.ts';
import { type Address, parameter } from '../../common/module-address.ts';
import { Access, type Offer } from './access.ts';
import { GIT_VARIABLES, type Git, GitError, gitIn, unattendedGit } from './git-client.ts';
import { type GitCredentials, gitCredentials, parseLogins } from './git-credentials.ts';
import type { GitSetting } from './git-environment.ts';
import type { Download, Job, Origin } from './origin.ts';

const COMMIT = /^(?:[\da-f]{40}|[\da-f]{64})$/i;
const SHORT_COMMIT = /^[\da-f]{4,63}$/i;
const SHA256_ID = /^[\da-f]{64}\b/i;

/** A git repository. Its key leaves out the ref, so a branch and a tag on one commit are one tree. */
export class GitOrigin implements Origin {
  readonly key: string;
  readonly selector: string;
  readonly pin: string | undefined;
  /** Without its login, which would show on command lines. */
  readonly #url: string;
  readonly #access: Access;
  readonly #credentials: GitCredentials;
  readonly #settings: GitSetting[] = [];
  readonly #submoduleOptions: string[];
  /** What the check found the ref to be. */
  #refName: string | undefined;
  #listedCommit: string | undefined;

  constructor(address: Address, offer: Offer) {
    this.selector = refOf(address);
    if (COMMIT.test(this.selector) || SHORT_COMMIT.test(this.selector)) this.pin = this.selector.toLowerCase();
    this.#url = address.location.replace(/^(ssh:\/\/[^/:@]*):[^/]*@/i, '$1@');
    const depth = Number(parameter(address, 'depth'));
    this.#submoduleOptions = depth > 0 ? [`--depth=${depth}`] : [];
    this.#access = new Access(offer, [GIT_VARIABLES]);
    this.#credentials = gitCredentials(offer.credentials, address);
    for (const login of parseLogins(address.location.match(/^https?:\/\/[^/]*/i)?.[0] ?? '')) {
      this.#url = address.location.replace(/\/\/[^/]*@/, '//');
      // A name without a password either picks a line of .git-credentials or is itself a token.
      this.#credentials.logins[login.password === undefined ? 'push' : 'unshift'](login);
      this.#settings.push([`credential.${login.origin}.username`, login.username]);
    }
    this.key = fingerprint('git', this.#url, this.#credentials, this.#settings, this.#access.key);
  }

  async check(job: Job): Promise<string | undefined> {
    const ref = this.selector;
    if (COMMIT.test(ref)) return this.pin;
    const git = await this.#open(job);
    // git's own order, and then the name that a clone would give the branch.
    const names = [
      ref,
      `refs/${ref}`,
      `refs/tags/${ref}`,
      `refs/heads/${ref}`,
      ref.replace(/^origin\//, 'refs/heads/'),
    ];
    // Without these the server lists every ref, each pull request's included.
    const kinds = ref === 'HEAD' || ref.includes('/') ? [] : ['--heads', '--tags'];
    const listing = await git('ls-remote', ...kinds, '--', this.#url, ...names.flatMap((name) => [name, `${name}^{}`]));
    const commits = new Map(listing.split('\n').map((line) => line.split('\t').reverse() as [string, string]));
    this.#refName = names.find((name) => commits.has(name));
    this.#listedCommit = this.#refName && (commits.get(`${this.#refName}^{}`) ?? commits.get(this.#refName));
    if (this.#listedCommit) return this.#listedCommit;
    if (this.pin) return this.pin;
    throw new Error(ref === 'HEAD' ? 'the repository has no default branch' : noSuchRef(ref));
  }

  async download(job: Job): Promise<Download> {
    const git = await this.#open(job);
    const directory = join(job.directory, 'files');
    // A repository can fetch only from one with the same kind of IDs.
    const anyId =
      this.#listedCommit ??
      (COMMIT.test(this.selector) ? this.selector : await git('ls-remote', '--', this.#url, 'HEAD'));
    await git('init', '--quiet', '--template=', ...(SHA256_ID.test(anyId) ? ['--object-format=sha256'] : []));
    await git('remote', 'add', '--', 'origin', this.#url);
    const revision = await this.#fetch(git);
    await git('checkout', '--quiet', '--detach', revision);
    if (existsSync(join(directory, '.gitmodules'))) {
      await git('submodule', 'update', '--quiet', '--init', '--recursive', ...this.#submoduleOptions);
    }
    return { directory, revision };
  }

  async #fetch(git: Git): Promise<string> {
    const commitOf = async (name: string): Promise<string> => {
      const commit = await git('rev-parse', '--verify', '--quiet', `${name}^{commit}`).catch((error: unknown) => {
        throw error instanceof GitError ? new Error(noSuchRef(this.selector)) : error;
      });
      return commit.trim();
    };
    const wanted = this.#refName ?? this.selector;
    if (this.#refName || COMMIT.test(wanted)) {
      try {
        await git('fetch', '--quiet', '--no-tags', '--depth=1', 'origin', wanted);
        return await commitOf('FETCH_HEAD');
      } catch (error) {
        // Some servers cannot cut history short, or hand out only what a ref names.
        if (!(error instanceof GitError && /shallow|unadvertised|not our ref/.test(error.message))) throw error;
      }
    }
    await git('fetch', '--quiet', ...(this.#refName ? ['origin', wanted] : ['--tags', 'origin']));
    return commitOf(this.#refName ? 'FETCH_HEAD' : wanted);
  }

  async #open(job: Job): Promise<Git> {
    const directory = join(job.directory, 'files');
    await mkdir(directory);
    const env = await this.#access.environment(job.directory);
    return gitIn(directory, await unattendedGit(this.#credentials, env, job, this.#settings), job);
  }
}

function refOf(address: Address): string {
  const ref = parameter(address, 'ref')?.trim() || 'HEAD';
  if (/^[-+]|[\p{Cc} ~^:?*[\\]|\.\.|@\{/u.test(ref)) throw new Error('the ref is not a valid branch, tag or commit');
  if (!/^-?\d+$/.test(parameter(address, 'depth') ?? '0')) throw new Error('the depth is not a whole number');
  return ref;
}

function noSuchRef(ref: string): string {
  return `the repository has no branch, tag or commit "${ref}"`;
}
