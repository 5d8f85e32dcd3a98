import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync } from 'node:fs';
import { createServer, type IncomingMessage, request, type Server, type ServerResponse } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { type AddressInfo, connect } from 'node:net';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream';
import { execaSync } from 'execa';

export type Handler = (request: IncomingMessage, response: ServerResponse) => unknown;

export interface Certificate {
  cert: Buffer;
  key: Buffer;
}

/** `issuer` is the directory of the certificate that signs it. Without one it is self-signed. */
export function makeCertificate(directory: string, issuer?: string): Certificate {
  const [key, cert] = [join(directory, 'key.pem'), join(directory, 'cert.pem')];
  const options = '-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -days 2'.split(' ');
  const names = [
    '-subj',
    `/CN=${basename(directory)}`,
    '-addext',
    'subjectAltName=IP:127.0.0.1,IP:0.0.0.0,IP:::1,DNS:modules.test',
  ];
  const signer = issuer ? ['-CA', join(issuer, 'cert.pem'), '-CAkey', join(issuer, 'key.pem')] : [];
  execaSync('openssl', ['req', ...options, ...names, ...signer, '-keyout', key, '-out', cert]);
  return { key: readFileSync(key), cert: readFileSync(cert) };
}

/** A server's certificate, and the authority that signed it, whose own issuer nobody is given. */
export function makeIntermediateChain(directory: string): Certificate & { authority: Buffer } {
  const [root, intermediate, server] = ['root', 'intermediate', 'server'].map((name) =>
    mkdtempSync(join(directory, name)),
  );
  makeCertificate(root);
  return { authority: makeCertificate(intermediate, root).cert, ...makeCertificate(server, intermediate) };
}

/** An HTTP server on loopback that records its requests. */
export class WebServer {
  readonly #server: Server;
  readonly #scheme: string;
  readonly #routes = new Map<string, Handler>();
  readonly #requests: string[] = [];

  constructor(certificate?: Certificate) {
    const handle: Handler = (request, response) => {
      const path = request.url?.split('?')[0] ?? '';
      this.#requests.push(`${request.method} ${request.url}`);
      const prefix = [...this.#routes.keys()].findLast((route) => route.endsWith('/') && path.startsWith(route));
      const handler = this.#routes.get(path) ?? this.#routes.get(prefix ?? '');
      return handler ? handler(request, response) : response.writeHead(404).end();
    };
    this.#server = certificate ? createSecureServer(certificate, handle) : createServer(handle);
    this.#scheme = certificate ? 'https' : 'http';
  }

  async start(): Promise<this> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    return this;
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }

  get host(): string {
    return `127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  get origin(): string {
    return `${this.#scheme}://${this.host}`;
  }

  /** Answers that path, or all below it if it ends in a slash. Returns its URL. */
  route(path: string, handler: Handler): string {
    this.#routes.set(path, handler);
    return this.origin + path;
  }

  handler(path: string): Handler | undefined {
    return this.#routes.get(path);
  }

  /** Such as `GET /a?b`, for the requests that contain `text`. */
  requests(text = ''): string[] {
    return this.#requests.filter((line) => line.includes(text));
  }
}

/** A proxy that opens every tunnel to one loopback server, whatever host was asked for. */
export async function startProxy(target: Pick<WebServer, 'origin'>): Promise<{ url: string; stop(): void }> {
  const proxy = createServer().on('connect', (_, client) => {
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(client, connect(Number(new URL(target.origin).port), '127.0.0.1'), client, () => undefined);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`, stop: () => void proxy.close() };
}

export function file(content: Buffer | string): Handler {
  const etag = `"${createHash('sha256').update(content).digest('hex')}"`;
  return (_, response) => response.writeHead(200, { etag, 'content-length': Buffer.byteLength(content) }).end(content);
}

export function json(value: unknown): Handler {
  return (_, response) => response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(value));
}

export function basic(login: string): string {
  return `Basic ${Buffer.from(login).toString('base64')}`;
}

export function requiring(authorization: string, handler: Handler, challenge = 'Basic realm="test"'): Handler {
  return (request, response) =>
    request.headers.authorization === authorization
      ? handler(request, response)
      : response.writeHead(401, { 'www-authenticate': challenge }).end();
}

export function relayTo(port: number): Handler {
  return (incoming, response) => {
    const { method, url: path, headers } = incoming;
    const outgoing = request({ host: '127.0.0.1', port, method, path, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers)),
    );
    incoming.pipe(outgoing.on('error', () => response.destroy()));
  };
}
