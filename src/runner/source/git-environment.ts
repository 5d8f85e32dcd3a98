import { mkdir, writeFile } from 'node:fs/promises';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { quote } from 'shlex';
import { type Address, parseAddress } from '../../common/module-address.ts';
import { formatLogin, type GitCredentials, gitCredentials, type Login, parseLogins } from './git-credentials.ts';

type Environment = Record<string, string | undefined>;
export type GitSetting = [key: string, value: string];

/** Variables for the tofu commands of one reconcile, which give nested modules this Workspace's git credentials. */
export async function gitEnvironment(options: {
  credentials: ReadonlyMap<string, Buffer>;
  address: string | undefined;
  /** What tofu would otherwise get. */
  env: Environment;
  scratch: string;
}): Promise<Record<string, string>> {
  const address = gitAddress(options.address);
  const credentials = gitCredentials(options.credentials, address);
  const embedded = parseLogins(address?.location ?? '').filter(({ password }) => password !== undefined);
  return grantGit({ ...credentials, logins: [...credentials.logins, ...embedded] }, options.env, options.scratch);
}

/** Writes the credentials under `scratch`, and returns the variables that lead git to them. */
export async function grantGit(
  credentials: GitCredentials,
  env: Environment,
  scratch: string,
): Promise<Record<string, string>> {
  const { logins, keys, knownHosts } = credentials;
  const hasSsh = keys.length > 0 || knownHosts !== undefined;
  if (logins.length === 0 && !hasSsh) return {};
  const directory = join(scratch, 'git');
  await mkdir(directory, { recursive: true, mode: 0o700 });
  return {
    GIT_TERMINAL_PROMPT: '0',
    ...(logins.length > 0 && withSettings(env, await loginSettings(logins, directory))),
    ...(hasSsh && { GIT_SSH_VARIANT: 'ssh', GIT_SSH_COMMAND: await sshCommand(credentials, env, directory) }),
  };
}

/** Variables that add git settings after those that `env` already has. */
export function withSettings(env: Environment, settings: GitSetting[]): Record<string, string> {
  const first = Number(env.GIT_CONFIG_COUNT) || 0;
  const variables = settings.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${first + index}`, key],
    [`GIT_CONFIG_VALUE_${first + index}`, value],
  ]);
  return { ...Object.fromEntries(variables), GIT_CONFIG_COUNT: String(first + settings.length) };
}

async function loginSettings(logins: Login[], directory: string): Promise<GitSetting[]> {
  const file = await writePrivate(directory, 'credentials', logins.map(formatLogin).join(''));
  // Only "get": after one refusal git would have the login erased.
  const helper = `!f() { test "$1" != get || git credential-store --file=${quote(file)} get; }; f`;
  // The empty value turns off the pod's helpers for that host. They would store the password for every Workspace.
  return [...new Set(logins.map(({ origin }) => origin))].flatMap((origin): GitSetting[] => [
    [`credential.${origin}.helper`, ''],
    [`credential.${origin}.helper`, helper],
  ]);
}

async function sshCommand({ keys, knownHosts }: GitCredentials, env: Environment, directory: string): Promise<string> {
  // A shared connection would carry one Workspace's login to the next.
  const options = ['BatchMode=yes', 'ControlPath=none'];
  const pathOption = (path: string): string => JSON.stringify(path.replaceAll('%', '%%'));
  for (const [index, key] of keys.entries()) {
    options.push(`IdentityFile=${pathOption(await writePrivate(directory, `key-${index}`, key))}`);
  }
  if (knownHosts !== undefined) {
    const file = await writePrivate(directory, 'known_hosts', knownHosts);
    options.push(`UserKnownHostsFile=${pathOption(file)}`, 'StrictHostKeyChecking=yes', 'UpdateHostKeys=no');
  }
  const ssh = env.GIT_SSH_COMMAND || quote(env.GIT_SSH || 'ssh');
  return [...(await standInAccount(directory)), ssh, ...options.map((option) => `-o ${quote(option)}`)].join(' ');
}

/** ssh refuses to run under a uid that has no passwd entry, so nss_wrapper supplies one. */
async function standInAccount(directory: string): Promise<string[]> {
  try {
    userInfo();
    return [];
  } catch {
    const [uid, gid] = [process.getuid?.(), process.getgid?.()];
    const passwd = await writePrivate(directory, 'passwd', `tofu:x:${uid}:${gid}::${directory}:/bin/sh\n`);
    const group = await writePrivate(directory, 'group', `tofu:x:${gid}:\n`);
    return ['LD_PRELOAD=libnss_wrapper.so', `NSS_WRAPPER_PASSWD=${quote(passwd)}`, `NSS_WRAPPER_GROUP=${quote(group)}`];
  }
}

async function writePrivate(directory: string, name: string, content: string): Promise<string> {
  const path = join(directory, name);
  await writeFile(path, content, { mode: 0o600 });
  return path;
}

/** A bad address is the download's error to report. */
function gitAddress(text: string | undefined): Address | undefined {
  try {
    const address = parseAddress(text ?? '');
    return address.getter === 'git' ? address : undefined;
  } catch {
    return undefined;
  }
}
