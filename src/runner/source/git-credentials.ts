import { type Address, parameter, percentDecoded } from '../../common/module-address.ts';
import { asPlainUtf8 } from '../../common/text.ts';

export interface Login {
  /** Such as `https://host:8443`. */
  origin: string;
  username: string;
  password: string | undefined;
  path: string;
}

/** All that git can use of a config's credential files and of an address. */
export interface GitCredentials {
  logins: Login[];
  keys: string[];
  knownHosts: string | undefined;
}

/** A user name this long is taken for a token. */
const MIN_TOKEN_LENGTH = 20;
const KEY_NAME = /^(?:id_[\w.-]+|identity|ssh-privatekey)$/;
const LOGIN = /^(https?:\/\/)([^/]*)@([^/@\s]+)(\/.*)?$/i;
// Tokens get pasted without percent-encoding.
const LOGIN_WITH_SLASH = /^(https?:\/\/)(.*)@([^/@\s]+)(\/.*)?$/i;

export function gitCredentials(files: ReadonlyMap<string, Buffer>, address: Address | undefined): GitCredentials {
  const read = (name: string): string => plainLines(files.get(name) ?? Buffer.alloc(0));
  const keys = [...files.keys()].filter((name) => KEY_NAME.test(name)).sort();
  const addressKey = address?.getter === 'git' ? sshKeyOf(address) : undefined;
  return {
    logins: parseLogins(read('.git-credentials')),
    keys: [addressKey ?? '', ...keys.map(read)].filter((key) => key.includes('PRIVATE KEY')),
    knownHosts: read('known_hosts') || undefined,
  };
}

/** The lines of git's credential store. Like git, it passes over those that it cannot read. */
export function parseLogins(text: string): Login[] {
  return text.split('\n').flatMap((line) => {
    const [, scheme, userinfo, host, path = ''] = line.trim().match(LOGIN) ?? line.trim().match(LOGIN_WITH_SLASH) ?? [];
    if (!scheme || userinfo === undefined) return [];
    const colon = userinfo.indexOf(':');
    return {
      origin: `${scheme.toLowerCase()}${percentDecoded(host ?? '')}`,
      username: percentDecoded(colon < 0 ? userinfo : userinfo.slice(0, colon)),
      password: colon < 0 ? undefined : percentDecoded(userinfo.slice(colon + 1)),
      path,
    };
  });
}

/** git ignores a line without a password, so a lone token gets an empty one. */
export function formatLogin({ origin, username, password = '', path }: Login): string {
  const userinfo = [username, password].map((part) => encodeURIComponent(part.toWellFormed())).join(':');
  return `${origin.replace('://', () => `://${userinfo}@`)}${path}\n`;
}

export function secretsOf({ logins, keys }: GitCredentials): string[] {
  const tokens = logins.map(({ username }) => username).filter(({ length }) => length >= MIN_TOKEN_LENGTH);
  return [...logins.flatMap(({ password }) => password ?? []), ...tokens, ...keys];
}

function sshKeyOf(address: Address): string | undefined {
  // An unescaped plus sign of the base64 has been read as a space.
  const encoded = parameter(address, 'sshkey')?.replaceAll(' ', '+');
  if (encoded === undefined) return undefined;
  const key = plainLines(Buffer.from(encoded, 'base64'));
  if (!key.includes('PRIVATE KEY')) throw new Error('the sshkey parameter is not a private key in base64');
  return key;
}

/** ssh refuses a key with CRLF, a byte order mark or no final newline. */
function plainLines(content: Buffer): string {
  const text = asPlainUtf8(content).toString().replace(/\r\n?/g, '\n').trim();
  return text && `${text}\n`;
}
