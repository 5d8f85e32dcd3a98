import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { reservePorts } from '../../src/dev/cluster/ports.ts';
import type { Sandbox } from '../../src/dev/cluster/sandbox.ts';
import { ensurePostgres } from '../tools/postgresql.ts';

export interface PostgresServer {
  host: string;
  port: number;
  /** A superuser. */
  user: string;
  password: string;
  database: string;
  /** Has the password, and turns TLS off. It fits `conn_str` of the `pg` backend. */
  connectionString: string;
  /** Runs statements in a new session, and returns the rows, one a line, with `|` between columns. */
  sql(statements: string): Promise<string>;
  /** Runs statements in a session that then stays open, and so keeps its locks, until `release()`. */
  hold(statements: string): Promise<{ release(): Promise<void> }>;
}

type Address = Omit<PostgresServer, 'sql' | 'hold'>;

const nobody = 65534;
const isRoot = process.getuid?.() === 0;
/**
 * PostgreSQL refuses to run as root. Its programs are in root's private directories, whose paths are compiled into
 * them, so it runs as nobody and keeps only the capability that gives access to files.
 */
const asNobody = [
  'setpriv',
  `--reuid=${nobody}`,
  `--regid=${nobody}`,
  '--clear-groups',
  '--securebits=+no_setuid_fixup',
  '--inh-caps=+dac_override',
  '--ambient-caps=+dac_override',
];

/** Starts PostgreSQL on 127.0.0.1. It ends with the sandbox. */
export async function startPostgres(sandbox: Sandbox): Promise<PostgresServer> {
  const bin = await ensurePostgres();
  const { first: port } = await reservePorts();
  const [host, user, password, database] = ['127.0.0.1', 'tester', 'the-test-password', 'postgres'];
  const connectionString = `postgres://${user}:${password}@${host}:${port}/${database}?sslmode=disable`;
  const address = { host, port, user, password, database, connectionString };
  await startServer(sandbox, bin, address);
  return { ...address, ...client(sandbox, join(bin, 'psql'), connectionString) };
}

async function startServer(sandbox: Sandbox, bin: string, address: Address): Promise<void> {
  const directory = sandbox.makeDirectory('postgres');
  const [data, passwordFile] = [join(directory, 'data'), join(directory, 'password')];
  const env = { PATH: process.env.PATH, TZ: 'GMT' };
  const commandLine = (name: string, args: string[]): [string, string[]] => {
    const [command, ...rest] = [...(isRoot ? asNobody : []), join(bin, name), '-D', data, ...args];
    return [command, rest];
  };
  writeFileSync(passwordFile, address.password);
  const account = [`--username=${address.user}`, `--pwfile=${passwordFile}`, '--auth=scram-sha-256'];
  const initdb = commandLine('initdb', [...account, '--no-sync', '--no-locale', '--encoding=UTF8']);
  await execa(...initdb, { cwd: directory, env, extendEnv: false });

  const settings = [
    `listen_addresses=${address.host}`,
    `port=${address.port}`,
    'unix_socket_directories=',
    'fsync=off',
    'shared_buffers=16MB',
    // The default leaves files in /dev/shm when the server is killed.
    'dynamic_shared_memory_type=mmap',
  ].map((setting) => `--${setting}`);
  let isUp = false;
  const onLine = (line: string) => {
    isUp ||= line.includes('ready to accept connections');
  };
  const options = { cwd: directory, env, name: 'postgres', onLine };
  await sandbox.start(...commandLine('postgres', settings), options).waitUntilUp(() => isUp);

  // A killed server would also leave its System V segment. Once marked as removed, it goes with its last user.
  const segment = readFileSync(join(data, 'postmaster.pid'), 'utf8').split('\n')[6].trim().split(/\s+/)[1];
  if (process.platform === 'linux') await execa('ipcrm', ['-m', segment]);
}

function client(sandbox: Sandbox, psql: string, connectionString: string): Pick<PostgresServer, 'sql' | 'hold'> {
  const args = ['--no-psqlrc', '--quiet', '--tuples-only', '--no-align', '--set=ON_ERROR_STOP=1', connectionString];
  const sql = async (input: string) => (await execa(psql, args, { input, env: {}, extendEnv: false })).stdout;
  const hold = async (statements: string) => {
    let backend = '';
    const onLine = (line: string) => {
      backend ||= /^holding (\d+)$/.exec(line)?.[1] ?? '';
    };
    const commands = [statements, "select 'holding ' || pg_backend_pid()", 'select pg_sleep(86400)'];
    const session = sandbox.start(psql, [...commands.map((command) => `--command=${command}`), ...args], { onLine });
    await session.waitUntilUp(() => backend !== '');
    // With a time-out, the server answers only when the session has ended and its locks are free.
    return { release: async () => void (await sql(`select pg_terminate_backend(${backend}, 60000)`)) };
  };
  return { sql, hold };
}
