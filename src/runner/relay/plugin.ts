import type { ChildProcess } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { type ClientHttp2Session, type ClientHttp2Stream, connect, type IncomingHttpHeaders } from 'node:http2';
import { createConnection } from 'node:net';
import { basename } from 'node:path';
import { unlessAborted } from '../../common/interruption.ts';
import { watchForCrash } from '../tofu/crashes.ts';
import { exitOf, type ProcessGroup } from './process-group.ts';
import { EMPTY_MESSAGE, type Protocol } from './protocol.ts';

export interface Launch {
  executable: string;
  /** tofu's own, as are the variables. */
  directory: string;
  env: Readonly<Record<string, string | undefined>>;
  group: ProcessGroup;
  /** Gets a way to read what the plugin has printed in a crash. */
  addCrashReader?: ((crash: () => string) => void) | undefined;
}

/** Node's limit of 10 MB on what a connection has in flight would reset calls that tofu and its plugins allow. */
export const SESSION_OPTIONS = { maxSessionMemory: 1024 };

/** What tofu adds for a plugin, without the certificate: the socket's directory is private instead. */
const HANDSHAKE_ENV = {
  TF_PLUGIN_MAGIC_COOKIE: 'd602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2',
  PLUGIN_PROTOCOL_VERSIONS: '5,6',
  PLUGIN_MIN_PORT: '10000',
  PLUGIN_MAX_PORT: '25000',
  PLUGIN_CLIENT_CERT: undefined,
};
// Both are what tofu allows.
const START_TIMEOUT_MS = 60_000;
const STOP_TIMEOUT_MS = 2000;
const MAX_HANDSHAKE_LENGTH = 4096;
/** The connection to a process breaks a moment before its end is reported. */
const EXIT_NOTICE_MS = 500;

/** Unless these variables say otherwise, a plugin writes its most detailed log, for tofu to filter. Nobody would read it. */
export function withoutLogs(address: string): Record<string, string> {
  return { TF_LOG_SDK: 'off', [`TF_LOG_PROVIDER_${basename(address).toUpperCase().replaceAll('-', '_')}`]: 'off' };
}

/** One process of a real provider, and the connection to it. */
export class Plugin {
  readonly protocol: Protocol;
  readonly #child: ChildProcess;
  readonly #socketPath: string;
  readonly #session: ClientHttp2Session;

  static async start({ executable, directory, env, group, addCrashReader }: Launch): Promise<Plugin> {
    const variables = { ...env, ...HANDSHAKE_ENV, PLUGIN_UNIX_SOCKET_DIR: group.directory };
    const child = group.spawn(executable, directory, variables, addCrashReader ? 'pipe' : 'ignore');
    if (child.stderr) addCrashReader?.(watchForCrash(basename(executable), child.stderr));
    const line = await firstLine(child);
    const [, protocol, socketPath] = line.match(/^1\|([56])\|unix\|([^|]+)\|grpc\|?$/) ?? [];
    if (!socketPath) throw new Error('the plugin does not offer protocol 5 or 6 on a plain unix socket');
    return new Plugin(child, protocol === '6' ? 6 : 5, socketPath);
  }

  private constructor(child: ChildProcess, protocol: Protocol, socketPath: string) {
    this.protocol = protocol;
    this.#child = child;
    this.#socketPath = socketPath;
    this.#session = connect('http://plugin', {
      ...SESSION_OPTIONS,
      createConnection: () => createConnection(socketPath),
    });
    // Each call that is affected fails by itself.
    this.#session.on('error', () => {});
    // A plugin that prints blocks unless someone takes its output.
    this.#send('/plugin.GRPCStdio/StreamStdio');
  }

  /** Begins a call, whose request the caller writes. */
  open(method: string): ClientHttp2Stream {
    return this.#session.request({
      ':method': 'POST',
      ':path': method,
      'content-type': 'application/grpc',
      te: 'trailers',
    });
  }

  /** The bytes of the reply. Unless the call succeeded, it throws at their end, with gRPC's status as the code. */
  async *call(method: string, request: Buffer): AsyncGenerator<Buffer> {
    const stream = this.open(method);
    let status: unknown;
    // A call that fails outright has its status in the headers.
    for (const event of ['response', 'trailers'])
      stream.on(event, (headers: IncomingHttpHeaders) => {
        status = headers['grpc-status'];
      });
    stream.end(request);
    yield* stream;
    if (status !== '0') throw Object.assign(new Error(`the plugin failed in ${method}`), { code: status });
  }

  /** An error that says how the process has ended, if it has. */
  async whyLost(): Promise<Error | undefined> {
    await unlessAborted(exitOf(this.#child), AbortSignal.timeout(EXIT_NOTICE_MS)).catch(() => {});
    const { spawnfile, signalCode, exitCode } = this.#child;
    if (signalCode === null && exitCode === null) return undefined;
    return new Error(`${basename(spawnfile)} ended with ${signalCode ?? `exit code ${exitCode}`}`);
  }

  /** Asks first, as tofu does, so that the provider can clean up. */
  async stop(): Promise<void> {
    const timer = setTimeout(() => this.#child.kill('SIGKILL'), STOP_TIMEOUT_MS);
    this.#send('/plugin.GRPCController/Shutdown');
    await exitOf(this.#child);
    clearTimeout(timer);
    this.#session.destroy();
    // A process that it left in the background may hold these open.
    for (const pipe of this.#child.stdio) pipe?.destroy();
    // An older plugin puts its socket in the temporary directory.
    await rm(this.#socketPath, { force: true }).catch(() => {});
  }

  #send(method: string): void {
    if (this.#session.closed || this.#session.destroyed) return;
    this.open(method)
      .on('error', () => {})
      .resume()
      .end(EMPTY_MESSAGE);
  }
}

function firstLine(child: ChildProcess): Promise<string> {
  let timer: NodeJS.Timeout;
  return new Promise<string>((resolve, reject) => {
    timer = setTimeout(() => reject(new Error('the plugin did not start in time')), START_TIMEOUT_MS);
    child.on('error', reject).on('exit', () => reject(new Error('the plugin ended while starting')));
    let text = '';
    child.stdout?.on('data', (chunk: Buffer) => {
      if (text.length < MAX_HANDSHAKE_LENGTH) text += chunk.toString();
      if (text.includes('\n') || text.length >= MAX_HANDSHAKE_LENGTH) resolve(text.split('\n', 1).join().trim());
    });
  }).finally(() => clearTimeout(timer));
}
