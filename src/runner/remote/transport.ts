import { once } from 'node:events';
import {
  type ClientHttp2Session,
  connect,
  createSecureServer,
  type Http2SecureServer,
  type Http2Session,
  type Http2Stream,
} from 'node:http2';
import { connect as connectTls, type TLSSocket } from 'node:tls';

// HTTP/2 over TLS with a pre-shared key. The handshake succeeds only if both ends have the key, so each proves who it is.

export const RUNNER_PORT = 8443;

/** Under TLS 1.3 a server could show a certificate in place of the key, and Node would not say which it did. */
const TLS = { ciphers: 'ECDHE-PSK-CHACHA20-POLY1305', minVersion: 'TLSv1.2', maxVersion: 'TLSv1.2' } as const;
const HANDSHAKE_MS = 5000;
const MISSED_PINGS = 5;
const MAX_SILENCE_MS = 15_000;
/** In MiB. Node's default ends the connection if one large message waits to be sent. */
const MAX_SESSION_MEMORY = 256;

export interface Link {
  key: Buffer;
  /** A lost peer must be noticed while its successor can still renew the claim. */
  claimTtlMs: number;
}

export function createServer({ key, claimTtlMs }: Link): Http2SecureServer {
  const options = { ...TLS, handshakeTimeout: HANDSHAKE_MS, maxSessionMemory: MAX_SESSION_MEMORY };
  // A session hides its socket. Node emits 'session' from inside 'secureConnection', so the latest socket is the one.
  let socket: TLSSocket;
  return createSecureServer({ ...options, pskCallback: () => key })
    .prependListener('secureConnection', (accepted: TLSSocket) => {
      socket = accepted;
    })
    .on('session', (session) => closeIfSilent(session, socket, claimTtlMs));
}

export async function dial(host: string, { key, claimTtlMs }: Link): Promise<ClientHttp2Session> {
  const socket = connectTls({
    ...TLS,
    host,
    port: RUNNER_PORT,
    ALPNProtocols: ['h2'],
    pskCallback: () => ({ psk: key, identity: 'controller' }),
    // There is no certificate to have a name.
    checkServerIdentity: () => undefined,
  });
  const timer = setTimeout(() => socket.destroy(new Error(`no answer in ${HANDSHAKE_MS / 1000}s`)), HANDSHAKE_MS);
  await once(socket, 'secureConnect').finally(() => clearTimeout(timer));
  const session = connect('https://runner', {
    createConnection: () => socket,
    maxSessionMemory: MAX_SESSION_MEMORY,
    settings: { enablePush: false },
  });
  closeIfSilent(session, socket, claimTtlMs);
  return session;
}

/** Pings are counted, not seconds, so that a process which was frozen does not take its peer for silent. */
function closeIfSilent(session: Http2Session, socket: TLSSocket, claimTtlMs: number): void {
  let unanswered = 0;
  const ping = (): void => {
    // A destroyed session emits 'close' only when its last write completes, which after a TCP reset may be never.
    // Destroying the socket cancels that write.
    if (session.destroyed) socket.destroy();
    else if (unanswered++ >= MISSED_PINGS) session.destroy(new Error('it has stopped answering'));
    else
      session.ping((error) => {
        if (!error) unanswered = 0;
      });
  };
  const timer = setInterval(ping, Math.min(MAX_SILENCE_MS, claimTtlMs / 2) / (MISSED_PINGS + 1)).unref();
  // Each of its streams gets the error too.
  session.on('error', () => {}).once('close', () => clearInterval(timer));
}

/**
 * Ends a call or a connection once Node has finished reading. It reports a stream that the peer has reset from inside
 * nghttp2, and resetting another at that moment can make the process spin for ever.
 */
export function hangUp(on: Http2Stream | Http2Session): void {
  setImmediate(() => on.destroy());
}
