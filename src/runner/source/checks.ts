import type { IncomingMessage } from 'node:http';
import { sha256 } from '../../common/digest.ts';
import { type Address, parameter, urlOf, withoutParameters } from '../../common/module-address.ts';
import { readTextIfPresent } from '../system/files.ts';
import type { Access } from './access.ts';
import { basicAuthorization, type HttpOptions, send, successful, textOf } from './http.ts';
import type { Origin } from './origin.ts';

/** Asks a server for text that changes whenever the package does, which tofu's installer cannot do. */
export type Check = (address: Address, options: HttpOptions) => Promise<string | undefined>;

const DEFAULT_REGISTRY = 'registry.opentofu.org';
const OCI_MANIFEST = 'application/vnd.oci.image.manifest.v1+json';

/** If the check fails, the download follows and has the last word. */
export function shortcut(check: Check, address: Address, access: Access): Origin['check'] {
  return async ({ directory, signal }) => {
    const env = await access.environment(directory);
    const version = await check(address, { env, signal }).catch(() => undefined);
    signal.throwIfAborted();
    return version;
  };
}

export const checkArchive: Check = async (address, options) => {
  const url = urlOf(withoutParameters(address, 'archive', 'checksum'));
  const { headers } = successful(await send(url, { ...options, method: 'HEAD' })).resume();
  const { etag, date, 'last-modified': modified, 'content-length': length } = headers;
  // A file may change again within its second, and many servers make their ETag from that time too.
  if (modified !== undefined && modified === date) return undefined;
  return etag || modified ? JSON.stringify([etag, modified, length]) : undefined;
};

export const checkRegistry: Check = async ({ location }, options) => {
  const parts = location.split('/');
  const host = parts.length > 3 ? (parts[0] ?? '').toLowerCase() : DEFAULT_REGISTRY;
  const config = await cliConfig(options);
  if (blocksOf(config, 'host').has(host)) return undefined;
  const variable = `TF_TOKEN_${host.replaceAll('.', '_').replaceAll('-', '__')}`;
  const token = options.env[variable] ?? blocksOf(config, 'credentials').get(host)?.get('token');
  const get = async (url: URL): Promise<string> =>
    textOf(await send(url, { ...options, authorization: token && `Bearer ${token}` }));
  const discovery = new URL(`https://${host}/.well-known/terraform.json`);
  const modules = String(JSON.parse(await get(discovery))['modules.v1']).replace(/\/?$/, '/');
  return sha256(await get(new URL(`${modules}${parts.slice(-3).join('/')}/versions`, discovery)));
};

export const checkOci: Check = async (address, options) => {
  const { host, pathname } = new URL(address.location);
  const url = `https://${host}/v2${pathname}/manifests/${encodeURIComponent(parameter(address, 'tag') ?? 'latest')}`;
  const head = async (authorization?: string): Promise<IncomingMessage> =>
    (await send(url, { ...options, method: 'HEAD', accept: OCI_MANIFEST, authorization })).resume();
  let response = await head();
  if (response.statusCode === 401) {
    const login = ociLogin(await cliConfig(options), `${host}${pathname}`);
    response = await head(await answerChallenge(response.headers['www-authenticate'] ?? '', login, options));
  }
  return successful(response).headers['docker-content-digest']?.toString();
};

function ociLogin(config: string, repository: string): string | undefined {
  const [[, block] = []] = [...blocksOf(config, 'oci_credentials')]
    .filter(([prefix]) => `${repository}/`.startsWith(`${prefix}/`))
    .sort(([a], [b]) => b.length - a.length);
  const username = block?.get('username');
  return username && basicAuthorization(username, block?.get('password') ?? '');
}

async function answerChallenge(
  challenge: string,
  login: string | undefined,
  options: HttpOptions,
): Promise<string | undefined> {
  if (!/^bearer /i.test(challenge)) return login;
  const { realm = '', ...query } = Object.fromEntries(assignmentsIn(challenge));
  const url = new URL(realm);
  if (url.protocol !== 'https:') return undefined;
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  const answer = JSON.parse(await textOf(await send(url, { ...options, authorization: login })));
  return `Bearer ${answer.token ?? answer.access_token}`;
}

async function cliConfig({ env }: HttpOptions): Promise<string> {
  return (env.TF_CLI_CONFIG_FILE && (await readTextIfPresent(env.TF_CLI_CONFIG_FILE))) || '';
}

/** The plain strings in each `type "label" { ... }` of a CLI configuration. A misreading costs only a download. */
export function blocksOf(config: string, type: string): Map<string, Map<string, string>> {
  const block = new RegExp(`^\\s*${type}\\s+"([^"]+)"\\s*\\{((?:"[^"\\n]*"|[^"}])*)`, 'gm');
  return new Map([...config.matchAll(block)].map(([, label = '', body = '']) => [label, assignmentsIn(body)]));
}

function assignmentsIn(text: string): Map<string, string> {
  return new Map([...text.matchAll(/(\w+)\s*=\s*"([^"]*)"/g)].map(([, name = '', value = '']) => [name, value]));
}
