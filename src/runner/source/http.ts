import { type IncomingMessage, request as plainRequest } from 'node:http';
import { request as secureRequest } from 'node:https';
import { HttpProxyAgent, HttpsProxyAgent } from 'hpagent';
import { unlessAborted } from '../../common/interruption.ts';
import { percentDecoded } from '../../common/module-address.ts';
import { proxyFor } from '../../common/proxy.ts';
import { readTextIfPresent } from '../system/files.ts';

export interface HttpOptions {
  method?: 'GET' | 'HEAD';
  authorization?: string | undefined;
  accept?: string;
  /** For the proxy, the certificate authorities and `.netrc`, as tofu reads them. */
  env: Record<string, string | undefined>;
  signal: AbortSignal;
}

const MAX_REDIRECTS = 10;
const MAX_TEXT_BYTES = 4 * 1024 * 1024;
const SYSTEM_AUTHORITIES = '/etc/ssl/certs/ca-certificates.crt';

/** Follows redirects, and keeps credentials from other origins. The caller reads or destroys the response. */
export async function send(target: string | URL, options: HttpOptions): Promise<IncomingMessage> {
  const first = new URL(target);
  const authorization = options.authorization ?? (await loginFor(first, options.env));
  let url = first;
  for (let hop = 0; hop <= MAX_REDIRECTS; hop++) {
    const response = await sendOnce(url, options, url.origin === first.origin ? authorization : undefined);
    const { statusCode = 0, headers } = response;
    if (statusCode < 300 || statusCode > 399 || !headers.location) return response;
    response.destroy();
    url = new URL(headers.location, url);
  }
  throw new Error(`the server redirected more than ${MAX_REDIRECTS} times`);
}

export function successful(response: IncomingMessage): IncomingMessage {
  const { statusCode = 0 } = response;
  if (statusCode >= 200 && statusCode < 300) return response;
  response.destroy();
  throw new Error(`the server answered ${statusCode}`);
}

export async function textOf(response: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of successful(response)) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > MAX_TEXT_BYTES) throw new Error(`the answer is larger than the limit of ${MAX_TEXT_BYTES >> 20} MiB`);
  }
  return Buffer.concat(chunks).toString();
}

export function basicAuthorization(username: string, password: string): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

async function sendOnce(url: URL, options: HttpOptions, authorization: string | undefined): Promise<IncomingMessage> {
  const { method, accept = '*/*', env, signal } = options;
  const isSecure = url.protocol === 'https:';
  const ca = isSecure ? await readTextIfPresent(env.SSL_CERT_FILE || SYSTEM_AUTHORITIES) : undefined;
  const proxy = proxyFor(url, env);
  const agent = proxy ? new (isSecure ? HttpsProxyAgent : HttpProxyAgent)({ proxy }) : false;
  const headers = { accept, 'user-agent': 'crossplane-opentofu-provider', ...(authorization && { authorization }) };
  const bare = Object.assign(new URL(url), { username: '', password: '' });
  // Go trusts any certificate of the bundle, and Node by default only one that is self-signed.
  const trust = { ca, allowPartialTrustChain: true };
  const answered = new Promise<IncomingMessage>((resolve, reject) => {
    (isSecure ? secureRequest : plainRequest)(bare, { method, headers, agent, signal, ...trust }, resolve)
      .on('error', reject)
      .end();
  });
  // A request that waits for a proxy's tunnel does not heed its signal.
  return unlessAborted(answered, signal);
}

async function loginFor(url: URL, env: HttpOptions['env']): Promise<string | undefined> {
  if (url.username) return basicAuthorization(percentDecoded(url.username), percentDecoded(url.password));
  const path = env.NETRC || (env.HOME && `${env.HOME}/.netrc`);
  const netrc = path && (await readTextIfPresent(path));
  return netrc ? netrcLogin(netrc, url) : undefined;
}

export function netrcLogin(netrc: string, { host, hostname }: URL): string | undefined {
  const entries = new Map<string, Map<string, string>>();
  const words = netrc
    .replace(/^\s*#.*$/gm, '')
    .split(/\s+/)
    .filter(Boolean);
  let entry = new Map<string, string>();
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const value = word === 'default' ? '' : (words.shift() ?? '');
    if (word === 'machine' || word === 'default') {
      entry = new Map();
      if (!entries.has(value)) entries.set(value, entry);
    } else entry.set(word, value);
  }
  const found = entries.get(host) ?? entries.get(hostname) ?? entries.get('');
  return found && basicAuthorization(found.get('login') ?? '', found.get('password') ?? '');
}
