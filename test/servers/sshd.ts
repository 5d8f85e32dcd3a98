import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { execa } from 'execa';
import { reservePorts } from '../../src/dev/cluster/ports.ts';
import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { ensureSshd } from '../tools/openssh.ts';

export interface SshServer {
  /** `ssh://user@host:port`, to which an absolute path is added. */
  origin: string;
  /** The private key that it lets in, and one that it does not. */
  key: string;
  strangersKey: string;
  knownHosts: string;
  /** Names another key for this server. */
  wrongKnownHosts: string;
  /** A PATH that has an ssh client. */
  path: string;
}

/** Starts OpenSSH's server for the current user. It ends with the sandbox. */
export async function startSshd(sandbox: Sandbox): Promise<SshServer> {
  const { sshd, nssWrapper } = await ensureSshd();
  const directory = sandbox.makeDirectory('sshd');
  const path = [process.env.PATH, dirname(sshd)].join(delimiter);
  const at = (name: string) => join(directory, name);
  const read = (name: string) => readFileSync(at(name), 'utf8');
  for (const name of ['host', 'user', 'stranger']) {
    await execa('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', at(name)], { env: { PATH: path } });
  }
  const { first: port } = await reservePorts();
  const settings = [
    `ListenAddress 127.0.0.1:${port}`,
    `HostKey ${at('host')}`,
    `AuthorizedKeysFile ${at('user.pub')}`,
    `SetEnv "PATH=${path}"`,
    'AcceptEnv GIT_PROTOCOL',
    'PidFile none',
    'StrictModes no',
    'KexAlgorithms curve25519-sha256',
    // Newer versions shut out an address after a few failed logins.
    ...(nssWrapper ? ['PerSourcePenalties no'] : []),
  ];
  writeFileSync(at('config'), `${settings.join('\n')}\n`);

  const { username, uid, gid } = userInfo();
  // Under root it confines itself to an empty directory, as the user sshd.
  if (uid === 0) mkdirSync(nssWrapper ? '/var/empty' : '/run/sshd', { recursive: true, mode: 0o755 });
  writeFileSync(at('passwd'), `${username}:*:${uid}:${gid}::${directory}:/bin/sh\nsshd:*:65534:65534::/:/bin/false\n`);
  writeFileSync(at('group'), `${username}:*:${gid}:\n`);
  const accounts = { LD_PRELOAD: nssWrapper, NSS_WRAPPER_PASSWD: at('passwd'), NSS_WRAPPER_GROUP: at('group') };

  let isUp = false;
  const onLine = (line: string) => {
    isUp ||= line.includes('Server listening');
  };
  await sandbox.start(sshd, ['-D', '-e', '-f', at('config')], { env: accounts, onLine }).waitUntilUp(() => isUp);
  return {
    origin: `ssh://${username}@127.0.0.1:${port}`,
    key: read('user'),
    strangersKey: read('stranger'),
    knownHosts: `[127.0.0.1]:${port} ${read('host.pub')}`,
    wrongKnownHosts: `[127.0.0.1]:${port} ${read('stranger.pub')}`,
    path,
  };
}
